// Filters, folds, the task's sheet, and following `board --watch`. Text from events is only ever copied as text.
"use strict";

const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const byTask = (selector) => new Map(all(selector).map((element) => [element.dataset.task, element]));

const FACETS = ["label", "feature", "agent"];
const form = one("#filters");
const sheet = one("#sheet");
const cards = byTask(".card");
const details = byTask("template[data-task]");
const saved = history.state ?? {};
const unfolded = new Set(saved.unfolded);
let openTask = null;

// Filters

const valuesOf = (card, facet) => card.dataset[facet]?.split("\n") ?? [];

function offerChoices() {
  for (const facet of FACETS) {
    // A choice stays on offer when its last card has gone.
    const values = new Set([saved.filters?.[facet], ...[...cards.values()].flatMap((card) => valuesOf(card, facet))]);
    const choices = [...values].filter(Boolean).sort(new Intl.Collator(undefined, { numeric: true }).compare);
    form[facet].append(...choices.map((value) => new Option(value, value)));
    form[facet].hidden = !choices.length;
  }
}

function matches(card, filters) {
  if (FACETS.some((facet) => filters[facet] && !valuesOf(card, facet).includes(filters[facet]))) return false;
  if (!filters.text) return true;
  const more = details.get(card.dataset.task)?.content;
  const parts = [card, ...(more ? all(".prose", more) : [])];
  const text = parts.map((part) => part.textContent).join(" ").toLowerCase();
  return filters.text.toLowerCase().split(/\s+/).every((word) => text.includes(word));
}

function applyFilters() {
  const filters = Object.fromEntries(new FormData(form));
  const filtering = Object.values(filters).some(Boolean);
  const found = new Set([...cards.keys()].filter((task) => matches(cards.get(task), filters)));
  const wanted = (element) => !filtering || found.has(element.dataset.task);

  for (const fold of all("[data-fold]")) {
    const items = all("li[data-task]", fold);
    const matching = items.filter(wanted);
    const folded = Number(fold.dataset.fold) || (filtering ? 5 : 0);
    const shown = new Set(unfolded.has(fold.id) ? matching : matching.slice(0, folded));
    for (const item of items) item.hidden = !shown.has(item);
    const button = one(".more", fold);
    button.hidden = matching.length <= folded;
    button.ariaExpanded = unfolded.has(fold.id);
    button.textContent = unfolded.has(fold.id) ? "Show fewer" : `Show ${matching.length - folded}${folded ? " more" : ""}`;
    fold.classList.toggle("empty", !matching.length);
    const total = one(".total", fold);
    if (total) total.textContent = filtering ? `${matching.length} of ${total.dataset.all}` : total.dataset.all;
  }
  const byAgentAlone = !(filters.text || filters.label || filters.feature); // then a bar needs no card to match
  for (const bar of all(".bar")) bar.classList.toggle("faded", !byAgentAlone && !wanted(bar));
  for (const node of all(".node")) node.classList.toggle("faded", !wanted(node));
  for (const lane of all(".lane")) lane.hidden = Boolean(filters.agent) && lane.dataset.agent !== filters.agent;
  const unsearched = Number(form.dataset.tasks) - cards.size;
  const caveat = unsearched ? `; ${unsearched} more are left out of this page` : "";
  one("#found").textContent = filtering ? `${found.size} of ${cards.size} tasks${caveat}` : "";
  one("#clear").hidden = !filtering;
}

// The task's sheet

function show(task) {
  const body = (details.get(task) ?? one("#no-details")).content.cloneNode(true);
  const card = cards.get(task);
  const heading = one("#sheet-title");
  heading.textContent = card ? one(".title", card).textContent : task;
  const facts = card ? all(details.has(task) ? "p:not(.note)" : "p", card) : [];
  one("#sheet-card").replaceChildren(...facts.map((fact) => fact.cloneNode(true)));
  one("#sheet-body").replaceChildren(body);
  showLocalTimes(sheet);
  openTask = task;
  if (!sheet.open) sheet.showModal();
  sheet.scrollTop = 0;
  one("#close").focus();
}

async function copy(button) {
  const code = button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(code); // a page that is served without https may not use the clipboard
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

// Times

const TIME_FORMATS = {
  full: new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" }),
  minutes: new Intl.DateTimeFormat(undefined, { timeStyle: "short", hourCycle: "h23" }),
  seconds: new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" }),
};

function showLocalTimes(root) {
  for (const time of all("[data-time]", root)) {
    const moment = Date.parse(time.dataset.time); // an event may spell its time in a way that only Python reads
    if (moment) time.textContent = TIME_FORMATS[time.dataset.format ?? "full"].format(moment);
  }
}

const secondsSince = (timestamp) => Math.max(0, (Date.now() - new Date(timestamp)) / 1000);
const refreshSeconds = Number(document.body.dataset.refresh);

function showAges() {
  for (const time of all("[data-age]")) {
    const seconds = secondsSince(time.dataset.age);
    const [unit, size] = [["day", 86400], ["hour", 3600], ["minute", 60]].find(([, size]) => seconds >= size) ?? ["second", 1];
    time.textContent = new Intl.RelativeTimeFormat("en").format(-Math.floor(seconds / size), unit);
  }
  const overdue = secondsSince(one("#written").dataset.age) > 3 * refreshSeconds + 60;
  if (refreshSeconds) one("#stopped").hidden = !overdue || !one("#follow").checked;
}

// Keeping the reader's place. The page may make no request, so it follows its file by reloading.

const scrollers = () => [document.scrollingElement, sheet, ...all(".scroller")];
const focusable = (root) => all("button, input, select, a[href], [tabindex]", root);

function save() {
  // The focused control is known by its place in the nearest part of the page that has an id.
  const part = document.activeElement.closest("[id]");
  const place = {
    filters: Object.fromEntries(new FormData(form)),
    unfolded: [...unfolded],
    task: sheet.open ? openTask : null,
    scroll: scrollers().map((element) => [element.scrollLeft, element.scrollTop]),
    focus: part && [part.id, focusable(part).indexOf(document.activeElement)],
    caret: form.text.selectionStart,
    paused: one("#follow")?.checked === false,
  };
  history.replaceState(place, "");
}

function restore() {
  history.scrollRestoration = "manual";
  for (const [name, value] of Object.entries(saved.filters ?? {})) form[name].value = value;
  if (refreshSeconds) one("#follow").checked = !saved.paused;
  applyFilters();
  if (saved.task) show(saved.task);
  const part = saved.focus && document.getElementById(saved.focus[0]);
  if (part) (focusable(part)[saved.focus[1]] ?? part).focus({ preventScroll: true });
  if (part === form.text) part.setSelectionRange(saved.caret, saved.caret);
  scrollers().forEach((element, index) => element.scrollTo(...(saved.scroll?.[index] ?? [0, 0])));
}

function follow() {
  let lastUse = 0;
  for (const type of ["keydown", "input", "pointerdown", "scroll"]) addEventListener(type, () => (lastUse = Date.now()), true);
  const opened = Date.now();
  setInterval(() => {
    const inUse = Date.now() - lastUse < 2000 || String(getSelection()) || one("select:focus:hover");
    if (one("#follow").checked && !document.hidden && !inUse && Date.now() - opened >= refreshSeconds * 1000) location.reload();
  }, 250);
}

// Start

offerChoices();
restore();
showLocalTimes(document);
showAges();
setInterval(showAges, 1000);
if (refreshSeconds) follow();

addEventListener("beforeunload", save);
form.addEventListener("input", applyFilters);
form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("keydown", (event) => {
  if (event.key === "/" && !sheet.open && event.target !== form.text) {
    event.preventDefault();
    form.text.focus();
  } else if (["Enter", " "].includes(event.key) && event.target.matches(".node")) {
    event.preventDefault();
    show(event.target.dataset.task);
  }
});
addEventListener("click", ({ target }) => {
  if (target === sheet || target.id === "close") {
    sheet.close();
  } else if (target.id === "clear") {
    form.reset();
    form.text.focus();
    applyFilters();
  } else if (target.matches(".copy")) {
    copy(target);
  } else if (target.matches(".more")) {
    const { id } = target.closest("[data-fold]");
    if (!unfolded.delete(id)) unfolded.add(id);
    applyFilters();
  } else if (target.closest(".opens, .card, .bar, .node") && !target.closest("a")) {
    show(target.closest("[data-task]").dataset.task);
  }
});
