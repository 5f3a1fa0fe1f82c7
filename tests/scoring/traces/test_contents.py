"""A run's input, output, documents, tool calls and transcript, from its trace."""

import pytest

from scoring.traces.contents import documents_of, input_of, output_of, tool_calls_of, transcript_of
from scoring.traces.spans import as_tree
from tests.support.spans import asks, chat, of_kind, said, search, span

ASKED = [said("system", "Be brief."), said("user", "Where is order 7?")]
FIND = asks("find", {"order": 7})
ANSWERED = [
    *ASKED,
    said("assistant", FIND),
    said("tool", {"type": "tool_call_response", "id": "c1", "response": "sent"}),
]
LOOP = [span("first", None, chat(ASKED, "Looking.", FIND)), span("second", None, chat(ANSWERED, "It is sent."), (4, 5))]
FOUND = {"name": "find", "arguments": {"order": 7}, "result": "sent"}


@pytest.mark.parametrize("tools", [[], [span("find", None, of_kind("TOOL", "7", "sent"), (2, 3))]])
def test_a_tool_call_is_there_once_with_a_span_of_its_own_or_without(tools):
    assert tool_calls_of(LOOP + tools) == [FOUND]
    assert transcript_of(LOOP + tools) == [
        {"role": "user", "content": "Where is order 7?"},
        {"role": "assistant", "content": "Looking."},
        {"role": "tool", **FOUND},
        {"role": "assistant", "content": "It is sent."},
    ]


def test_a_tool_that_two_instrumentors_record_was_called_once():
    outer = span("a", None, of_kind("TOOL", {"order": 7}, "sent"), (1, 4), name="find", scope="langchain")
    inner = span("b", "a", of_kind("TOOL", {"order": 7}, "sent"), (2, 3), name="find", scope="shipworthy")

    assert tool_calls_of([outer, inner]) == [FOUND]


def test_a_search_or_a_guardrail_is_neither_the_question_nor_the_answer():
    spans = [
        span("search", "root", search("order 7 status", "Orders ship daily.")),
        span("rewrite", "search", chat("Rewrite this.", "order 7 status")),
        span("model", "root", chat(ASKED, "It is sent."), (2, 3)),
        span("check", "root", of_kind("GUARDRAIL", "It is sent.", "ok"), (4, 5)),
    ]

    assert (input_of(spans), output_of(spans)) == ("Where is order 7?", "It is sent.")
    assert input_of(spans[:1]) == "order 7 status"


def test_a_graphs_state_gives_its_question_and_its_last_message():
    messages = [{"type": role, "data": {"content": text}} for role, text in (("human", "Why?"), ("ai", "Because."))]

    def graph(**state):
        return [span("graph", None, of_kind("CHAIN", {"messages": [["user", "Why?"]]}, state))]

    assert (input_of(graph()), output_of(graph(messages=messages))) == ("Why?", "Because.")
    assert output_of(graph(messages=messages, structured_response={"n": 1})) == {"n": 1}
    assert output_of(graph(messages=[{"subject": "Hi"}])) == {"messages": [{"subject": "Hi"}]}


def test_documents_come_once_each_and_as_a_reranker_left_them():
    searches = [span("a", None, search("q", "one", "two")), span("b", None, search("q", "two", "three"), (2, 3))]
    ranked = {f"reranker.input_documents.{n}.document.content": text for n, text in enumerate(("one", "two", "three"))}
    kept = {f"reranker.output_documents.{n}.document.content": text for n, text in enumerate(("three", "one"))}
    reranker = span("c", None, of_kind("RERANKER") | ranked | kept, (4, 5))

    assert [each["content"] for each in documents_of(searches)] == ["one", "two", "three"]
    assert [each["content"] for each in documents_of([*searches, reranker])] == ["three", "one"]
    assert (documents_of([span("a", None, search("q"))]), documents_of(LOOP)) == ([], None)


def test_the_tree_has_orphans_and_loops_too():
    spans = [span("a", "gone", at=(0, 9)), span("b", None, at=(1, 9)), span("c", "a", at=(2, 3))]
    spans += [span("x", "y", at=(5, 6)), span("y", "x", at=(6, 7))]

    assert [(each.id, depth) for each, depth in as_tree(spans)] == [("a", 0), ("c", 1), ("b", 0), ("x", 0), ("y", 1)]
