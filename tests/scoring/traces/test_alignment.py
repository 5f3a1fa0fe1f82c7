"""Two traces side by side, and their first difference."""

from uuid import uuid4

from hypothesis import given
from hypothesis import strategies as st

from scoring.traces.alignment import align, in_sequence
from scoring.traces.spans import Span
from tests.support.spans import asks, chat, of_kind, said, search, span


def trace(prompt="Be brief.", found="Ships daily.", order=7, answer="Sent.", extra=(), model="gpt-4o-mini"):
    """As a graph makes it, with ids that are new each time."""
    asked, call = [said("system", prompt), said("user", "Where?")], asks("find", {"order": order}) | {"id": uuid4().hex}
    state = {"messages": [{"type": "ai", "data": {"content": answer, "id": uuid4().hex}}], "thread": str(uuid4())}
    return [
        span("root", None, of_kind("CHAIN", "Where?", state), (0, 9), name="graph"),
        span("s", "root", search("where", found), (1, 2), name="search"),
        span("m", "root", chat(asked, call, model=model), (2, 3), name=f"chat {model}"),
        *extra,
        span("t", "root", of_kind("TOOL", {"order": order}, "sent"), (5, 6), name="find"),
    ]


def differences(before, after):
    pairs = align(before, after)
    return [(pairs[row].name, each.aspect) for row, each in in_sequence(pairs)]


def test_ids_and_times_are_no_difference():
    slower = [Span(**vars(each) | {"start": each.start * 3, "end": each.end * 3}) for each in trace()]

    assert differences(trace(), slower) == []


def test_the_cause_comes_before_the_answer_of_the_step_around_it():
    changed = trace(found="Closed on Sundays.", order=8, answer="Lost.")

    assert differences(trace(), changed) == [
        ("search", "documents"),
        ("chat gpt-4o-mini", "tool_calls"),
        ("find", "input"),
        ("graph", "output"),
    ]


def test_another_model_or_prompt_is_the_same_step_given_something_else():
    [_, _, call, _] = align(trace(), trace("Be kind.", model="gpt-4o"))

    assert [(each.aspect, each.before, each.after) for each in call.differences] == [
        ("model", "gpt-4o-mini", "gpt-4o"),
        ("instructions", "Be brief.", "Be kind."),
    ]


def test_a_step_that_only_one_took_leaves_the_rest_in_line():
    longer = trace(extra=[span("r", "root", of_kind("TOOL", {}, "done"), (3, 4), name="refund")])

    assert differences(trace(), longer) == [("refund", "added")]
    assert differences(longer, trace()) == [("refund", "removed")]


def test_steps_that_ran_side_by_side_may_start_in_any_order():
    def tools(*orders):
        return [span(f"t{n}", None, of_kind("TOOL", {"order": o}), (n, 9), name="find") for n, o in enumerate(orders)]

    assert differences(tools(1, 2, 3), tools(3, 1, 2)) == []


def test_of_a_chat_only_the_first_message_that_differs_is_shown():
    def call(*texts):
        return [span("m", None, chat([said("user", text) for text in texts]))]

    [[changed], [longer]] = (align(call("a", "b"), other)[0].differences for other in (call("a", "c"), call(*"abc")))

    assert (changed.before, changed.after) == ("b", "c")
    assert (longer.before, longer.after) == (None, {"role": "user", "content": "c"})


_TRACES = st.lists(st.tuples(st.integers(0, 6), st.integers(0, 4), st.sampled_from("abc")), max_size=7).map(
    lambda drawn: [Span(str(n), str(parent), name, at, at + 1) for n, (parent, at, name) in enumerate(drawn)]
)


@given(_TRACES, _TRACES)
def test_every_step_of_both_is_there_once(before, after):
    pairs = align(before, after)

    assert sorted(pair.before.id for pair in pairs if pair.before) == [each.id for each in before]
    assert sorted(pair.after.id for pair in pairs if pair.after) == [each.id for each in after]
    assert len(list(in_sequence(pairs))) == sum(len(pair.differences) for pair in pairs)
    assert differences(before, before[::-1]) == []
