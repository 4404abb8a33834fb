"""The MCP server: each tool is a method of `Project`, with that method's signature and docstring."""

import inspect
from collections.abc import Callable
from typing import Any

from mcp.server.fastmcp import FastMCP
from mcp.types import ToolAnnotations

from anvil_merge.api.project import Project

READS = ("status", "show", "log", "conflicts")
WRITES = (
    *("add_feature", "add_task", "claim", "renew", "release", "submit", "review"),
    *("parse_prd", "revise_prd", "review_prd", "approve_prd", "append"),
)


def server(path: str, actor: str | None) -> FastMCP:
    instructions = "Tasks, claims and evidence of one project. Every tool takes ids (T-4f2a9c) or aliases (T001)."
    app = FastMCP("anvil-merge", instructions, log_level="WARNING")
    for name in (*READS, *WRITES):
        app.add_tool(_tool(name, path, actor), name, annotations=ToolAnnotations(readOnlyHint=name in READS))
    return app


def _tool(name: str, path: str, default_actor: str | None) -> Callable[..., dict[str, Any]]:
    method = getattr(Project, name)

    def tool(**arguments: Any) -> dict[str, Any]:
        actor = arguments.pop("actor") if name in WRITES else None
        result = method(Project(path, actor or default_actor), **arguments)
        return result if isinstance(result, dict) else {"events" if name == "log" else name: result}

    parameters = list(inspect.signature(method).parameters.values())[1:]
    if name in WRITES:
        parameters.append(
            inspect.Parameter("actor", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=str | None)
        )
    tool.__dict__["__signature__"] = inspect.Signature(parameters, return_annotation=dict[str, Any])
    tool.__doc__, tool.__name__ = inspect.getdoc(method), name
    return tool
