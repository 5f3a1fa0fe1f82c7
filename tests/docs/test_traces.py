"""The examples of traces.md, and the agent of frameworks.md that has only a trace."""

import json

import pytest

from tests.support.hosts import with_frameworks
from tests.support.manual import examples
from tests.support.stand_ins import chat_reply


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
    assert run["cost"] == pytest.approx(0.00029)


@examples(agent="frameworks.md#an-agent-as-it-is")
def test_an_agent_with_no_code_of_ours_has_its_tokens_counted(agent, project, serve):
    model = serve(lambda call: chat_reply("Yes.") | {"model": call["model"]})
    project.env |= with_frameworks() | {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "none"}
    project.write(f"{agent.runnable()}\nagent = answer\n", cases=[{"input": "Is it?", "expected": "Yes."}])
    summary = project.run()["summary"]
    assert (summary["items_passed"], summary["input_tokens"], summary["cost"] > 0) == (1, 100, True)
