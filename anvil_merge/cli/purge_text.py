"""Telling what a purge changed, and what is left for a person to do."""

from collections.abc import Iterator

from anvil_merge.cli.safe_printing import count, finding_lines
from anvil_merge.storage.state_branch import BRANCH
from anvil_merge.sync.purge.copies import names_commits
from anvil_merge.upkeep.purge import Purged

_ROTATE = "Rotate the secret. Anyone who could read the repository may have it."
_ASK_THE_HOST = (
    "Ask the host to drop the unreachable commits, which it still serves by id. Forks and mirrors keep theirs."
)
_BOARDS = "Delete each board that was exported to a file or published, as it may show the secret."
_DELETE = "Take the secret out of each file below, or delete the file if it is a leftover."
_FILTER = (
    "Rewrite the commits below with `git filter-repo --replace-text FILE`, force-push, and have everyone clone again."
)


def of_shared_state(result: Purged, dry_run: bool) -> Iterator[str]:
    yield from finding_lines(result.findings)
    for event in result.events:
        yield f"{'Would rewrite' if dry_run else 'Rewrote'} {event.id}, the {event.action} of {event.timestamp[:19]}."
    steps = []
    if not result.replaced:
        yield f"{BRANCH} holds no secret that the rules know or that you gave, so it stays as it is."
    elif dry_run:
        yield f"Would replace {BRANCH}, with new text in {count(len(result.events), 'event')}. Nothing was purged."
    else:
        yield f"Replaced {BRANCH} and cleaned this clone. Each other clone follows at its next sync."
        steps = [_ROTATE, _ASK_THE_HOST, _BOARDS]
    if not all(map(names_commits, result.left)):
        steps.append(_DELETE)
    if any(map(names_commits, result.left)):
        steps.append(_FILTER)
    yield from _steps(steps, result.left)


def of_branches(result: Purged) -> Iterator[str]:
    yield from finding_lines(result.findings)
    if not result.left:
        yield "No commit or file holds a secret that the rules know or that you gave."
        return
    rewriting = [
        "Merge what is open, and copy the log and its archives out of the repository. Then take them out of every "
        "commit: `git filter-repo --invert-paths --path-glob '*.anvil/events*.jsonl'`.",
        "Copy them back, add a rule that finds the secret if none does, run `anvil-merge scrub`, and commit.",
        "For any other file, use `git filter-repo --replace-text FILE`.",
        "Force-push every branch, and have everyone clone again.",
        _ASK_THE_HOST,
    ]
    steps = [_ROTATE, *(rewriting if any(map(names_commits, result.left)) else [_DELETE]), _BOARDS]
    yield from _steps(steps, result.left)


def _steps(steps: list[str], left: list[str]) -> Iterator[str]:
    if steps:
        yield "What only you can do:"
    yield from (f"  {number}. {step}" for number, step in enumerate(steps, 1))
    if left:
        yield "Copies that are left:"
    yield from (f"  {place}" for place in left)
