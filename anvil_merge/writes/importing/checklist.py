"""Reading a Markdown checklist. A heading is a feature, and an item waits for those that are nested in it."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from markdown_it import MarkdownIt
from markdown_it.token import Token

from anvil_merge.state.statuses import TaskStatus
from anvil_merge.writes.importing.issues import BadRecord, Issue, TaskList

_BOX = re.compile(r"\[([\sxX])\](?:\s+|$)")
_LIKE_AN_ITEM = re.compile(r"[\s>]*(?:(?:[-*+\u2022\u2013]|\d+[.)])\s*)?\[\s*(?:[xX]|[^\w\s\]])?\s*\](?![(\[:])")
_SPEC_KIT_ID = re.compile(r"(T\d{3,}[a-z]?):?\s+")
_SPEC_KIT_NEEDS = re.compile(r"\(depends on (T\d{3,}[^)]*)\)")
_LONGEST_TITLE = 200


@dataclass
class _Item:
    lines: range
    text_ends: int  # the line after its first paragraph
    text: str
    is_checked: bool
    headings: tuple[str, ...]
    parent: "_Item | None"
    children: "list[_Item]" = field(default_factory=list)
    key: str = ""


def read(source: str) -> TaskList:
    lines = re.split(r"\r\n?|\n", source)
    tokens = MarkdownIt("commonmark", {"maxNesting": 100}).enable("table").disable("inline").parse(source)
    items, found = list(_items(tokens)), TaskList("markdown")
    _check_other_lines(lines, tokens, items, found)
    repeats: Counter[str] = Counter()
    for item in items:  # an item has no lasting id, so its text and its place stand for one
        place = "\n".join([item.parent.key if item.parent else _heading_key(item), item.text])
        repeats[place] += 1
        item.key = f"{place}\n{repeats[place]}"
    by_spec_kit_id = {match[1]: item.key for item in items if (match := _SPEC_KIT_ID.match(item.text))}
    features = {}
    for item in items:
        if item.headings:
            key, title = _heading_key(item), " / ".join(filter(None, item.headings[1:])) or item.headings[0]
            features[key] = Issue(key, "", item.lines.start + 1, _shortened(title), is_feature=True)
        found.issues.append(_issue(item, lines, by_spec_kit_id))
    found.issues += features.values()
    return found


def _items(tokens: list[Token]) -> Iterator[_Item]:
    headings: list[str] = []  # by level, with "" for a level that is skipped
    above: list[_Item | None] = [None]  # for each open list item, the nearest one that has a box
    for at, token in enumerate(tokens):
        if token.type == "heading_open" and len(above) == 1:
            level = int(token.tag[1])
            headings = [*(headings + [""] * level)[: level - 1], " ".join(tokens[at + 1].content.split())]
        elif token.type == "list_item_close":
            above.pop()
        elif token.type == "list_item_open":
            above.append(parent := above[-1])
            first = tokens[at + 2] if tokens[at + 1].type == "paragraph_open" else None
            if first and first.map and token.map and (box := _BOX.match(first.content)):
                text, under = " ".join(first.content[box.end() :].split()), tuple(headings) if any(headings) else ()
                above[-1] = item = _Item(range(*token.map), first.map[1], text, box[1] in "xX", under, parent)
                if parent:
                    parent.children.append(item)
                yield item


def _check_other_lines(lines: list[str], tokens: list[Token], items: list[_Item], found: TaskList) -> None:
    """Refuse a line that its writer may have meant as an item, and that Markdown does not read as one."""
    blocks = (token.map for token in tokens if token.map and token.type in ("fence", "html_block"))
    quoted, read_as_items = {n for block in blocks for n in range(*block)}, {item.lines.start for item in items}
    for number, line in enumerate(lines):
        if number not in read_as_items and _LIKE_AN_ITEM.match(line):
            if number not in quoted:
                forms = "`- [ ] text` or `- [x] text`, indented at most four spaces more than the item above"
                raise BadRecord(number + 1, f"Markdown does not read this as an item. An item is {forms}")
            found.left_out["items in code blocks or HTML"] += 1


def _issue(item: _Item, lines: list[str], by_spec_kit_id: dict[str, str]) -> Issue:
    """Turn a checklist item into an issue.

    spec-kit's ids look like our aliases, so one leaves the title and becomes the old id `#T001`.
    """
    spec_kit_id, needs = _SPEC_KIT_ID.match(item.text), _SPEC_KIT_NEEDS.search(item.text)
    text = item.text[spec_kit_id.end() :] if spec_kit_id else item.text
    needed = re.findall(r"T\d{3,}[a-z]?", needs[1]) if needs else []
    nested = {number for child in item.children for number in child.lines}
    rest = [lines[number].rstrip() for number in range(item.text_ends, item.lines.stop) if number not in nested]
    parts = [text if len(text) > _LONGEST_TITLE else "", textwrap.dedent("\n".join(rest)).strip("\n")]
    return Issue(
        key=item.key,
        old_id=f"#{spec_kit_id[1]}" if spec_kit_id else "",
        line=item.lines.start + 1,
        title=_shortened(text),
        description="\n\n".join(filter(None, parts)),
        status=TaskStatus.DONE if item.is_checked else TaskStatus.READY,
        blockers=[*(child.key for child in item.children), *(by_spec_kit_id.get(name, name) for name in needed)],
        feature=_heading_key(item) if item.headings else "",
    )


def _heading_key(item: _Item) -> str:
    return "\n".join(["markdown", *item.headings])


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_TITLE else f"{text[: _LONGEST_TITLE - 3]}..."
