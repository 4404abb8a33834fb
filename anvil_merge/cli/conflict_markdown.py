"""Conflicts as Markdown with Mermaid pictures, for a pull request."""

import re
from collections.abc import Iterator
from itertools import groupby

from anvil_merge.cli.safe_printing import count, safe
from anvil_merge.state.conflicts import Conflict


def summary(conflicts: list[Conflict]) -> Iterator[str]:
    yield "## Event log conflicts"
    yield ""
    yield f"{count(len(conflicts), 'event')} set aside." if conflicts else "No conflicts."
    for (task_id, title), members in groupby(conflicts, lambda found: (found["task_id"], found["task_title"])):
        group = list(members)
        yield from ("", f"### {code(f'{task_id} {title}'.strip() or 'The plan')}", "")
        yield from map(bullet, group)
        yield from ("", "```mermaid", "flowchart LR", *_picture(task_id or "plan", group), "```")


def bullet(found: Conflict) -> str:
    text = f"- {code(found['action'])} by {code(found['actor'])} does not count: {code(found['reason'])}"
    return f"{text}. A lead may overrule this with {code(found['keep'])}." if found["keep"] else text


def _picture(subject: str, group: list[Conflict]) -> Iterator[str]:
    yield f'    subject["{_label(subject)}"]'
    winners = {winner["claim_id"]: winner for found in group if (winner := found["winner"])}
    for index, winner in enumerate(winners.values()):
        label = _label(f"claim {winner['claim_id']} by {winner['claimed_by']}")
        yield f'    subject ==>|wins| won{index}["{label}"]'
    claim_nodes: dict[str, str] = {}
    for index, found in enumerate(group):
        label = _label(f"{found['action']} by {found['actor']}")
        yield f'    {claim_nodes.get(found["claim_id"], "subject")} -.->|set aside| lost{index}["{label}"]'
        if found["claim_id"]:
            claim_nodes[found["claim_id"]] = f"lost{index}"


def code(text: str) -> str:
    """Put text in a code span. In a code span nothing is markup, a link or a mention."""
    text = safe(text)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if len(fence) > 1 else f"`{text or ' '}`"


def _label(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9 .-]", lambda found: f"#{ord(found[0])};", safe(text))
