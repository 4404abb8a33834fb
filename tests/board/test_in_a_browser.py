"""The board, driven in real Chromium. `support.browser.tab` fails a test whose page makes any request."""

import signal
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

from anvil_merge.api import Project
from anvil_merge.log.lines import join

from support import browser
from support.events import Branch
from support.hub import Hub

HOSTILE = (
    """</title></template></script><img src=x.png onerror="alert(1)">'" onfocus="alert(2)" {{ 7 * 7 }} &amp;""",
    "<style>@import 'x.css'</style><!-- <svg onload=alert(3)> <meta http-equiv=refresh content='0;url=x.html'>",
)
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def chromium(scratch_environment):
    with browser.chromium() as started:
        yield started


@pytest.fixture
def page(chromium):
    with browser.tab(chromium) as tab:
        yield tab


@pytest.fixture
def team(alice):
    """T001 is done, T002 was rejected and is submitted again, T004 is held, and T005 waits for it."""
    api, first, second = alice.api, Project(alice.root, "agent-1"), Project(alice.root, "agent-2")
    api.add_feature("Checkout")
    api.add_task("Cart drawer", "F001", labels=["web"], description="Slides in.\nCloses on Escape.")
    api.add_task("Charge a card", "F001", dependencies=["T004"], labels=["api", "web hooks"])
    for task, approve in (("T001", True), ("T002", False)):
        first.claim(task), first.submit(task), api.review(task, approve, "no tests" * (not approve) or None)
    second.claim("T002"), second.submit("T002", pr="https://example.com/pull/7")
    first.claim("T004"), first.note("T004", "the animation works")
    return alice


def visit(page, clone):
    page.goto(Path(clone.api.board()).as_uri())


def titles(page, within=""):
    return sorted(page.locator(f"{within} .card:visible .title").all_inner_texts())


def test_each_task_is_in_its_column_and_done_ones_are_folded(page, team):
    visit(page, team)
    columns = {
        name: titles(page, f"#column-{name}") for name in ("blocked", "ready", "in-progress", "in-review", "done")
    }
    assert list(columns.values()) == [["Charge a card"], ["three"], ["Cart drawer"], ["two"], []]
    card = page.locator("#column-in-progress .card").inner_text()
    assert all(fact in card for fact in ("T004", "web", "agent-1 on test", "Lease: ", "the animation works"))
    page.get_by_role("button", name="Show 1").click()
    assert titles(page, "#column-done") == ["one"]
    outcomes = page.locator(".lane[data-agent=agent-1] .bar").evaluate_all("bars => bars.map(bar => bar.classList[1])")
    assert outcomes == ["approved", "rejected", "working"]
    assert "wasted" in page.locator(".lane[data-agent=agent-1]").inner_text()
    assert "Idle" in page.locator(".lane[data-agent=agent-2]").inner_text()
    assert page.locator(".node.chain .alias").all_text_contents() == ["T004", "T005"]

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.locator(".need .copy").click()
    expect(page.locator(".need .copy")).to_have_text("Copied")
    assert [page.evaluate("navigator.clipboard.readText()")] == [n["command"] for n in team.api.status()["needs_you"]]
    page.set_viewport_size({"width": 320, "height": 600})
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_the_filters(page, team):
    visit(page, team)
    page.keyboard.press("/")
    page.keyboard.type("ESCAPE cart")  # a word of the description, and one of the title
    assert titles(page) == ["Cart drawer"] and page.locator(".need:visible").count() == 0
    assert page.locator(".bar:not(.faded)").count() == page.locator(".node:not(.faded)").count() == 1
    for choices, expected in (
        ({"label": "web"}, ["Cart drawer"]),
        ({"feature": "Checkout"}, ["Cart drawer", "Charge a card"]),
        ({"feature": "Checkout", "label": "web hooks"}, ["Charge a card"]),
        ({"agent": "agent-1"}, ["Cart drawer", "one", "two"]),
    ):
        page.get_by_role("button", name="Clear").click()
        for facet, value in choices.items():
            page.get_by_label(f"Filter by {facet}").select_option(value)
        assert titles(page) == expected
    assert page.locator(".lane:visible b").all_inner_texts() == ["agent-1"]


def test_a_task_opens_by_keyboard_to_its_description_attempts_notes_and_reviews(page, team):
    visit(page, team)
    sheet, opener = page.get_by_role("dialog"), page.locator("#column-in-review .title")
    opener.press("Enter")
    assert all(fact in sheet.inner_text() for fact in ("agent-1", "rejected by alice: no tests", "agent-2"))
    assert sheet.get_by_role("link").get_attribute("href") == "https://example.com/pull/7"
    page.keyboard.press("Escape")
    expect(opener).to_be_focused()
    page.locator(".node").last.press("Enter")
    sheet.get_by_role("button", name="Cart drawer").click()  # which it depends on
    assert all(fact in sheet.inner_text() for fact in ("Slides in.\nCloses on Escape.", "the animation works"))


def test_hostile_text_stays_text(page, alice):
    markup, other = HOSTILE
    agent = Project(alice.root, markup)
    alice("git config user.name '<i>machine</i>'")
    feature = agent.add_feature(markup)["id"]
    agent.append("task.created", markup, {"id": markup, "title": other, "status": "ready"}, "task")
    task = agent.add_task(markup, feature, description=f"{other}\n\u202eevil", labels=["<b>"])["id"]
    agent.edit_task(markup, dependencies=[task])
    agent.claim(task), agent.note(task, other)
    work = {"task_id": task, "claim_id": agent.show(task)["claim_id"], "branch": "<u>", "pr_url": "javascript:alert(4)"}
    alice.append(join([Branch.after(alice.log.read_bytes(), markup).add("evidence.submitted", task, **work)]))
    visit(page, alice)
    assert set(HOSTILE) <= set(titles(page))
    page.locator("#column-blocked .title").click()
    page.get_by_role("dialog").locator(".opens").click()  # the task that it depends on
    shown = page.get_by_role("dialog").inner_text()
    assert all(text in shown for text in (markup, other, "\\u202eevil", "javascript:alert(4)", "<i>machine</i>"))
    assert page.locator("img, i, u, a, [onfocus], [onload], body style, body meta").count() == 0
    assert page.locator("script").count() == 1


def test_the_policy_stops_a_request_and_a_script_that_got_into_the_page(page, alice):
    (alice.root / "dot.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>')
    file = Path(alice.api.board(str(alice.root / "board.html")))
    file.write_text(file.read_text().replace("<main>", "<main><img src=dot.svg><script>document.title = 1</script>"))
    page.goto(file.as_uri())
    assert page.evaluate("document.images[0].naturalWidth") == 0 and page.title() == "demo · board"
    assert sum("Content Security Policy" in fault for fault in page.faults) == 2
    page.faults.clear()


def test_an_empty_project_says_what_to_do(page, tmp_path):
    page.goto(Path(Project.init(tmp_path, "new").board()).as_uri())
    assert "anvil-merge task add" in page.locator("main").inner_text()


def test_it_says_how_old_it_is_and_that_nothing_updates_it(page, alice):
    earlier = Project(alice.root, clock=lambda: datetime.now(UTC) - timedelta(minutes=125))
    page.goto(Path(earlier.board(refresh_seconds=60)).as_uri())
    assert "Written 2 hours ago\nNo longer updated" in page.locator(".freshness").inner_text()


@pytest.mark.real_start
def test_watch_follows_another_machine_and_keeps_the_filters_and_the_place(page, tmp_path):
    hub = Hub(tmp_path / "hub.git")
    lead = hub.founder(tasks=[*(f"parser {number}" for number in range(12)), "manual"])
    lead.share()
    worker = hub.member("worker")
    command = ["anvil-merge", "board", "--watch", "--every", "1"]
    with subprocess.Popen(command, cwd=lead.root, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as watcher:
        try:
            page.goto(Path(watcher.stdout.readline().strip()).as_uri())
            page.get_by_label("Follow").uncheck()
            page.get_by_label("Filter by text").fill("parser")
            page.get_by_role("button", name="Show 7 more").click()
            page.get_by_role("button", name="parser 9").click()
            page.evaluate("scrollTo(0, 333); document.getElementById('follow').click()")
            worker.api.claim("T010")
            expect(page.get_by_role("dialog")).to_contain_text("worker on test")
            expect(page.locator("html")).to_have_js_property("scrollTop", 333)
            expect(page.locator("#close")).to_be_focused()
            expect(page.locator("#text")).to_have_value("parser")
            expect(page.locator("#column-ready .card:visible")).to_have_count(11)

            lead.go_offline()
            expect(page.locator(".notice")).to_contain_text("the last sync failed")
        finally:
            watcher.send_signal(signal.SIGINT)
        assert watcher.stderr.read().count("the last sync failed") <= 1 and watcher.wait() == 0
