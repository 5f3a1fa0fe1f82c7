"""What the tests of rollouts and alerts share."""

from itertools import count

from tests.support.monitors import POLITE, add_monitor
from tests.support.production import report, run

NOWHERE = "http://127.0.0.1:9/never-called"
GOOD, BAD, CRASH = {"output": "Yes, please."}, {"output": "No."}, {"error": "It crashed."}
_numbers = count()


def add_canary(api, url=NOWHERE, evaluators=(POLITE,), **monitor):
    """An agent whose live v1 has the `tone` kind, a candidate v2 whose tone is curt, and a monitor `watch`."""
    api.add_agent(url, config={"params": {"tone": "kind"}})
    api.add_version(url, config={"params": {"tone": "curt"}})
    add_monitor(api, evaluators, **monitor)


def roll_out(api, **options):
    """The path of a new rollout of v2."""
    body = {"version": 2, "share": 0.5, "monitor": "watch", "max_drop": 0.2} | options
    return f"/rollouts/{api.post('/agents/agent/rollouts', **body)['id']}"


def report_many(api, results):
    """Reports a new run for each of `results`, which are its fields."""
    return report(api, *(run(next(_numbers), **fields) for fields in results))


def report_pairs(api, canary, live=None, others=()):
    """Reports a run of v2 for each of `canary`, and beside it one of v1, which by default is good. Then `others`."""
    pairs = zip(canary, live or [GOOD] * len(canary), strict=True)
    paired = [fields | {"version": number} for pair in pairs for number, fields in zip((2, 1), pair, strict=True)]
    return report_many(api, [*paired, *others])[: len(paired) : 2]


def ended(api, rollout):
    found = api.get(rollout, wait=60)
    assert found["status"] != "running", found
    return found
