"""What the tests of monitors share."""

from tests.support.server import eventually

MONITOR = "/agents/agent/monitors/watch"
POLITE = {
    "name": "manners",
    "kind": "assertion",
    "config": {"checks": [{"name": "polite", "op": "contains", "value": "please"}]},
}


def add_monitor(api, evaluators=(POLITE,), name="watch", **settings):
    """A monitor `watch` of an agent `agent`. What is missing of them is made."""
    api.send("POST", "/agents", {"name": "agent"})
    for evaluator in evaluators:
        api.send("POST", "/evaluators", evaluator)
    return api.post("/agents/agent/monitors", name=name, evaluators=[each["name"] for each in evaluators], **settings)


def settled(api, path=MONITOR):
    """The monitor, once nothing waits for it."""
    eventually(lambda: not api.get(path)["waiting"])
    return api.get(path)


def passes(run):
    return {name: score["passed"] for name, score in run["scores"].items()}
