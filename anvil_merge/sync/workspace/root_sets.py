"""Letting go of the repositories that a lost `anvil roots claim` had reserved.

anvil keeps the reservation in `~/.anvil/root-sets`, and frees it only if its log has the claim, or if the reservation
says that no claim was written. A claim that loses leaves the log, so the reservation must say so too. The user still
frees it, as only they know that nothing is running there any more.
"""

import json
import os
import shlex

from anvil_merge import system
from anvil_merge.errors import Refusal
from anvil_merge.state.fields import loose, nested
from anvil_merge.sync.workspace.shared_log_view import SharedLogView

_SCHEMA = "anvil.root-set-registry/v1"


def lost_reservations(shared: SharedLogView) -> set[str]:
    """Return the reservation id of each root-set claim that is set aside."""
    lost = shared.events(aside.id for aside in shared.state.set_aside.all() if aside.action == "claim.created")
    return {loose(nested(event.payload, "root_set"), "reservation_id") for event in lost} - {""}


def unbind(lost: set[str], wait: float) -> list[str]:
    """Mark those of some reservations that this user still has as never claimed, and say how to free each."""
    path = os.path.join(os.path.expanduser("~"), ".anvil", "root-sets", "registry.json")
    if not lost or not os.path.exists(path):
        return []
    with system.locked(system.make_file(path.removesuffix("json") + "lock", system.PRIVATE), wait):
        try:
            registry = json.loads(system.contents(path))
            reservations = registry["reservations"].values() if registry["schema"] == _SCHEMA else ()
            held = [one for one in reservations if one["reservation_id"] in lost and one["state"] != "released"]
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Refusal(f"anvil's {path} cannot be read, so a lost claim may still reserve its roots.") from None
        for reservation in held:
            reservation |= {"state": "pending", "claim_id": None, "state_append_attempted": False}
        if held:
            system.replace(path, json.dumps(registry, sort_keys=True, separators=(",", ":")).encode())
    return [_how_to_free(one["request_id"], one["digest"], one["actor"]) for one in held]


def _how_to_free(request: str, digest: str, actor: str) -> str:
    options = shlex.join(["--request-id", request, "--request-digest", digest, "--actor", actor])
    return (
        f"the root-set request {request} lost its claim, and still reserves its repositories. "
        f"Stop work there, and run `anvil roots reconcile {options} --cancel-if-no-claim`."
    )
