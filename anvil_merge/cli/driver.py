"""`driver`, as git calls it."""

import os
import sys

from anvil_merge import system
from anvil_merge.cli.safe_printing import count, repair_advice, say
from anvil_merge.log.event import Event
from anvil_merge.log.log import Log
from anvil_merge.log.paths import FOLDER, LOG, is_archive
from anvil_merge.merge.driver import Outcome, merge_logs
from anvil_merge.merge.shared_prefix import Buffer
from anvil_merge.state.conflicts import Conflict
from anvil_merge.storage.layout import Folder

CONFLICT = 3


def run(base: str, ours: str, theirs: str, path: str = f"{FOLDER}/{LOG}") -> int:
    def archives(wanted: set[str]) -> list[Event]:
        from anvil_merge.storage import archives

        return archives.in_any_commit(Folder(os.path.dirname(path)), wanted)

    sides = system.mapped(ours), system.mapped(theirs)
    outcome = merge_logs(system.mapped(base), *sides, archive=is_archive(path), archives=archives)
    if outcome.conflicts:
        outcome = _in_view_of_later_commits(outcome, sides, path)
    system.replace_end(ours, outcome.shared, outcome.rest)
    if damage := outcome.damage:
        remedy = f"Both sides are kept in the file. {repair_advice(path)}"
        say(f"{path}: line {damage.number} {damage.reason}.", [remedy])
        return CONFLICT
    if outcome.torn:
        say(f"{path}: left out {count(outcome.torn, 'torn last line')}, which a crash had cut short.")
    if outcome.removed:
        say(f"{path}: left out {count(outcome.removed, 'event')} that one side had reverted, archived or not picked.")
    if outcome.revived:
        say(f"{path}: kept {count(outcome.revived, 'reverted event')}, as the other side has archived them.")
    if outcome.conflicts:
        _tell(path, outcome.conflicts)
    return 0


def _in_view_of_later_commits(outcome: Outcome, sides: tuple[Buffer, Buffer], path: str) -> Outcome:
    from anvil_merge.git import in_progress
    from anvil_merge.git.repo import Repo
    from anvil_merge.merge.rebase_lookahead import without_early_verdicts

    worktree = Folder(os.path.dirname(path)).worktree
    if not worktree or not (last := in_progress.last_to_replay(worktree)):
        return outcome
    return without_early_verdicts(outcome, sides, Log(Repo(worktree.top).blob(f"{last}:{path}") or b""))


def _tell(path: str, conflicts: list[Conflict]) -> None:
    from anvil_merge.state import conflict_text
    from anvil_merge.storage.reporter import Reporter

    say(f"{path}: settled competing work.", conflict_text.brief(conflicts))
    is_heard = not os.path.samestat(os.fstat(sys.stderr.fileno()), os.stat(os.devnull))  # not so under an autostash
    if is_heard:
        Reporter(Folder(os.path.dirname(path))).mark_shown(conflicts)
