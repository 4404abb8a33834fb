"""Words for the terminal. Text from events is shown, never obeyed, and no secret is shown at all."""

import sys
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING

from anvil_merge.wording import count as count
from anvil_merge.wording import safe as safe
from anvil_merge.wording import span as span

if TYPE_CHECKING:
    from anvil_merge.secrets.scanner import Finding
    from anvil_merge.storage.output_masking import Mask

_PASSAGE = 2000  # lines that are read together


@cache
def mask() -> "Mask":
    """Return what takes the secrets out of this command's output. Everything that is printed goes through it."""
    from anvil_merge.storage.output_masking import Mask

    return Mask(".")


def masked(lines: Iterable[object]) -> list[str]:
    """Return some lines as they may be shown. They are also read together, as a label may stand above its value."""
    shown = [safe(mask().text(line) if not line.isprintable() else line) for line in map(str, lines)]
    passages = ("\n".join(shown[start : start + _PASSAGE]) for start in range(0, len(shown), _PASSAGE))
    return [line for passage in passages for line in mask().text(passage).split("\n")]


def shortened(text: str, most: int, ending: str = "") -> str:
    """Cut a text short. Its secrets go first, as no rule would know half of one."""
    text = mask().text(text) if len(text) > most else text
    return text if len(text) <= most else text[: most - len(ending)] + ending


def say(message: str, details: Iterable[str] = ()) -> int:
    """Print a message to stderr. Return 1, the exit code of a refusal."""
    print(*masked([f"anvil-merge: {message}", *(f"  {line}" for line in details)]), sep="\n", file=sys.stderr)
    return 1


def out(lines: Iterable[str]) -> None:
    sys.stdout.writelines(f"{line}\n" for line in masked(lines))


def repair_advice(path: str) -> str:
    """Say how to resolve a broken log, given its path from the top of the worktree."""
    project, folder, name = path.rpartition(".anvil/")
    advice = f"Run `anvil-merge repair`, then `git add {folder}{name}`"
    return f"{advice}, both in {project}." if project else f"{advice}."


def finding_lines(findings: "Iterable[Finding]") -> Iterator[str]:
    for found in findings:
        place = " ".join(filter(None, (found.where, found.event_id, found.field)))
        yield f"{place}: {found.kind} (fingerprint {found.fingerprint})"
