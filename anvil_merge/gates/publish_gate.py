"""The secret gate of shared state. It runs before a blob is written, where no hook manager or option can skip it."""

from collections.abc import Iterator, Mapping

from anvil_merge import system
from anvil_merge.errors import Code, Refusal
from anvil_merge.log import carriers
from anvil_merge.log.log import Log
from anvil_merge.log.paths import shown
from anvil_merge.secrets import scanner
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.secret_policy import policy_of

_MOST_SHOWN = 5


class Leak(Refusal):
    """What was about to be published holds a secret."""

    code = Code.SECRET


class PublishGate:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.cleared: set[bytes] = set()  # the lines that have passed, so that a retry scans none twice

    def check(self, log: Log, published: Log, other_files: Mapping[str, bytes]) -> None:
        """Refuse if a secret is in the lines that a log adds to the published one, or in some other files."""
        policy = policy_of(self._folder)
        public = {carriers.unwrapped(line).line for line in published.lines_not_in(log)}
        new = (line for line in log.lines_not_in(published) if carriers.unwrapped(line).line not in public)
        lines = [line.line for line in new if line.line not in self.cleared]
        found = scanner.in_lines([(line, "") for line in lines], policy, known=self._plain_lines(log))
        for name, text in other_files.items():
            found += scanner.in_text(text, policy, shown(self._folder.file(name)))
        if found:
            raise Leak(_message(found))
        self.cleared.update(lines)

    def _plain_lines(self, log: Log) -> Iterator[bytes]:
        """Yield the lines that are no snapshot's. A snapshot repeats their titles, and such text is judged in them."""
        for data in (log.data, system.contents(self._folder.log)):
            yield from (line for line in data.split(b"\n") if b'"action":"snapshot"' not in line)


def _message(found: list[scanner.Finding]) -> str:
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
