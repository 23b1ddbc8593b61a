"""An MCP server whose tool has an effect that can be counted."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("shop")
charges = []


@server.tool(name="card.charge", structured_output=False)
def charge(amount: int) -> str:
    """Charge the customer's card."""
    charges.append(amount)
    return f"charge number {len(charges)}"


@server.tool()
def erase() -> str:
    """Erase everything."""
    return "erased"


server.run()
