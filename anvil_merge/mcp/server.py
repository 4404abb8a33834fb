"""The MCP server. `tools.py` lists what it offers, and each call goes to a method of `Project`."""

import asyncio
import json
import os
import signal
import sys
from collections import deque
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, cast

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from anvil_merge import __version__, errors
from anvil_merge.api.project import Project
from anvil_merge.errors import Busy, Refusal
from anvil_merge.git.worktree_folders import Worktree
from anvil_merge.install.hook_repair import mend
from anvil_merge.mcp import paging
from anvil_merge.mcp.schemas import JsonObject, ToolSchema
from anvil_merge.mcp.tools import TOOLS, WORKER_TOOLS, Effect
from anvil_merge.queries import guide
from anvil_merge.storage.output_masking import Mask
from anvil_merge.sync.time_limit import TimeLimit

_SECONDS_FOR_A_CALL = 57.0  # clients give up after 60
_SECONDS_FOR_WAITING = 50.0
_ANSWERS_REMEMBERED = 100


class Calls:
    """Answers the calls for one project, in any worktree of its clone."""

    def __init__(self, path: str, actor: str | None, worker_only: bool = False) -> None:
        self.path, self.actor, self.worker_only = os.path.realpath(path), actor, worker_only
        offered = (tool for tool in TOOLS if tool.name in WORKER_TOOLS or not worker_only)
        self.signatures = {tool.name: ToolSchema(tool) for tool in offered}
        self._answered: deque[tuple[object, Callable[[], None]]] = deque(maxlen=_ANSWERS_REMEMBERED)
        self._pages = paging.Pages()

    def instructions(self) -> str:
        try:
            return Project(self.path).guide(mcp=True)
        except (Refusal, OSError):  # most likely a fresh clone, which `sync` joins. Each call gives the real cause.
            return guide.text(guide.SetUp.SHARED, mcp=True)

    def tools(self) -> list[types.Tool]:
        """Describe the tools. A worker gets no schemas of results, which are most of the text."""
        return [described(signature, not self.worker_only) for signature in self.signatures.values()]

    def answer(
        self, name: str, given: JsonObject, limit: TimeLimit | None = None, call_id: object = None
    ) -> types.CallToolResult:
        project, limit = None, limit or TimeLimit()
        try:
            if name not in self.signatures:
                raise Refusal(f"there is no tool {name}. The tools are {', '.join(self.signatures)}.")
            signature = self.signatures[name]
            arguments = signature.checked(given)
            project = self._project(signature, arguments, limit)
            with project.answering() as never_arrived:
                result = self._call(project, signature, arguments)
                if limit.is_cancelled:  # so nobody will read the result
                    raise Refusal("the call was cancelled.")
            self._answered.append((call_id, never_arrived))
        except (Refusal, OSError) as problem:
            return _failure(problem, project, Mask(self.path))
        if project.notices:
            result["notices"] = [*result.get("notices", []), *project.notices]
        text = _encodable(paging.as_text(result))
        content = types.TextContent(type="text", text=text)
        return types.CallToolResult(content=[content], structuredContent=json.loads(text))

    def cancel(self, call_id: object) -> None:
        """Take back the answer to a call that the client has cancelled since, and so will ignore."""
        for answered in [answered for answered in self._answered if answered[0] == call_id]:
            self._answered.remove(answered)
            answered[1]()

    def _call(self, project: Project, signature: ToolSchema, arguments: JsonObject) -> JsonObject:
        tool, cursor = signature.tool, arguments.pop("cursor", None)
        if tool.name == "log":
            return paging.log_page(project, cursor, **arguments)
        if cursor:
            return self._pages.at(tool.name, cursor)
        returned = getattr(project, tool.name)(**arguments)
        result: JsonObject = {tool.result_key: returned} if tool.result_key else returned
        return self._pages.first(tool.name, result) if signature.reads else result

    def _project(self, signature: ToolSchema, arguments: JsonObject, limit: TimeLimit) -> Project:
        """Open the project anew for each call, as `share` may have moved its log. This uses up two of the arguments."""
        path = self._path_in(arguments.pop("worktree", None))
        if signature.reads:
            return Project(path)
        actor = arguments.pop("actor", None) or self.actor
        if signature.tool.name == "sync":  # a fresh clone of a shared project has no log until then
            Project.join(path)
        project = Project(path, actor, limit=limit)
        # The server's actor counts as the caller too. Otherwise an agent would only have to give another `actor`.
        project.forbid_self_approval("" if actor == self.actor else Project(path, self.actor).actor)
        if about_hooks := mend(project.folder.root):
            project.notices.append(about_hooks)
        return project

    def _path_in(self, worktree: str | None) -> str:
        """Find the server's project in another worktree. Whoever set the server up gave it this clone, and no other."""
        if not worktree:
            return self.path
        home = Worktree.holding(self.path)
        if home is None:
            raise Refusal(f"{self.path} is not in a git repository, so it has no worktrees. Leave `worktree` out.")
        path = os.path.join(self.path, worktree)
        other = Worktree.holding(path) if os.path.isdir(path) else None
        if other is None or other.common_dir != home.common_dir:
            tops = ", ".join(known.top for known in home.all())
            raise Refusal(f"{worktree} is not a worktree of this server's clone. Its worktrees are {tops}.")
        return os.path.join(other.top, os.path.relpath(self.path, home.top))


def described(signature: ToolSchema, with_result: bool = True) -> types.Tool:
    tool = signature.tool
    return types.Tool(
        name=tool.name,
        description=tool.description,
        inputSchema=signature.input_schema,
        outputSchema=signature.output_schema() if with_result else None,
        annotations=types.ToolAnnotations(
            readOnlyHint=tool.effect is Effect.READS,
            destructiveHint=tool.effect is Effect.REPLACES,
            idempotentHint=tool.repeatable,
            openWorldHint=tool.uses_network,
        ),
    )


def _failure(problem: Refusal | OSError, project: Project | None, mask: Mask) -> types.CallToolResult:
    """Return an error with its code, and with the notices so far, as some of those are given only once."""
    text = mask.text("\n".join([errors.describe(problem), *(project.notices if project else [])]))
    error = json.loads(_encodable(paging.as_text(mask.value(errors.as_json(problem)))))
    content = types.TextContent(type="text", text=_encodable(text))
    return types.CallToolResult(content=[content], structuredContent=error, isError=True)


def _encodable(text: str) -> str:
    """Replace what UTF-8 cannot hold.

    Another writer's event may hold half a surrogate pair, on which the transport would die.
    """
    return text.encode(errors="replace").decode()


def serve(path: str, actor: str | None, worker_only: bool) -> None:
    """Serve over stdio until the client goes. A write that has started is finished first."""
    # Nothing can interrupt the thread that waits on stdin, so Ctrl-C would hang. A killed write loses nothing.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # One worker keeps the calls in order, and leaves the loop free to answer pings while a sync waits on the network.
    with ThreadPoolExecutor(max_workers=1) as worker:
        try:
            calls = Calls(path, actor, worker_only)
            anyio.run(_serve, _server(calls, worker), lambda call_id: worker.submit(calls.cancel, call_id))
        except* (BrokenPipeError, anyio.BrokenResourceError, anyio.ClosedResourceError):
            pass  # the client left without reading an answer


def _server(calls: Calls, worker: ThreadPoolExecutor) -> Server:
    """Return a server of the SDK that is installed: version 2, or in an environment that anvil shares, version 1."""

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=calls.tools())

    async def answer(name: str, arguments: JsonObject, call_id: object) -> types.CallToolResult:
        limit = TimeLimit(_SECONDS_FOR_WAITING)
        try:
            with anyio.move_on_after(_SECONDS_FOR_A_CALL):
                return await asyncio.wrap_future(worker.submit(calls.answer, name, arguments, limit, call_id))
            return _failure(
                Busy("this call took too long, and may still end. Check with `status`."), None, Mask(calls.path)
            )
        finally:
            limit.cancel()

    async def on_call_tool(context: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        return await answer(call.name, call.arguments or {}, context.request_id)

    async def call_tool(name: str, arguments: JsonObject) -> types.CallToolResult:
        return await answer(name, arguments, server.request_context.request_id)

    about: dict[str, Any] = {"version": __version__, "instructions": calls.instructions()}
    if not hasattr(Server, "call_tool"):
        about |= {"on_list_tools": list_tools, "on_call_tool": on_call_tool}
        return Server("anvil-merge", **about)
    server = Server("anvil-merge", **about)
    server.list_tools()(list_tools)  # type: ignore[no-untyped-call]
    server.call_tool(validate_input=False)(call_tool)  # its own check would quote the values
    return server


async def _serve(server: Server, cancel: Callable[[object], object]) -> None:
    async def lines() -> AsyncIterator[str]:
        """Yield the client's messages. The SDK drops a cancellation that crosses its answer, so they are seen here."""
        async for line in anyio.wrap_file(os.fdopen(sys.stdin.fileno(), encoding="utf-8", errors="replace")):
            with suppress(ValueError, LookupError, TypeError, RecursionError):  # the SDK answers a bad message
                if "cancelled" in line and (message := json.loads(line))["method"] == "notifications/cancelled":
                    cancel(message["params"]["requestId"])
            yield line

    # Left to itself the transport closes sys.stdout, which the command line then fails to flush.
    stdout = anyio.wrap_file(os.fdopen(sys.stdout.fileno(), "w", encoding="utf-8", closefd=False))
    async with stdio_server(cast(Any, lines()), stdout) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
