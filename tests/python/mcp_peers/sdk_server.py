"""A server on the official SDK, which speaks the stateless revision: [PORT sse|json] for HTTP."""

import sys

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("sdk")


@server.tool()
def subtract(minuend: int, by: int) -> dict[str, int]:
    return {"z": minuend - by, "a": 0}


@server.tool()
def about(ctx: Context) -> dict[str, str | None]:
    return {"revision": ctx.protocol_version, "team": (ctx.headers or {}).get("x-team")}


@server.tool()
async def grow(ctx: Context) -> None:
    server.add_tool(lambda: "new", name="grown")
    await ctx.notify_tools_changed()


if sys.argv[1:]:
    server.run("streamable-http", port=int(sys.argv[1]), json_response=sys.argv[2] == "json")
else:
    server.run()
