"""A stdio server on the official SDK."""

import os

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("shop")


@server.tool(structured_output=False)
def stock(sku: str) -> str:
    """Units on hand."""
    return f'{{"sku": "{sku}", "units": 7}}'


@server.tool(structured_output=False)
def pid() -> str:
    return str(os.getpid())


@server.tool()
def broken() -> str:
    raise ValueError("out of order")


@server.tool()
async def grow(context: Context) -> None:
    server.add_tool(lambda: "new", name="grown", structured_output=False)
    await context.notify_tools_changed()
    await context.session.send_tool_list_changed()


server.run()
