"""From a bad release to a test that fails it, with every process killed midway."""

import threading
from collections import Counter

from tests.support.faults import ended, kill, until_served
from tests.support.monitors import settled
from tests.support.production import deliveries, invoke
from tests.support.rollouts import add_canary, roll_out
from tests.support.server import eventually
from tests.support.stand_ins import gated


def answer(call):
    return {"output": "No." if call["context"]["config"]["params"]["tone"] == "curt" else "Yes, please."}


def test_a_worse_candidate_is_taken_out_and_its_bad_runs_fail_it(server, api, serve):
    judge = serve(lambda call: {"passed": "please" in call["output"]})
    add_canary(api, serve(answer).url, [{"name": "polite", "kind": "code", "config": {"url": judge.url}}])
    api.post("/webhooks", name="hook", url=serve(dict).url, events=["alert.opened"])
    rollout = roll_out(api, promote=True)
    users = {1: [], 2: []}
    for user in range(100):
        users[api.get("/agents/agent/live", user=user)["version"]].append(str(user))
    pairs = list(zip(*users.values(), strict=False))

    def ask(some):
        return [invoke(api, f"Question {user}", user=user) for pair in some for user in pair]

    ask(pairs[:4])
    eventually(lambda: api.get(rollout)["canary_traffic"]["scored"] == 4)
    gate = threading.Event()
    judge.behave = gated(gate, judge.behave)
    ask(pairs[4:16])
    eventually(lambda: judge.in_flight)
    assert api.get(rollout)["status"] == "running"

    kill(server, "all")
    gate.set()

    found = until_served(lambda: api.send("GET", f"{rollout}?wait=600"))
    assert found["status"] == "rolled_back", found
    assert [run["version"] for run in ask(pairs[:1])] == [1, 1]
    assert settled(api)["counts"]["scored"] == 34
    runs = {run["id"]: run for run in api.every("/runs")}
    scored = Counter(run for (run,) in server.sql("SELECT run_id FROM scores WHERE run_id = ANY(%s)", list(runs)))
    assert scored == dict.fromkeys(runs, 1)
    assert [each["payload"]["data"]["runs"] for each in deliveries(api, "hook", 1)] == [found["runs"]]
    assert {(runs[each]["version"], runs[each]["output"]) for each in found["runs"]} == {(2, "No.")}

    api.post("/datasets", name="cases")
    for run in found["runs"]:
        api.post("/datasets/cases/runs", run=run, expected=None)
    api.post(
        "/evals", name="answers", agent="agent", dataset="cases", evaluators=["polite"], require={"items_passed": 1}
    )
    gates = [ended(api, api.start(version=version))["gate"]["result"] for version in (1, 2)]
    assert gates == ["passed", "failed"]
