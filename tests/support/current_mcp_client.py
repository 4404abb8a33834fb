"""Claims a task through version 2 of the MCP SDK, which cannot share an environment with anvil."""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters


async def main(mode, tools):
    server = StdioServerParameters(command="anvil-merge", args=["mcp", "--tools", tools], env=dict(os.environ))
    async with Client(server, mode=mode) as client:
        listed = await client.list_tools()
        claim = await client.call_tool("claim_next", {})
        refusal = await client.call_tool("show", {"id": "T999"})
        seen = {
            "version": client.protocol_version,
            "characters": len(listed.model_dump_json(by_alias=True, exclude_none=True)),
            "task": claim.structured_content["task"]["title"],
            "error": refusal.is_error and refusal.structured_content["error"]["code"],
        }
    print(json.dumps(seen))


asyncio.run(main(*sys.argv[1:]))
