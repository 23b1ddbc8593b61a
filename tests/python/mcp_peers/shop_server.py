"""An MCP server whose tools show how calls overlap."""

import asyncio

from mcp.server.mcpserver import MCPServer

server = MCPServer("shop")
pair = asyncio.Barrier(2)


@server.tool(structured_output=False)
async def meet(name: str) -> str:
    """Returns only when another call is in flight too."""
    await pair.wait()
    return name


@server.tool()
async def hang() -> None:
    await asyncio.Event().wait()


server.run()
