"""A support agent with a bug: asked twice, it refunds twice. Its tests catch that without moving any money."""

import re

import shipworthy

ORDERS = {"1042": {"amount": 40, "refunded": False}}


@shipworthy.tool(read_only=True)
def find_order(order_id: str) -> dict:
    """The amount of an order, and whether it was refunded."""
    return ORDERS[order_id]


@shipworthy.tool
def refund(order_id: str, amount: float) -> str:
    """Send the money back."""
    print(f"Really refunding {amount} for order {order_id}")
    ORDERS[order_id]["refunded"] = True
    return "refunded"


@shipworthy.capability(prompts={"done": "I have refunded order {order_id}."})
def agent(message: str, context: shipworthy.Context) -> str:
    said = " ".join(each["content"] for each in context.messages if each["role"] == "user") or message
    numbers = re.findall(r"\d{4,}", said)
    if not numbers:
        return "What is your order number?"
    try:
        order = find_order(numbers[-1])
        # The fix: if order["refunded"]: return "That order was already refunded."
        refund(numbers[-1], order["amount"])
    except (shipworthy.ToolError, KeyError):
        return "Sorry, I cannot do that right now. Nothing was changed."
    return context.config.prompts.done.format(order_id=numbers[-1])
