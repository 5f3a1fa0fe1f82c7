"""Each call of a model is counted once."""

from scoring.traces.usage import completed, usage_by_span, usage_of
from tests.support.spans import chat, of_kind, span

TOTAL = of_kind("AGENT") | {"gen_ai.usage.input_tokens": 300, "gen_ai.usage.output_tokens": 20}


def counted(*spans):
    return {key: entry["input_tokens"] for key, entry in usage_by_span(spans).items()}


def test_a_total_on_the_agent_counts_only_if_its_calls_state_nothing():
    agent = span("agent", None, TOTAL, (0, 9))
    calls = [span("a", "agent", chat("?", tokens=(100, 10))), span("b", "agent", chat("?", tokens=(200, 10)), (2, 3))]

    assert counted(agent, *calls) == {"a": 100, "b": 200}
    assert counted(agent, span("a", "agent", chat("?", tokens=None))) == {"agent": 300}


def test_a_call_that_two_instrumentors_record_counts_once_nested_or_side_by_side():
    framework = span("outer", None, chat("?", "Hi.") | {"llm.cost.total": 0.5}, (0, 4), scope="langchain")

    for parent in ("outer", None):
        [entry] = usage_of([framework, span("sdk", parent, chat("?", "Hi."), (1, 3), scope="openai")])
        assert (entry["input_tokens"], entry["cost"]) == (100, 0.5)
    assert counted(framework, span("sdk", None, chat("?", "Hi.", tokens=None), (1, 3), scope="openai")) == {
        "outer": 100
    }


def test_equal_calls_at_the_same_time_each_count():
    outer = [span(f"outer{n}", None, chat("?"), (0, 4), scope="langchain") for n in range(3)]
    inner = [span(f"sdk{n}", None, chat("?"), (1, 3), scope="openai") for n in range(3)]
    later = span("later", None, chat("?"), (5, 6), scope="openai")

    assert (len(counted(*outer)), len(counted(*outer, *inner)), len(counted(*outer, *inner, later))) == (3, 3, 4)


def test_a_call_without_tokens_is_unknown_unless_it_failed():
    failed = span("a", None, chat("?", tokens=None, model="gpt-4o"), error="429")
    silent = span("b", None, chat("?", "Hi.", tokens=None), (2, 3))

    assert usage_of([failed, silent]) == [
        {"model": "gpt-4o", "input_tokens": 0, "output_tokens": 0, "cost": 0, "failed_calls": 1},
        {"model": "gpt-4o-mini", "input_tokens": None, "output_tokens": None},
    ]
    assert usage_of([span("a", None, of_kind("CHAIN"))]) == []


def used(*counts):
    return [{"model": "m", "input_tokens": count, "output_tokens": count and 1} for count in counts]


def test_the_trace_adds_the_calls_that_a_report_left_out_and_none_twice():
    assert completed(used(10), used(10, 10, 30)) == used(10, 10, 30)
    assert completed(used(10), used(10, None)) == used(10, None)
    assert completed(used(30, 10), used(10, 30)) == used(30, 10)
    assert (completed([], used(10)), completed(used(10), [])) == (used(10), used(10))
    summed = [{"model": "m", "input_tokens": 40, "output_tokens": 2}]
    assert (completed(summed, used(10, 30)), completed(summed, used(10, 30, 50))) == (summed, used(10, 30, 50))
    assert completed([{"cost": 0.5}], used(10, 30)) == [{"cost": 0.5}]
