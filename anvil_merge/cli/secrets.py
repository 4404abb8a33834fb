"""scan, scrub, allow and purge."""

import re
import shlex
import sys
from typing import BinaryIO

import click

from anvil_merge.cli.output import dry_run_option, examples, json_option, open_project, print_json
from anvil_merge.cli.safe_printing import count, finding_lines, out, say
from anvil_merge.cli.scrub_text import rewritten_lines
from anvil_merge.log.paths import shown


@click.command(epilog=examples("scan", "scan build.log", "scan --range origin/main..HEAD"))
@click.argument("file", required=False, type=click.Path(exists=True, dir_okay=False))
@click.option("--staged", is_flag=True, help="Scan what the next commit would add.")
@click.option("--range", "commits", metavar="A..B", help="Scan what each of these commits adds.")
@json_option
def scan(file: str | None, staged: bool, commits: str | None, as_json: bool) -> None:
    """Look for secrets in the log, the rest of .anvil and the PRDs, or in FILE."""
    if [bool(file), staged, bool(commits)].count(True) > 1:
        raise click.UsageError("give only one of FILE, --staged and --range.")
    findings = open_project().scan(file, staged, commits)
    if as_json:
        print_json({"findings": [found.public() for found in findings]})
    else:
        out(finding_lines(findings) if findings else ["No secrets found."])
    sys.exit(bool(findings))


@click.command(epilog=examples("scrub", "scrub --drop"))
@click.option("--drop", is_flag=True, help="Remove the events in which a signature or digest binds the secret.")
@json_option
def scrub(drop: bool, as_json: bool) -> None:
    """Take secrets out of the events and PRDs that are not committed or published yet."""
    project = open_project()
    result = project.scrub(drop)
    if as_json:
        return print_json(
            {
                "findings": [found.public() for found in result.findings],
                "reissued": len(result.rewritten),
                "rewritten": [event._asdict() for event in result.rewritten],
                "files": [shown(path) for path in result.files],
                "still_staged": list(result.still_staged),
                "dropped": result.dropped,
                "uncompacted": result.uncompacted,
            }
        )
    out([*finding_lines(result.findings), *rewritten_lines(result)])
    if result.dropped:
        out([f"Moved {count(result.dropped, 'event')} to the evidence buffer."])
    for path in result.still_staged:
        say(f"the staged {path} still holds a scrubbed secret. See that the file is clean, and stage it again.")
    if result.uncompacted:
        say("a secret had been archived, so that compaction is undone. Run `anvil-merge compact` again.")
    if result.findings:
        out([f"Scrubbed {count(len(result.findings), 'secret')}. The originals are in the evidence buffer."])
    elif not result.dropped:
        done = project.store.recorded_as
        out([f"No secrets in un{done} events. `anvil-merge scan` checks the {done} ones too."])


@click.command(epilog=examples("allow 6477963f71b968a2"))
@click.argument("fingerprints", metavar="FINGERPRINT...", nargs=-1, required=True)
def allow(fingerprints: tuple[str, ...]) -> None:
    """Undo a false alarm: restore its text, and let that text pass wherever it recurs."""
    if not all(re.fullmatch("[0-9a-f]{16}", fingerprint) for fingerprint in fingerprints):
        raise click.UsageError("a fingerprint is 16 hex digits, as `anvil-merge scan` prints it.")
    project = open_project()
    result = project.allow(fingerprints)
    for fingerprint in result.unknown:
        say(f"this clone has no finding {fingerprint}. It is allowed in its own place, but not where its text recurs.")
    if result.beyond_reach:
        out(["What was scrubbed has been committed or changed since, so it keeps its marker. The text was:"])
        out(f"  {found.where or f'{found.event_id} {found.field}'}: {found.secret}" for found in result.beyond_reach)
    restored = " and restored the text" if result.restored else ""
    step = (
        "Run `anvil-merge sync`"
        if project.is_shared
        else f"Run `git add {shlex.quote(shown(project.folder.path))}` and commit"
    )
    out([f"Allowed {count(len(set(fingerprints)), 'finding')}{restored}. {step}."])


@click.command(epilog=examples("purge --dry-run", "purge --text-file secret.txt", "purge --text-file -"))
@click.option("--text-file", type=click.File("rb"), help="Also take out each line of this file. `-` is stdin.")
@dry_run_option
@json_option
def purge(text_file: BinaryIO | None, dry_run: bool, as_json: bool) -> None:
    """Take published secrets out of the shared history. Every other clone follows at its next sync."""
    from anvil_merge.cli import purge_text
    from anvil_merge.upkeep.purge import texts_in

    project = open_project(attended=True)
    texts = texts_in(text_file.read()) if text_file else []
    result = project.purge(texts, dry_run)
    if as_json:
        events = [{"id": event.id, "action": event.action, "timestamp": event.timestamp} for event in result.events]
        print_json(result._asdict() | {"findings": [found.public() for found in result.findings], "events": events})
    else:
        out(purge_text.of_shared_state(result, dry_run) if project.is_shared else purge_text.of_branches(result))
    if result.left and not project.is_shared:
        sys.exit(say("nothing was purged, as this project's log is in the history of its code."))
