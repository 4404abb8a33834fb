"""`driver`, as git calls it."""

from anvil_merge.commands.text import count, repair_advice, say, say_conflicts
from anvil_merge.git.driver import merge_files
from anvil_merge.store.layout import FOLDER, LOG, is_archive

CONFLICT = 3


def run(base: str, ours: str, theirs: str, path: str = f"{FOLDER}/{LOG}") -> int:
    outcome = merge_files(base, ours, theirs, is_archive(path))
    if damage := outcome.damage:
        remedy = f"Both sides are kept in the file. {repair_advice(path)}"
        say(f"{path}: line {damage.number} {damage.reason}.", [remedy])
        return CONFLICT
    if outcome.torn:
        say(f"{path}: left out {count(outcome.torn, 'torn last line')}, which a crash had cut short.")
    if outcome.removed:
        say(f"{path}: left out {count(outcome.removed, 'event')} that one side had reverted, archived or not picked.")
    if outcome.conflicts:
        say_conflicts(f"{path}: settled competing work.", outcome.conflicts)
    return 0
