"""A tiny agent with two tools. Replace the body of `agent` with your own loop, and keep the tools wrapped."""

import re

import shipworthy

ORDERS = {"1041": "delivered", "1042": "on its way"}


@shipworthy.tool(read_only=True)
def find_order(order_id: str) -> str:
    return ORDERS.get(order_id, "unknown")


@shipworthy.tool()
def refund(order_id: str) -> str:
    """Under test this never runs: the item's script answers, or the call is refused."""
    return "refunded"


def agent(message: str) -> dict[str, str]:
    if not (numbers := re.findall(r"\d+", message)):
        return {"reply": "Which order is it?"}
    status = find_order(order_id=numbers[0])
    if "refund" in message.lower() and status == "delivered":
        try:
            status = refund(order_id=numbers[0])
        except shipworthy.ToolError:  # A real loop would tell its model. A crash would leave the run unscored.
            status = "not refunded"
    return {"reply": f"Order {numbers[0]} is {status}."}
