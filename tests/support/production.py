"""What the tests of production share."""

import httpx

from tests.support.server import eventually


def run(number=1, **fields):
    """A run to report."""
    return {"id": f"r{number}", "agent": "agent", "input": f"q{number}", "output": f"a{number}", **fields}


def report(api, *runs):
    return api.post("/runs", runs=list(runs))["ids"]


def invoke(api, given, agent="agent", wait=60, **fields):
    return api.ok("POST", f"/agents/{agent}/runs", {"input": given, **fields}, params={"wait": wait})


def decide(api, waiting, decision, **fields):
    """The run once it has gone on from its hold."""
    [hold] = api.every("/holds", run=waiting["id"])
    api.post(f"/holds/{hold['id']}/decide", decision=decision, **fields)
    return api.get(f"/runs/{waiting['id']}", wait=60)


def gateway(call, method, path, body=None):
    """A request of the agent that is answering `call`."""
    access = call["context"]["gateway"]
    headers = {"Authorization": f"Bearer {access['token']}"}
    return httpx.request(method, access["url"] + path, json=body, headers=headers, trust_env=False, verify=False)


def use_tool(call, name, arguments, really):
    answer = gateway(call, "POST", "/tools", {"name": name, "arguments": arguments}).json()
    if not answer.get("run"):
        return answer
    result = {"result": really(answer.get("arguments", arguments))}
    gateway(call, "POST", f"/tools/{answer['call']}/result", result).raise_for_status()
    return result


def deliveries(api, webhook, count):
    """A webhook's deliveries, oldest first, once that many have been delivered."""
    path = f"/webhooks/{webhook}/deliveries"
    eventually(lambda: len(api.every(path, status="delivered")) >= count)
    return api.every(path)[::-1]


def asks_first(call):
    holds = call["context"]["holds"]
    usage = [{"model": "m", "input_tokens": 10, "output_tokens": 1, "cost": 0.5}]
    reply = {"output": holds[0]} if holds else {"hold": {"key": "pay", "question": "May I?", "item": call["input"]}}
    return reply | {"usage": usage}
