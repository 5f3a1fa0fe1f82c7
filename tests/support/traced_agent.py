"""An agent that searches, asks a model, calls a tool and answers. It reports no usage, and exports its spans."""

import json
import secrets
import time

from tests.support.spans import asks, chat, of_kind, said, search
from tests.support.traces import export, json_span

CAREFUL, HASTY = "Check the order before you answer.", "Answer at once."
POLICY = "Orders leave the warehouse within two days."
# Of its two calls of gpt-4o-mini.
COST = (300 * 0.15 + 20 * 0.6) / 1e6


def spans_of(question, prompt=CAREFUL, order=7, answer="sent", **more):
    """As OTLP's JSON. `more` goes on each."""
    asked, call = [said("system", prompt), said("user", question)], asks("find_order", {"order": order})
    result = {"type": "tool_call_response", "id": "c1", "response": json.dumps({"status": answer})}
    found = {"retrieval.documents.0.document.id": "shipping.md"}
    steps = [
        ("POST /chat", None, 0, 1500, {"http.route": "/chat", "user.id": "ann"}),
        ("search", 1, 10, 150, search("shipping times", POLICY, "Returns are free for 30 days.") | found),
        ("chat completions", 1, 160, 700, chat(asked, call) | {"gen_ai.request.max_tokens": 200}),
        ("find_order", 1, 710, 900, of_kind("TOOL", {"order": order}, {"status": answer})),
        ("GET /orders", 4, 720, 890, {"url.full": "https://shop.example/orders?api_key=hunter2"}),
        (
            "chat completions",
            1,
            910,
            1480,
            chat([*asked, said("assistant", call), said("tool", result)], answer, tokens=(200, 10)),
        ),
    ]
    began, trace = time.time_ns(), secrets.token_hex(16)
    return [
        json_span(number, parent, attributes, trace, name=name, **more)
        | {"startTimeUnixNano": began + start * 10**6, "endTimeUnixNano": began + end * 10**6}
        for number, (name, parent, start, end, attributes) in enumerate(steps, 1)
    ]


def add_traced_eval(api, serve, question="Where is order 7?", **settings):
    """With the prompt `HASTY`, the agent looks up the wrong order in its second repeat."""

    def answer(call):
        context = call["context"]
        prompt = context["config"]["prompts"]["system"]
        order, output = (8, "lost") if prompt == HASTY and context["eval"]["repeat"] == 2 else (7, "sent")
        [headers] = [each for each, sent in zip(agent.headers, agent.calls, strict=False) if sent == call]
        export(api, *spans_of(call["input"], prompt, order, output, traceState=headers["tracestate"]))
        return {"output": output}

    agent = serve(answer)
    version = {"config": {"prompts": {"system": CAREFUL}}}
    api.add_eval(agent.url, [{"input": question, "expected": "sent"}], version=version, **settings)


def break_item(api):
    """The baseline, and an experiment whose second repeat fails."""
    return api.run(repeats=2, concurrency=1), api.run(repeats=2, concurrency=1, override={"prompts": {"system": HASTY}})
