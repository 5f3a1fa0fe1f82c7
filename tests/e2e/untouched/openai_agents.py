from agents import Agent, Runner, function_tool, set_trace_processors

set_trace_processors([])  # By default it also sends its traces to OpenAI.


@function_tool
def find_order(order_id: str) -> str:
    """Look up an order."""
    return f"{order_id} is in Lisbon"


support = Agent(name="support", model="gpt-4o", instructions="Be brief.", tools=[find_order])


async def agent(question: str) -> str:
    return (await Runner.run(support, question)).final_output
