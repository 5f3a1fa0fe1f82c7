"""An agent with two capabilities, default config and typed input."""

from dataclasses import dataclass

from shipworthy import Agent, Context

agent = Agent(params={"free_shipping_from": 50})


@dataclass
class Line:
    price: float
    quantity: int


@agent.capability
def quote(lines: list[Line], context: Context) -> dict[str, float]:
    goods = sum(line.price * line.quantity for line in lines)
    shipping = 0 if goods >= context.config.params["free_shipping_from"] else 4.9
    return {"shipping": shipping, "total": goods + shipping}


@agent.capability
async def greet(name: str) -> str:
    return f"Hello, {name}!"
