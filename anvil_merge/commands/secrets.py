"""scan, scrub and allow."""

import os
import re
import sys

import click

from anvil_merge.commands.output import json_option, print_json
from anvil_merge.commands.text import count, finding_lines, out, say
from anvil_merge.git import commit_gate, push_gate
from anvil_merge.git.repo import Repo
from anvil_merge.store.layout import Folder, shown
from anvil_merge.upkeep import scrub as scrubbing


@click.command()
@click.argument("file", required=False, type=click.Path(exists=True, dir_okay=False))
@click.option("--staged", is_flag=True, help="Scan what the next commit would add.")
@click.option("--range", "commits", metavar="A..B", help="Scan what each of these commits adds.")
@json_option
def scan(file: str | None, staged: bool, commits: str | None, as_json: bool) -> None:
    """Look for secrets in the log and its archives, or in FILE."""
    if bool(file) + staged + bool(commits) > 1:
        raise click.UsageError("give only one of FILE, --staged and --range.")
    if staged:
        findings = [found for _, found in commit_gate.check(Repo.require(".")).findings]
    elif commits:
        findings = push_gate.check_commits(
            Repo.require("."), ["--end-of-options", commits], [commits.rpartition("..")[2] or "HEAD"]
        )
    elif file:
        findings = scrubbing.scan(Folder(os.path.dirname(file)), [file])
    else:
        folder = Folder.above(".")
        findings = scrubbing.scan(folder, folder.logs())
    if as_json:
        print_json({"findings": [found.public() for found in findings]})
    else:
        out(finding_lines(findings) if findings else ["No secrets found."])
    sys.exit(bool(findings))


@click.command()
@click.option("--drop", is_flag=True, help="Remove the events in which a signature or digest binds the secret.")
@json_option
def scrub(drop: bool, as_json: bool) -> None:
    """Take secrets out of events that are not committed yet."""
    result = scrubbing.scrub(Folder.above("."), drop)
    if as_json:
        return print_json(result._asdict() | {"findings": [found.public() for found in result.findings]})
    out(finding_lines(result.findings))
    if result.dropped:
        out([f"Moved {count(result.dropped, 'event')} to the evidence buffer."])
    if result.uncompacted:
        say("a secret had been archived, so that compaction is undone. Run `anvil-merge compact` again.")
    if result.findings:
        out([f"Scrubbed {count(len(result.findings), 'secret')}. The originals are in the evidence buffer."])
    elif not result.dropped:
        out(["No secrets in uncommitted events. `anvil-merge scan` checks the committed ones too."])


@click.command()
@click.argument("fingerprints", metavar="FINGERPRINT...", nargs=-1, required=True)
def allow(fingerprints: tuple[str, ...]) -> None:
    """Undo a false alarm: restore its text, and let it pass."""
    if not all(re.fullmatch("[0-9a-f]{16}", fingerprint) for fingerprint in fingerprints):
        raise click.UsageError("a fingerprint is 16 hex digits, as `anvil-merge scan` prints it.")
    folder = Folder.above(".")
    restored = " and restored the text" * scrubbing.allow(folder, list(fingerprints))
    if not restored:
        say("no uncommitted event was scrubbed for that, so there is no text to restore.")
    out([f"Allowed {count(len(fingerprints), 'finding')}{restored}. Run `git add {shown(folder.path)}` and commit."])
