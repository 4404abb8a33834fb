"""The secret gate of shared state. It runs before a blob is written, where no hook manager or option can skip it."""

from collections.abc import Iterator, Mapping

from anvil_merge.errors import Refusal
from anvil_merge.log.paths import shown
from anvil_merge.secrets import findings
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.secret_policy import policy_of
from anvil_merge.sync.difference import Difference, unwrapped

_MOST_SHOWN = 5


class Leak(Refusal):
    """What was about to be published holds a secret."""


def check(
    folder: Folder, outgoing: Difference, other_files: Mapping[str, bytes], log: bytes, cleared: set[bytes]
) -> None:
    """Refuse if anything new holds a secret. `cleared` gains the lines that pass, so a retry scans none twice."""
    policy = policy_of(folder)
    public = {event.line for event in unwrapped(outgoing.other_lines)}
    lines = [
        line.line
        for line, event in zip(outgoing.lines, unwrapped(outgoing.lines), strict=True)
        if line.line not in cleared and event.line not in public
    ]
    found = findings.in_lines([(line, "") for line in lines], policy, known=_without_snapshots(log))
    for name, text in other_files.items():
        found += findings.in_text(text, policy, shown(folder.file(name)))
    if found:
        raise Leak(_message(found))
    cleared.update(lines)


def _without_snapshots(log: bytes) -> Iterator[bytes]:
    """A snapshot repeats the titles of other events, and such text is judged in those."""
    yield from (line for line in log.split(b"\n") if b'"action":"snapshot"' not in line)


def _message(found: list[findings.Finding]) -> str:
    places = []
    for finding in found[:_MOST_SHOWN]:
        where = finding.where or f"{finding.event_id} {finding.field}"
        places.append(f"{finding.kind} in {where} (fingerprint {finding.fingerprint})")
    if len(found) > _MOST_SHOWN:
        places.append(f"{len(found) - _MOST_SHOWN:,} more")
    return (
        f"nothing was published, as that would put a secret in git: {'; '.join(places)}. "
        "Take it out of the file, or for an event run `anvil-merge scrub`. "
        "For a false alarm, run `anvil-merge allow FINGERPRINT`."
    )
