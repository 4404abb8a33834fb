"""Telling what a scrub changed, for the command and for the hook."""

from collections.abc import Iterator

from anvil_merge.log.paths import shown
from anvil_merge.secrets.redaction import RewriteCause
from anvil_merge.upkeep.scrub import Scrubbed

_CAUSES = {
    RewriteCause.SECRET: "held a secret",
    RewriteCause.REPEAT: "repeated a secret of another event",
    RewriteCause.FOLLOWS: "follows or cites a rewritten event",
}


def rewritten_lines(result: Scrubbed) -> Iterator[str]:
    for old_id, new_id, action, cause in result.rewritten:
        renamed = f" as {new_id}" if new_id != old_id else ""
        yield f"Rewrote {old_id}{renamed}: this {action} {_CAUSES[cause]}."
    for path in result.files:
        yield f"Rewrote {shown(path)}."
