"""The Python interface. The command line and the MCP server are thin wrappers over it."""

from anvil_merge.api.project import Project
from anvil_merge.errors import Refusal

__all__ = ["Project", "Refusal"]
