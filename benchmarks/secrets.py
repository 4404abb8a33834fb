"""The secret gate beside gitleaks, on text that nobody wrote for it: installed packages' docs, and command output."""

import gzip
import json
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from anvil_merge.log.ids import envelope, issue
from anvil_merge.log.lines import join
from benchmarks.timing import Run, Table, sh

MEGABYTES = 12
_PIECE = 4000  # characters of output in one event
_MOST_OF_ONE_FILE = 200_000  # so that no single changelog is the corpus
_COMMANDS = (
    "git log --stat -n 2000",
    f"{sys.executable} -m pip list --verbose",
    f"ls -lR {sysconfig.get_path('stdlib')}",
    "dpkg --list",
    "git help --all",
)


def _documents() -> Iterator[str]:
    for command in _COMMANDS:
        yield subprocess.run(command, shell=True, capture_output=True, text=True, cwd=Path(__file__).parent).stdout
    packages = {Path(entry) for entry in sys.path if entry.endswith("site-packages")}
    paths = [path for root in packages for name in ("METADATA", "*.md", "*.rst") for path in root.rglob(name)]
    for path in [*sorted(paths), *sorted(Path("/usr/share/doc").rglob("*"))]:
        try:
            data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            yield data.decode()
        except (OSError, UnicodeDecodeError):  # a folder, a dead link or a picture
            continue


def ordinary_text(size: int) -> list[str]:
    """Return about so many characters, in pieces that end with a line."""
    pieces = []
    seen = set()
    for document in _documents():
        if document in seen or "\0" in document:
            continue
        seen.add(document)
        start = 0
        while start < min(len(document), _MOST_OF_ONE_FILE):
            end = document.find("\n", start + _PIECE) + 1 or len(document)
            pieces.append(document[start:end])
            size, start = size - (end - start), end
        if size <= 0:
            break
    return pieces


def _lay_out(folder: Path, pieces: list[str]) -> None:
    """Write the text three times: as a log, as one file, and as a file for each piece, which suits gitleaks best."""
    for name in (".anvil", "whole", "pieces"):
        (folder / name).mkdir(parents=True)
    events, parent = [], None
    for number, piece in enumerate(pieces, 1):
        payload = {"task_id": "T001", "commands_run": ["make check"], "output_excerpt": piece}
        fields = envelope(datetime(2026, 1, 1, tzinfo=UTC), "agent", "evidence.submitted", "task", "T001", payload)
        events.append(issue(fields, parent, number))
        parent = events[-1].id
        (folder / "pieces" / f"{number}.txt").write_text(piece)
    (folder / ".anvil" / "events.jsonl").write_bytes(join(events))
    (folder / "whole" / "text.txt").write_text("".join(pieces))


def play(folder: Path, table: Table, megabytes: float = MEGABYTES) -> None:
    if not table.wants("secrets: `scan` of a log", "secrets: `scan` of one file"):
        return
    folder = folder / "secrets"
    pieces = ordinary_text(int(megabytes * 1e6))
    _lay_out(folder, pieces)
    table.heading(f"Secrets, in {sum(map(len, pieces)) / 1e6:.1f} MB of ordinary text")

    def gitleaks(source: str, name: str) -> Run | None:
        command = f"gitleaks detect --no-git --log-level fatal --source {source} --report-path {source}.json"
        return Run(command, folder, codes=(0, 1), name=name) if shutil.which("gitleaks") else None

    ours = Run("anvil-merge scan", folder, codes=(0, 1))
    table.row("secrets: `scan` of a log", ours, gitleaks("pieces", "gitleaks, a file for each event"))
    ours = Run("anvil-merge scan whole/text.txt", folder, codes=(0, 1))
    table.row("secrets: `scan` of one file", ours, gitleaks("whole", "gitleaks"))

    alarms = len(json.loads(sh("anvil-merge scan --json || true", folder))["findings"])
    report = folder / "pieces.json"
    theirs = f"{len(json.loads(report.read_text()))} by gitleaks" if report.exists() else "gitleaks did not run"
    print(f"\nFindings in this text, each taken as a false alarm: {alarms} by `scan`, {theirs}.", flush=True)
