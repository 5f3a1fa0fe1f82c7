from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel

support = Agent(OpenAIChatModel("gpt-4o"), instructions="Be brief.")


@support.tool_plain
def find_order(order_id: str) -> str:
    """Look up an order."""
    return f"{order_id} is in Lisbon"


async def agent(question: str) -> str:
    return (await support.run(question)).output
