"""Words for the terminal. Text from events is shown, never obeyed."""

import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from anvil_merge.secrets.findings import Finding


def safe(text: object) -> str:
    """Spell out control characters, line breaks and direction marks."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(
        c if c.isprintable() or c in "\u200d\xa0\u3000" else c.encode("unicode_escape").decode() for c in text
    )


def say(message: str, details: Iterable[str] = ()) -> int:
    """Print a message to stderr. Return 1, the exit code of a refusal."""
    print(f"anvil-merge: {safe(message)}", *(f"  {safe(line)}" for line in details), sep="\n", file=sys.stderr)
    return 1


def out(lines: Iterable[str]) -> None:
    sys.stdout.writelines(f"{safe(line)}\n" for line in lines)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def span(seconds: float) -> str:
    """Say a length of time in its two largest units, such as `3h 05m`."""
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d {hours}h"
    if hours:
        return f"{hours}h {minutes:02}m"
    return f"{minutes}m" if minutes else f"{seconds}s"


def repair_advice(path: str) -> str:
    """Say how to resolve a broken log, given its path from the top of the worktree."""
    project, folder, name = path.rpartition(".anvil/")
    advice = f"Run `anvil-merge repair`, then `git add {folder}{name}`"
    return f"{advice}, both in {project}." if project else f"{advice}."


def finding_lines(findings: "Iterable[Finding]") -> Iterator[str]:
    for found in findings:
        place = " ".join(filter(None, (found.where, found.event_id, found.field)))
        yield f"{place}: {found.kind} (fingerprint {found.fingerprint})"
