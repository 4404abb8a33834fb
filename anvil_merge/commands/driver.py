"""`driver`, as git calls it."""

from anvil_merge.commands.text import count, repair_advice, say, say_conflicts
from anvil_merge.log import files
from anvil_merge.merge.driver import merge_logs
from anvil_merge.store.layout import FOLDER, LOG, is_archive

CONFLICT = 3


def run(base: str, ours: str, theirs: str, path: str = f"{FOLDER}/{LOG}") -> int:
    our_log = files.mapped(ours)
    outcome = merge_logs(files.mapped(base), our_log, files.mapped(theirs), is_archive(path))
    files.replace(ours, memoryview(our_log)[: outcome.shared], outcome.rest, durable=False)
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
        say_conflicts(f"{path}: settled competing work.", outcome.conflicts)
    return 0
