"""What to tell someone whose project anvil drives, when a command of ours is not the one that they need."""

from anvil_merge.anvil import workspace as workspaces
from anvil_merge.errors import Refusal


def unshared(start: str) -> str:
    """Say what to run if anvil keeps this project in a workspace of its own. Return "" if it does not."""
    workspace = workspaces.find(start)
    if not workspace.exists:
        return ""
    return (
        f"anvil keeps this project in its own workspace, {workspace.path}. "
        "Run `anvil-merge share`: anvil stays as it is, and its state travels through git."
    )


def refuse_if_unshared(start: str) -> None:
    """Refuse if anvil keeps this project in a workspace of its own.

    A second project in the repository would be one that anvil ignores, or crashes on.
    """
    if advice := unshared(start):
        raise Refusal(advice)
