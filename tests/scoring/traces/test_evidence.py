"""Evaluators that read the trace, and what they give without one."""

import asyncio
import json
from dataclasses import replace

import pytest

from scoring.errors import Malformed
from scoring.evaluators import build_evaluator
from scoring.evaluators.base import ModelReply, scores_of
from scoring.evaluators.checks import verdict_on
from scoring.scores import Case
from scoring.traces.spans import Span

FOUND = [{"id": "b", "content": "Wrong."}, {"content": "Returns are free.", "metadata": {"id": "a"}}]
TRACE = [
    Span("1", None, "answer", 0, 9, kind="agent", input="Returns?", output="Free."),
    Span("2", "1", "search", 1, 2, kind="retriever", documents=FOUND),
    Span("3", "1", "look_up", 3, 4, kind="tool", input={"id": 7}, output="found"),
]
CALL = {"name": "look_up", "arguments": {"id": 7}, "result": "found"}
CODE = {"url": "http://127.0.0.1:1"}


class Calls:
    def __init__(self):
        self.sent = []

    async def ask_model(self, model, messages, **options):
        self.sent.append(json.loads(messages[-1]["content"]))
        return ModelReply('{"claims": [{"claim": "Free.", "supported": true}]}')

    async def call_code(self, code, request):
        self.sent.append(request)
        return {"passed": True}


def grade(kind, config, expected=None, **evidence):
    case, calls = Case("Returns?", expected, "Free.", "Free.", **evidence), Calls()
    scores = asyncio.run(scores_of(build_evaluator(kind, config), case, calls))
    return {score.name: score for score in scores}, calls.sent


def test_retrieval_and_faithfulness_take_their_documents_from_the_trace():
    assert grade("retrieval", {"retrieved": "trace.documents"}, ["a"], trace=TRACE)[0]["mrr"].value == 0.5
    [sent] = grade("faithfulness", {"model": "m", "context": "trace.documents", "answer": "output"}, trace=TRACE)[1]
    assert sent["sources"] == FOUND
    assert grade("retrieval", {"retrieved": "trace.documents"}, ["a"], trace=TRACE[:1])[0]["mrr"].broke


@pytest.mark.parametrize(("expected", "passed"), [(["look_up"], True), ([], False)])
def test_trajectory_goes_by_the_trace_where_the_gateway_saw_nothing(expected, passed):
    assert grade("trajectory", {}, expected, trace=TRACE)[0]["trajectory"].passed is passed
    assert grade("trajectory", {}, expected, trace=TRACE, declared_tools=["a"])[0]["trajectory"].passed is passed
    for gateway in ({}, {"tool_calls": [CALL]}):
        assert grade("trajectory", {}, expected, trace=[], **gateway)[0]["trajectory"].broke


RECORDED = CALL | {"source": "live"}
AT_GATEWAY = Span("gateway-1", "1", "look_up", 3, 4, kind="tool", input={"id": 7}, answered_by="live")


def asking(*names):
    calls = [{"id": name, "name": name, "arguments": {"id": 7}} for name in names]
    return Span("m", "1", "chat", 1, 2, kind="model", input=[], chat=True, tool_calls=calls, scope="openai")


@pytest.mark.parametrize(
    ("spans", "declared", "made"),
    [
        ([Span("d", "1", "delete", 1, 2, kind="tool")], [], ["delete", "look_up"]),
        ([Span("d", "1", "delete", 5, 6, kind="tool")], ["delete"], ["look_up", "delete"]),
        ([asking("look_up", "delete")], [], ["look_up", "delete"]),
        ([asking("delete", "look_up")], [], ["delete", "look_up"]),
        # The agent's own code stopped a declared tool; a framework would have recorded the call.
        ([asking("look_up", "delete")], ["delete"], ["look_up"]),
        ([asking("delete"), Span("t", "1", "look_up", 3, 4, kind="tool", scope="openai")], [], ["look_up"]),
    ],
)
def test_a_call_that_went_around_the_gateway_counts_beside_those_that_it_saw(spans, declared, made):
    has = {"trace": [TRACE[0], *spans, AT_GATEWAY], "tool_calls": [RECORDED], "declared_tools": ["look_up", *declared]}
    [sent] = grade("code", CODE | {"reads": ["tool_calls"]}, **has)[1]
    assert ([call["name"] for call in sent["tool_calls"]], RECORDED in sent["tool_calls"]) == (made, True)
    assert grade("trajectory", {}, ["look_up"], **has)[0]["trajectory"].passed is ("delete" not in made)
    test = Case("", None, "", "", transcript=[{"role": "tool", **RECORDED}], **has)
    assert verdict_on({"op": "tool_not_called", "tool": "delete"}, test)[0] is (
        False if "delete" in made else True if declared else None
    )


@pytest.mark.parametrize(
    ("trace", "shows"),
    [
        ([Span("1", None, "POST /chat", 0, 9)], False),
        (TRACE[:2], False),
        ([TRACE[0], asking()], False),
        ([TRACE[0], replace(asking(), output="__REDACTED__")], False),
        ([TRACE[0], replace(asking(), output="Free.")], True),
        ([replace(TRACE[0], attributes={"shipworthy.instrumented": True})], True),
    ],
)
def test_a_trace_that_could_not_have_shown_a_call_does_not_clear_the_run(trace, shows):
    configs = [("trajectory", {}), ("trajectory", {"calls": "trace.tool_calls"})]
    for kind, config in [*configs, *(("code", CODE | {"reads": [part]}) for part in ("tool_calls", "transcript"))]:
        [score] = grade(kind, config, [], trace=trace)[0].values()
        assert (score.passed, score.broke) == ((True, False) if shows else (None, True))


@pytest.mark.parametrize("trace", [None, []])
@pytest.mark.parametrize(
    ("kind", "config", "expected"),
    [
        ("retrieval", {"retrieved": "trace.documents"}, ["a"]),
        ("faithfulness", {"model": "m", "context": "trace.documents", "answer": "output"}, None),
        ("trajectory", {"calls": "trace.tool_calls", "match": "subset"}, []),
        ("classification", {"output": "trace.tool_calls.0.name"}, "look_up"),
        *(("code", CODE | {"reads": [part]}, None) for part in ("tool_calls", "transcript", "trace")),
    ],
)
def test_a_missing_trace_is_missing_evidence(kind, config, expected, trace):
    scores, sent = grade(kind, config, expected, trace=trace)
    assert ({(score.broke, "trace is missing" in score.reason) for score in scores.values()}, sent) == (
        {(True, True)},
        [],
    )
    assert not any(score.broke for score in grade(kind, config, expected, trace=TRACE)[0].values())


def test_code_is_sent_the_steps_that_a_run_has():
    told = [
        {"role": "user", "content": "Returns?"},
        {"role": "tool", **CALL},
        {"role": "assistant", "content": "Free."},
    ]
    [traced], [by_gateway], [bare] = (
        grade("code", CODE, **has)[1] for has in ({"trace": TRACE}, {"tool_calls": [CALL]}, {})
    )
    assert (
        (traced["tool_calls"], traced["transcript"])
        == (by_gateway["tool_calls"], by_gateway["transcript"])
        == ([CALL], told)
    )
    assert [(span["name"], span["kind"]) for span in traced["trace"]] == [(span.name, span.kind) for span in TRACE]
    assert (by_gateway["trace"], bare["tool_calls"], bare["transcript"]) == (None, None, None)
    assert "trace" not in grade("code", CODE | {"reads": ["tool_calls"]}, trace=TRACE)[1][0]


@pytest.mark.parametrize("path", ["trace", "trace.ids"])
def test_a_path_into_the_trace_names_one_of_its_parts(path):
    with pytest.raises(Malformed, match="documents"):
        build_evaluator("retrieval", {"retrieved": path})
