from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


@tool
def find_order(order_id: str) -> str:
    """Look up an order."""
    return f"{order_id} is in Lisbon"


model = ChatOpenAI(model="gpt-4o").bind_tools([find_order])


def think(state: MessagesState) -> MessagesState:
    return {"messages": [model.invoke([("system", "Be brief."), *state["messages"]])]}


builder = StateGraph(MessagesState).add_node(think).add_node("tools", ToolNode([find_order]))
builder.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")
graph = builder.compile()


def agent(question: str) -> str:
    return graph.invoke({"messages": [("user", question)]})["messages"][-1].text
