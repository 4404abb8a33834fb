"""The MCP server, whose tools are the methods of `Project`."""
