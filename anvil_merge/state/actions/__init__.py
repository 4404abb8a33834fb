"""Every action that we know, each declared once beside its effect. Any other has no effect, and passes through."""

from anvil_merge.log.event import AUDIT_NOTE
from anvil_merge.state.action import WrittenBy
from anvil_merge.state.actions import (
    audit_only,
    bundles,
    claims,
    closing,
    features,
    log_bookkeeping,
    plans,
    prds,
    reviews,
    tasks,
)

_MODULES = (bundles, claims, closing, features, audit_only, plans, prds, reviews, log_bookkeeping, tasks)

ACTIONS = {action.name: action for module in _MODULES for action in module.ACTIONS}
EFFECTS = {name: action.effect for name, action in ACTIONS.items() if action.effect}
ROLES = {name: action.role for name, action in ACTIONS.items() if action.role}
# The actions that the fold reads. Lines of any other need not be parsed.
EFFECTIVE = {AUDIT_NOTE, *(name for name, one in ACTIONS.items() if one.effect or one.writer is not WrittenBy.ANYONE)}
