"""Words for the terminal. Text from events is shown, never obeyed."""

import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from anvil_merge.wording import count as count
from anvil_merge.wording import safe as safe
from anvil_merge.wording import span as span

if TYPE_CHECKING:
    from anvil_merge.secrets.findings import Finding


def say(message: str, details: Iterable[str] = ()) -> int:
    """Print a message to stderr. Return 1, the exit code of a refusal."""
    print(f"anvil-merge: {safe(message)}", *(f"  {safe(line)}" for line in details), sep="\n", file=sys.stderr)
    return 1


def out(lines: Iterable[str]) -> None:
    sys.stdout.writelines(f"{safe(line)}\n" for line in lines)


def repair_advice(path: str) -> str:
    """Say how to resolve a broken log, given its path from the top of the worktree."""
    project, folder, name = path.rpartition(".anvil/")
    advice = f"Run `anvil-merge repair`, then `git add {folder}{name}`"
    return f"{advice}, both in {project}." if project else f"{advice}."


def finding_lines(findings: "Iterable[Finding]") -> Iterator[str]:
    for found in findings:
        place = " ".join(filter(None, (found.where, found.event_id, found.field)))
        yield f"{place}: {found.kind} (fingerprint {found.fingerprint})"
