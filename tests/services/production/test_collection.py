"""From production runs to test cases."""

import pytest

from tests.support.api import EXACT
from tests.support.production import decide, deliveries, gateway, invoke, report, run, use_tool
from tests.support.stand_ins import verdicts

APPROVED = [{"key": "pay", "question": "May I?", "item": 5, "decision": "approve", "note": None}]
EDITED = [APPROVED[0] | {"decision": "edit"}]


def inputs(api, what="items"):
    return [each["input"] for each in api.every(f"/datasets/cases/{what}")]


def test_an_edited_run_is_collected_and_replayed_without_touching_production(api, serve):
    refunds = []

    def refund(call):
        context = call["context"]
        decisions = context["holds"] or (context["eval"] or {}).get("recorded_holds")
        if not decisions:
            return {"hold": {"key": "refund", "question": "Refund this?", "item": call["input"]}}
        receipt = use_tool(call, "refund", decisions[0]["item"], lambda given: refunds.append(given) or "r-1")
        gateway(call, "PUT", "/memory/last", {"value": context["run_id"]}).raise_for_status()
        usage = [{"model": "m", "input_tokens": 10, "output_tokens": 2}]
        return {"output": {"refunded": decisions[0]["item"]["amount"], "receipt": receipt["result"]}, "usage": usage}

    def production():
        metrics = api.get("/metrics")
        lists = ("/runs", "/agents/agent/memory", "/webhooks/hook/deliveries")
        counted = [metrics[part] for part in ("total", "by_agent", "by_model")]
        return [*counted, api.every("/holds", status="all"), *map(api.every, lists), len(receiver.calls), len(refunds)]

    receiver = serve(lambda event: {})
    api.post("/webhooks", name="hook", url=receiver.url)
    api.add_model(serve(lambda call: verdicts(fair=True)).url)
    judge = {"model": "judge", "criteria": [{"name": "fair", "rubric": "It is fair."}]}
    api.add_eval(serve(refund).url, [], [EXACT, {"name": "judged", "kind": "ai_judge", "config": judge}])
    api.put("/datasets/cases/collect-rule", agent="agent", when="edited", to="draft")

    done = decide(api, invoke(api, {"amount": 500}), "edit", item={"amount": 50})

    [item] = api.every("/datasets/cases/items")
    assert (item["input"], item["expected"]) == ({"amount": 500}, {"refunded": 50, "receipt": "r-1"})
    assert (item["recorded_holds"], item["metadata"]) == (done["holds"], {"run": done["id"]})
    deliveries(api, "hook", 3)
    api.post("/datasets/cases/items", items=[{"input": {"amount": 1}}])
    before = production()

    experiment = api.run(repeats=2)

    assert [each["outcome"] for each in api.runs(experiment)] == ["passed", "passed", "asked", "asked"]
    assert production() == before
    assert (before[0]["runs"], before[0]["input_tokens"], refunds, len(inputs(api))) == (1, 10, [{"amount": 50}], 2)


def test_add_to_dataset(api, serve):
    api.post("/datasets", name="cases")
    good, failed, in_session = report(api, run(1, holds=EDITED), run(2, error="boom"), run(3, session="s"))
    api.add_agent(serve(lambda call: {"hold": {}}).url, "asks")

    item = api.post("/datasets/cases/runs", run=good, expected="better")

    assert (item["input"], item["expected"], item["recorded_holds"]) == ("q1", "better", EDITED)
    refusals = {invoke(api, 1, "asks")["id"]: "waiting", "run_0": "no prod"}
    for run_id, why in refusals.items():
        assert why in api.refused(422, "POST", "/datasets/cases/runs", {"run": run_id})["detail"]
    api.refused(409, "POST", "/datasets/cases/runs", {"run": good})
    assert api.post("/datasets/cases/runs", run=failed)["expected"] is None
    assert api.post("/datasets/cases/runs", run=in_session, input="q3, in full")["input"] == "q3, in full"
    api.delete(f"/datasets/cases/items/{item['id']}")
    assert api.post("/datasets/cases/runs", run=good)["expected"] == "a1"


@pytest.mark.parametrize(("when", "collected"), [("decided", ["q1", "q2"]), ("edited", ["q2"])])
@pytest.mark.parametrize(("to", "place", "other"), [("draft", "items", "candidates"), ("candidates",) * 2 + ("items",)])
def test_both_filters_and_both_destinations(api, when, collected, to, place, other):
    api.post("/agents", name="agent")
    api.post("/datasets", name="cases")
    api.put("/datasets/cases/collect-rule", agent="agent", when=when, to=to)
    never = [{"session": "s"}, {"error": "boom"}, {"capability": "other"}, {"agent": "other"}]
    report(api, run(0), run(1, holds=APPROVED), run(2, holds=EDITED))
    report(api, *(run(3 + number, holds=EDITED, **fields) for number, fields in enumerate(never)))
    assert (inputs(api, place), inputs(api, other)) == (collected, [])


def test_a_misfit_is_a_candidate_and_no_run_comes_twice(api):
    api.post("/agents", name="agent")
    api.post("/datasets", name="cases", item_schema={"properties": {"expected": {"type": "string"}}})
    rule = api.put("/datasets/cases/collect-rule", agent="agent", to="draft")
    runs = [run(1, holds=APPROVED), run(2, holds=APPROVED, output=2), run(3, holds=APPROVED, output=3)]
    report(api, *runs)

    second, third = api.every("/datasets/cases/candidates")
    assert inputs(api) == ["q1"]
    assert "string" in second["problems"][0]
    api.refused(422, "POST", f"/datasets/cases/candidates/{second['id']}/accept")
    assert api.post(f"/datasets/cases/candidates/{second['id']}/accept", expected="2")["recorded_holds"] == APPROVED
    api.post(f"/datasets/cases/candidates/{third['id']}/reject")
    api.refused(409, "POST", f"/datasets/cases/candidates/{third['id']}/accept", {"expected": "3"})
    api.delete("/datasets/cases/items/1")
    report(api, *runs)
    assert (inputs(api), inputs(api, "candidates")) == (["q2"], [])

    api.as_role("member").refused(403, "PUT", "/datasets/cases/collect-rule", rule)
    assert api.get("/datasets/cases/collect-rule") == rule
    api.delete("/datasets/cases/collect-rule")
    report(api, run(4, holds=APPROVED))
    assert inputs(api) == ["q2"]
