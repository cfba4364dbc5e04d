"""An ordinary MCP server that knows nothing of Secondkey.

    secondkey-client mcp --requested-by dana@example.com -- python examples/mcp_gateway/shop_server.py

Given a port, it serves HTTP there in place of stdio. Refunds are appended to refunds.txt.
"""

import sys
from pathlib import Path

from mcp.server import MCPServer

shop = MCPServer("shop")


@shop.tool()
def get_order(order: str) -> str:
    """Read an order."""
    return f"{order} is delivered."


@shop.tool()
def refund(order: str, amount: int) -> str:
    """Refund an order."""
    with Path("refunds.txt").open("a") as ledger:
        print(order, amount, file=ledger)
    return f"Refunded {amount} on {order}."


if __name__ == "__main__":
    if sys.argv[1:]:
        shop.run("streamable-http", port=int(sys.argv[1]))
    else:
        shop.run()
