"""A Pydantic AI agent. The lines that end in `# added` are all that Shipworthy needs."""

from pydantic_ai import Agent, ModelRequest, ModelResponse, ModelRetry, TextPart
from pydantic_ai.models.openai import OpenAIChatModel

import shipworthy  # added

support = Agent()


@shipworthy.tool("find_order", read_only=True)  # added
def look_up(order_id: str) -> dict:
    return {"status": "packed"}


@support.tool_plain
def find_order(order_id: str) -> dict:
    """Look up an order."""
    try:
        return look_up(order_id)
    except Exception as error:
        raise ModelRetry(str(error)) from error


def as_message(message: dict) -> ModelRequest | ModelResponse:  # added
    if message["role"] == "user":  # added
        return ModelRequest.user_text_prompt(message["content"])  # added
    return ModelResponse([TextPart(message["content"])])  # added


@shipworthy.capability(models={"main": "gpt-5.4-mini"}, prompts={"system": "Help with orders. Be brief."})  # added
async def agent(question: str, context: shipworthy.Context) -> str:  # added
    model, system = context.config.models["main"], context.config.prompts["system"]  # added
    history = [as_message(message) for message in context.messages[:-1]]  # added
    result = await support.run(question, model=OpenAIChatModel(model), instructions=system, message_history=history)
    context.report_usage(model, usage=result.usage)  # added
    return result.output
