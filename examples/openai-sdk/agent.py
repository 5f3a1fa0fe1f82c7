"""A tool loop on the OpenAI SDK. The lines that end in `# added` are all that Shipworthy needs."""

import json

from openai import OpenAI, pydantic_function_tool
from pydantic import BaseModel

import shipworthy  # added

client = OpenAI()


class FindOrder(BaseModel):
    """Look up an order."""

    order_id: str


@shipworthy.tool(read_only=True)  # added
def find_order(order_id: str) -> dict:
    return {"status": "packed"}


@shipworthy.capability(models={"main": "gpt-5.4-mini"}, prompts={"system": "Help with orders. Be brief."})  # added
def agent(question: str, context: shipworthy.Context) -> str:  # added
    model, system = context.config.models["main"], context.config.prompts["system"]  # added
    history = context.messages[:-1]  # added
    messages = [{"role": "system", "content": system}, *history, {"role": "user", "content": question}]
    tools = [pydantic_function_tool(FindOrder, name="find_order")]
    for _ in range(10):
        reply = client.chat.completions.create(model=model, messages=messages, tools=tools)
        context.report_usage(model, usage=reply.usage)  # added
        message = reply.choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            try:
                result = find_order(**json.loads(call.function.arguments))
            except Exception as error:
                result = {"error": str(error)}
            messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})
    raise RuntimeError("The model kept calling tools.")
