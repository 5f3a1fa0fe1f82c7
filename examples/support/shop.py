"""A shop for the tests. Each run gets one of its own, made from the test's `state`."""

from shipworthy import ToolError


class Shop:
    def __init__(self, orders: dict) -> None:
        self.orders = orders
        self.refunds = []

    def find_order(self, order_id: str) -> dict:
        if order_id not in self.orders:
            raise ToolError(f"There is no order {order_id}.")
        return self.orders[order_id]

    def refund(self, order_id: str, amount: float) -> str:
        self.find_order(order_id)["refunded"] = True
        self.refunds.append({"order_id": order_id, "amount": amount})
        return "refunded"
