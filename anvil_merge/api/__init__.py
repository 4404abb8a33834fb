"""The Python interface. The command line and the MCP server are thin wrappers over it."""

from typing import TYPE_CHECKING

from anvil_merge.errors import Refusal

if TYPE_CHECKING:
    from anvil_merge.api.project import Project
    from anvil_merge.sync.results import Holding, Synced, SyncFailed

__all__ = ["Holding", "Project", "Refusal", "SyncFailed", "Synced"]


def __getattr__(name: str) -> object:
    """Import a name when it is first used. `status` imports this package too, and needs none of them."""
    from importlib import import_module

    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = "anvil_merge.api.project" if name == "Project" else "anvil_merge.sync.results"
    return getattr(import_module(home), name)
