"""Stand-in agents that use the gateway, and short cuts for conversation tests."""

import asyncio
import json

from tests.support.api import Api
from tests.support.server import eventually
from tests.support.stand_ins import chat_reply

TOOLS = [{"name": "reserve"}, {"name": "pay", "requires_approval": True}]


def gateway(call):
    """The gateway of one call, as an `Api`."""
    access = call["context"]["gateway"]
    return Api(access["url"].removesuffix("/api/v1/gateway"), access["token"])


class Tools:
    """Calls tools as the contract says, and notes in `ran` those that it was told to run."""

    def __init__(self, call, ran):
        self.gateway, self._ran = gateway(call), ran

    def __call__(self, name, /, **arguments):
        answer = self.gateway.post("/gateway/tools", name=name, arguments=arguments)
        if not answer.get("run"):
            return answer
        self._ran.append((name, answer.get("arguments", arguments)))
        self.gateway.post(f"/gateway/tools/{answer['call']}/result", result=f"real {name}")
        return {"result": f"real {name}"}


def tool_agent(serve, behave):
    """A stand-in that answers with `behave(call, tools)`: a reply's text, or the whole reply."""
    ran = []

    def answer(call):
        tools = Tools(call, ran)
        with tools.gateway.http:
            reply = behave(call, tools)
        return {"output": reply} if isinstance(reply, str) else reply

    agent = serve(lambda call: asyncio.to_thread(answer, call))
    agent.ran = ran
    return agent


def add_test(api, *checks, name="a test", type="simulated", agent="agent", **test):  # noqa: A002
    said = {} if type == "conversation" or "user" in test else {"says": ["Hello"]}
    return api.post(f"/agents/{agent}/tests", name=name, type=type, checks=list(checks), **(said | test))["id"]


def start_tests(api, agent="agent", **options):
    return api.post(f"/agents/{agent}/test-runs", **options)["id"]


def run_tests(api, **options):
    return api.wait(start_tests(api, **options))


def says(text):
    return {"op": "reply_contains", "value": text}


def tool_call(name, arguments, call_id="call"):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def exchange(said, name, arguments, result, reply="Done."):
    """Chat messages of one turn with one tool call."""
    return [
        {"role": "user", "content": said},
        {"role": "assistant", "content": None, "tool_calls": [tool_call(name, arguments)]},
        {"role": "tool", "tool_call_id": "call", "content": result},
        {"role": "assistant", "content": reply},
    ]


def turns_of(messages):
    """For each message of the person's, the messages that follow it."""
    turns = []
    for message in messages:
        if message["role"] == "user":
            turns.append([])
        elif turns:
            turns[-1].append(message)
    return turns


def user_turn(message, done=False):
    """The reply of a model that plays the user."""
    return chat_reply(json.dumps({"message": message, "done": done}))


def brief_of(call):
    """The part that such a model was given."""
    return json.loads(call["messages"][0]["content"].splitlines()[1])


def heard(call):
    """The agent's replies, as such a model was given them."""
    return [json.loads(message["content"])["agent"] for message in call["messages"][3::2]]


def customer(call):
    """A stand-in for that model: it says its goal, answers a question with what it knows, and else leaves."""
    brief, replies = brief_of(call), heard(call)
    if not replies:
        return user_turn("I want a refund.")
    return user_turn(f"It is {brief['knows']['order']}.") if replies[-1].endswith("?") else user_turn("Bye.", True)


def pending_hold(api):
    return eventually(lambda: api.every("/holds"), 120)[0]


def replace_a_failing_version(api, url, test_name):
    """Version 2 is live, and the test of that name fails on version 1."""
    api.add_agent(url, image="one")
    add_test(api, says("Goodbye"), name=test_name)
    run_tests(api)
    api.add_version(url, image="two")
    api.post("/agents/agent/versions/2/promote")


def add_parrot(api, serve, reply):
    """An agent that answers with its prompt, and a model for Builder that answers with `reply`."""
    agent = serve(lambda call: {"output": call["context"]["config"]["prompts"]["system"]})
    api.add_agent(agent.url, config={"prompts": {"system": "Go away."}}, tools=[{"name": "refund"}])
    model = serve(lambda _: chat_reply(json.dumps(reply)))
    api.add_model(model.url)
    return model


def ask(api, what):
    return api.get(f"/agents/agent/proposals/{api.post(f'/agents/agent/builder/{what}')['id']}", wait=600)


def reserves_and_pays(call, tools):
    tools("reserve", seat=1)
    paid = tools("pay", amount=50, api_key="sk-live-2")
    return {"hold": paid["hold"]} if "hold" in paid else json.dumps(paid)
