"""The Python interface. The command line and the MCP server are thin wrappers over it."""

from anvil_merge.api.project import Project
from anvil_merge.errors import Code, Refusal
from anvil_merge.results import Holding, Synced, SyncFailed

__all__ = ["Code", "Holding", "Project", "Refusal", "SyncFailed", "Synced"]
