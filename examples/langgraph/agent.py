"""A LangGraph graph. The lines that end in `# added` are all that Shipworthy needs."""

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

import shipworthy  # added


@tool
def find_order(order_id: str) -> dict:
    """Look up an order."""
    return {"status": "packed"}


tools = [find_order]
tools = shipworthy.wrap_tools(tools, read_only=["find_order"])  # added


def think(state: MessagesState, config: RunnableConfig) -> MessagesState:
    model, system = config["configurable"]["model"], config["configurable"]["system"]
    reply = ChatOpenAI(model=model).bind_tools(tools).invoke([("system", system), *state["messages"]])
    shipworthy.report_usage(model, usage=reply.usage_metadata)  # added
    return {"messages": [reply]}


builder = StateGraph(MessagesState)
builder.add_node(think).add_node("tools", ToolNode(tools, handle_tool_errors=True))
builder.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")
graph = builder.compile()


@shipworthy.capability(models={"main": "gpt-5.4-mini"}, prompts={"system": "Help with orders. Be brief."})  # added
def agent(question: str, context: shipworthy.Context) -> str:  # added
    settings = {"model": context.config.models["main"], "system": context.config.prompts["system"]}  # added
    messages = [*context.messages[:-1], ("user", question)]  # added
    return graph.invoke({"messages": messages}, {"configurable": settings})["messages"][-1].text  # added
