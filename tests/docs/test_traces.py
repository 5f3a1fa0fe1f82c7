"""The examples of traces.md."""

import json

import pytest

from tests.support.manual import examples


@examples(
    agent="traces.md#your-own-functions",
    retrieval="traces.md#scoring-by-the-trace",
    function="traces.md#scoring-by-the-trace:2",
)
def test_evaluators_read_a_hosted_agents_steps(agent, retrieval, function, project):
    project.write(agent.runnable(), cases=[{"input": "Can I send it back?", "expected": ["returns"]}])
    (project.folder / "checks.py").write_text(function.runnable())
    evaluators = [
        {"name": "found", "kind": "retrieval", "config": retrieval.json},
        {"name": "once", "kind": "code", "python": "checks.py:searches_once"},
    ]
    evals = [{"name": "answers", "dataset": "cases.jsonl", "evaluators": evaluators}]
    file = {"agent": {"name": "a", "python": "agent.py:agent"}, "evals": evals}
    (project.folder / "shipworthy.yaml").write_text(json.dumps(file))
    summary = project.run()["summary"]
    assert (summary["scores"]["mrr"]["mean"], summary["items_passed"]) == (1, 1)


@examples(reply="traces.md#spans-in-the-reply")
def test_spans_in_the_reply(reply, api, serve):
    api.add_eval(serve(lambda _: reply.json).url, [{"input": "Where is it?"}], [])
    [run] = api.runs(api.run())
    assert [span["name"] for span in api.every(f"/runs/{run['id']}/spans")] == ["answer", "chat"]
    assert run["cost"] == pytest.approx(0.00026)
