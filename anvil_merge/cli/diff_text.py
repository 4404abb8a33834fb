"""A change of state as text, and as Markdown for a pull request."""

from collections.abc import Callable, Iterator
from itertools import groupby

from anvil_merge.cli import conflict_markdown
from anvil_merge.cli.safe_printing import count
from anvil_merge.results import Change, Diff
from anvil_merge.state import conflict_text


def as_text(diff: Diff) -> Iterator[str]:
    yield _headline(diff, str)
    for what, changes in groupby(diff["changes"], lambda change: change["change"]):
        yield from ("", what.capitalize())
        yield from (f"  {_describe(change, change['alias'], str)}" for change in changes)
    if diff["conflicts"]:
        yield from ("", "Set aside")
        yield from (f"  {line}" for line in conflict_text.lines(diff["conflicts"]))


def as_markdown(diff: Diff) -> Iterator[str]:
    """Yield a diff as Markdown. Tasks go by their ids, as an alias means nothing to a reader in another clone."""
    yield from ("## Changes to the project's state", "", _headline(diff, conflict_markdown.code))
    for what, changes in groupby(diff["changes"], lambda change: change["change"]):
        yield from ("", f"### {what.capitalize()}", "")
        yield from (f"- {_describe(change, change['id'], conflict_markdown.code)}" for change in changes)
    if diff["conflicts"]:
        yield from ("", "### Set aside", "", *map(conflict_markdown.bullet, diff["conflicts"]))


def _headline(diff: Diff, quoted: Callable[[str], str]) -> str:
    added, removed = diff["events_added"], diff["events_removed"]
    events = f"{count(added, 'event')} added" if added or removed else "no change"
    if removed:
        events += f", {removed:,} removed"
    return f"From {quoted(diff['before'])} to {quoted(diff['after'])}: {events}."


def _describe(change: Change, name: str, quoted: Callable[[str], str]) -> str:
    text = f"{quoted(name)} {quoted(change['title'])}"
    if change["kind"] != "task":
        text = f"{'PRD' if change['kind'] == 'prd' else change['kind']} {text}"
    if change["actor"]:
        return f"{text} ({quoted(change['actor'])})"
    if change["fields"]:
        return f"{text} ({', '.join(change['fields'])})"
    if change["change"] in ("moved", "reopened"):
        return f"{text} ({quoted(change['before'])} to {quoted(change['after'])})"
    return text
