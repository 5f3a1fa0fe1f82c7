"""A shop's support agent, which refunds twice until its prompt says otherwise, and the traffic that it has had."""

import json
import random
from datetime import UTC, datetime, timedelta

from tests.support.conversations import exchange, tool_agent
from tests.support.production import report, run
from tests.support.server import eventually
from tests.support.stand_ins import chat_reply

MARKUP = '"><img src=x id=injected></textarea><b id=injected>{{ 7 * 7 }}'
LONG_ID = 9007199254740993123
FIXED_PROMPT = "You help the shop's customers. Refund an order only once."
ONE_REFUND = {"op": "tool_count", "tool": "refund", "count": 1}
SCRIPT = [
    {"name": "find_order", "when": {"order_id": 1042}, "result": {"status": "delivered", "total": 59}},
    {"name": "refund", "result": "Refunded"},
]
USAGE = [{"model": "main", "input_tokens": 800, "output_tokens": 60}]


def refunds(call, tools):
    if "error" in tools("find_order", order_id=1042):
        return {"output": "Sorry, I cannot reach your order right now.", "usage": USAGE}
    for _ in range(1 if "only once" in call["context"]["config"]["prompts"]["system"] else 2):
        if hold := tools("refund", order_id=1042, amount=59).get("hold"):
            return {"hold": hold}
    return {"output": "I have refunded $59 to your card. It should arrive within three days.", "usage": USAGE}


def add_shop(api, serve, builder_reply=None):
    agent = tool_agent(serve, refunds)
    api.add_model(serve(lambda _: chat_reply(json.dumps(builder_reply))).url, "main", input_price=3, output_price=15)
    tools = [{"name": "find_order", "read_only": True}, {"name": "refund", "requires_approval": True}]
    api.add_agent(agent.url, config={"prompts": {"system": "You help the shop's customers."}}, tools=tools)
    return agent


def add_conversation(api, said="My lamp arrived broken. Can I have my money back?", order=1042):
    messages = exchange(said, "find_order", json.dumps({"order_id": order}), '{"status": "delivered"}', "I found it.")
    return api.post("/agents/agent/conversations", messages=messages)["id"]


def add_traffic(api, count=600):
    """A day of runs, of which every twentieth failed."""
    chance, now = random.Random(1), datetime.now(UTC)

    def one(number):
        return run(
            number,
            agent="billing" if number % 3 == 0 else "agent",
            input={"question": f"Where is my order {1000 + number}?"},
            output={"reply": "It left our warehouse yesterday and arrives tomorrow.", "escalate": False},
            error="The order service timed out." if number % 20 == 0 else None,
            started_at=(now - timedelta(hours=chance.triangular(0, 23, 6))).isoformat(),
            duration=chance.lognormvariate(0.3, 0.5),
            usage=[{"model": "main", "input_tokens": 900, "output_tokens": 120, "cost": 0.005}],
        )

    return report(api, *map(one, range(count)))


def add_trace(api, name="find_order"):
    """The id of the run that it becomes."""
    start = int(datetime.now(UTC).timestamp() * 1e9)

    def span(number, label, operation, begin, end):
        attributes = {"gen_ai.operation.name": operation, "gen_ai.agent.name": "agent", "gen_ai.tool.name": name}
        return {
            "traceId": "ab" * 16,
            "spanId": f"{number:016x}",
            "parentSpanId": f"{1:016x}" if number > 1 else "",
            "name": label,
            "startTimeUnixNano": str(start + begin * 10**8),
            "endTimeUnixNano": str(start + end * 10**8),
            "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
        }

    spans = [span(1, "support", "invoke_agent", 0, 20), span(2, "chat", "chat", 1, 9)]
    spans.append(span(3, name, "execute_tool", 9, 14))
    api.ok("POST", f"{api.url}/v1/traces", {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})
    return eventually(lambda: api.every("/runs", source="trace"))[0]["id"]


def controls(tab, path):
    """What a page offers that would change something."""
    page = tab.go(path)
    found = page.locator("main :is(button[data-api], [data-opens])").all_text_contents()
    return {label.strip() for label in found}
