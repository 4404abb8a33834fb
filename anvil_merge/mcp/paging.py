"""Cutting a large answer into pages, so that one call cannot fill an agent's context."""

import json
import os
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from anvil_merge.api.project import Project
from anvil_merge.errors import Refusal

JsonObject = dict[str, Any]

PAGE_ROWS = 100
PAGE_CHARACTERS = 40_000  # well under the 25,000 tokens at which clients start to refuse a result
_RESULTS_KEPT = 32


def as_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


class Pages:
    """Cuts results into pages. All pages of a read come from one result, so no write in between can move a row."""

    def __init__(self) -> None:
        self._results: OrderedDict[tuple[str, str], JsonObject] = OrderedDict()  # by tool and name, the oldest first

    def first(self, tool: str, result: JsonObject) -> JsonObject:
        page = _page(result, name := os.urandom(4).hex(), 0)
        if page["next_cursor"]:
            self._results[tool, name] = result | {"notices": []} if "notices" in result else result
            if len(self._results) > _RESULTS_KEPT:
                self._results.popitem(last=False)
        return page

    def at(self, tool: str, cursor: str) -> JsonObject:
        number, _, name = cursor.partition(":")
        if (tool, name) not in self._results:
            raise Refusal("that is not a cursor of this tool, or it is too old. Start again, without a cursor.")
        self._results.move_to_end((tool, name))
        return _page(self._results[tool, name], name, _number(number))


def _page(result: JsonObject, name: str, start: int) -> JsonObject:
    """Return the same span of each list in a result. So the first page of `status` has claims as well as tasks."""
    lists = {key: value for key, value in result.items() if isinstance(value, list) and key != "notices"}

    def span(rows: int) -> JsonObject:
        return {key: value[start : start + rows] for key, value in lists.items()}

    rows = _rows_that_fit(span, PAGE_ROWS)
    has_more = any(len(value) > start + rows for value in lists.values())
    return _with_short_output(result) | span(rows) | {"next_cursor": f"{start + rows}:{name}" if has_more else None}


def log_page(project: Project, cursor: str | None, limit: int | None = None, **filters: Any) -> JsonObject:
    """Read one page of events, and no more of the log. The cursor names the oldest event of the page before."""
    wanted = PAGE_ROWS if limit is None else min(limit, PAGE_ROWS)
    if wanted < 1:
        return {"events": project.log(limit=wanted, **filters), "next_cursor": None}
    if cursor:
        seq, _, event_id = cursor.partition(":")
        events = project.log(limit=wanted + 2, before=_number(seq) + 1, **filters)
        if not events or events.pop()["id"] != event_id:
            raise Refusal("the log was merged or rewritten since that page. Start again, without a cursor.")
    else:
        events = project.log(limit=wanted + 1, **filters)
    shown = [_within_a_page(dict(event)) for event in events]
    shown = shown[-_rows_that_fit(lambda rows: shown[-rows:], wanted) :]
    has_more = len(shown) < len(events)
    return {"events": shown, "next_cursor": f"{shown[0]['seq']}:{shown[0]['id']}" if has_more else None}


def _with_short_output(result: JsonObject) -> JsonObject:
    """Cut a submission's output to its end. A submission's output may be any size. Its end says how the run went."""
    output, kept = result.get("output") or "", PAGE_CHARACTERS // 2
    if len(output) <= kept:
        return result
    problem = f"These are the last {kept:,} of {len(output):,} characters. `anvil-merge show` prints them all."
    return result | {"output": output[-kept:], "output_problem": problem}


def _within_a_page(event: JsonObject) -> JsonObject:
    """Leave out a payload that is too long for a page. One event may hold a megabyte of PRD."""
    if len(as_text(event)) <= PAGE_CHARACTERS:
        return event
    return event | {"payload_json": {"omitted": f"This is too long for a page. `show` {event['id']} has all of it."}}


def _rows_that_fit(span: Callable[[int], Any], rows: int) -> int:
    while rows > 1 and len(as_text(span(rows))) > PAGE_CHARACTERS:
        rows = rows * 3 // 4
    return rows


def _number(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) < 18):
        raise Refusal("that is not a cursor of this tool. Give the `next_cursor` of the page before, or none.")
    return int(text)
