"""Reported runs, their sessions and their metrics."""

import json
import math
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.production import report, run


def test_a_run_is_kept_exactly_and_stored_once(api):
    odd = {"text": "nul \x00 and half \ud800", "big": 10**30}
    call = {"name": "log_in", "arguments": {"user": "ann", "password": "hunter22"}, "result": "ok"}
    first = run(1, input=odd, tool_calls=[call], metadata={"team": "a"}, duration=1.5)

    sent = api.post("/runs", runs=[first, run(2, error="boom"), first])
    again = api.post("/runs", runs=[run(1, output="changed"), run(1, agent="other")])

    assert (sent["stored"], again["stored"], again["ids"][0]) == (2, 1, sent["ids"][0])
    stored = api.get(f"/runs/{sent['ids'][0]}")
    assert (stored["input"], stored["output"], stored["key"], stored["cost"]) == (odd, "a1", "r1", None)
    assert stored["tool_calls"][0]["arguments"]["user"] == "ann"
    assert "hunter22" not in json.dumps(stored)
    assert [each["key"] for each in api.every("/runs", agent="agent", limit=1)] == ["r2", "r1"]
    assert [each["error"]["message"] for each in api.every("/runs", status="failed")] == ["boom"]


def test_batches_that_race_count_each_run_once(api):
    batch = [run(number, agent=f"new-{number % 3}", session=f"s{number % 5}") for number in range(50)]
    with ThreadPoolExecutor(4) as pool:
        stored = list(pool.map(lambda order: api.post("/runs", runs=batch[::order])["stored"], [1, -1, 1, -1]))
    assert sum(stored) == api.get("/metrics")["total"]["runs"] == 50


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"duration": -1}, "duration"),
        ({"started_at": "2027-01-01T10:00:00"}, "started_at"),
        ({"started_at": "9999-12-31T23:59:59Z", "duration": 5}, "started_at"),
        ({"session": "a\x00b"}, "session"),
        ({"id": "\ud800"}, "id"),
        ({"usage": [{"input_tokens": "3"}]}, "usage.0.input_tokens"),
    ],
)
def test_a_bad_run_is_named_and_its_batch_is_not_stored(api, change, field):
    problem = api.refused(422, "POST", "/runs", {"runs": [run(1), run(2) | change]})
    assert [error["field"] for error in problem["errors"]] == [f"runs.1.{field}"]
    assert api.every("/runs") == []


def test_runs_stay_in_their_environment(api, server):
    [run_id] = report(api, run())
    other = server.new_environment()
    other.refused(404, "GET", f"/runs/{run_id}")
    assert (other.every("/runs"), other.get("/metrics")["total"]["runs"]) == ([], 0)
    assert report(other, run()) != [run_id]


def test_metrics_by_agent_model_and_time(api):
    api.post("/models", name="small", model="openai/small", input_price=1.0, output_price=2.0)
    small = {"model": "small", "input_tokens": 1000, "output_tokens": 500}
    unknown = {"model": "home-made", "input_tokens": 7, "output_tokens": 3}
    report(
        api,
        run(1, started_at="2026-03-01T10:10:00Z", duration=1, usage=[small, small]),
        run(2, started_at="2026-03-01T14:59:00+02:00", duration=3, usage=[small, unknown], error="boom"),
        run(3, started_at="2026-03-01T12:00:00Z", agent="other"),
        run(4, started_at="2026-03-05T12:00:00Z", duration=9),
    )

    day = api.get("/metrics", since="2026-03-01T10:05:00Z", until="2026-03-01T13:00:00Z")

    assert day["total"] == {
        "runs": 3,
        "errors": 1,
        "latency": {"mean": 2, "p50": 1, "p95": 3, "p99": 3},
        "input_tokens": 3007,
        "output_tokens": 1503,
        "cost": 0.006,
        "unpriced": 2,
    }
    assert [(each["name"], each["runs"], each["cost"]) for each in day["by_agent"]] == [
        ("agent", 2, 0.006),
        ("other", 1, None),
    ]
    assert [(each["name"], each["runs"], each["input_tokens"], each["cost"]) for each in day["by_model"]] == [
        ("small", 2, 3000, 0.006),
        ("home-made", 1, 7, None),
    ]
    assert [point["runs"] for point in day["series"]] == [1, 0, 2]
    week = api.get("/metrics", since="2026-03-01", until="2026-03-08", agent="agent")
    assert (week["interval"], [point["runs"] for point in week["series"]]) == ("day", [2, 0, 0, 0, 1, 0, 0])
    assert "since" in api.refused(422, "GET", "/metrics?since=2020-01-01&interval=hour")["detail"]


def test_a_period_begins_at_its_very_minute(api):
    times = ("01T09:00", "01T10:29", "01T10:31", "01T11:00", "02T00:00")
    report(api, *(run(number, started_at=f"2026-03-{time}:00Z") for number, time in enumerate(times)))
    for interval, series in (("day", [2, 1]), ("hour", [1, 1, 1])):
        found = api.get("/metrics", since="2026-03-01T10:30:00Z", until="2026-03-03", interval=interval)
        assert [point["runs"] for point in found["series"] if point["runs"]] == series
        assert (found["total"]["runs"], found["since"][11:16]) == (3, "10:30")


def test_percentiles_are_within_five_percent(api):
    seeded = random.Random(5)
    durations = sorted(seeded.lognormvariate(0, 2) for _ in range(1000))
    report(api, *(run(n, duration=took, started_at="2026-03-01T10:00:00Z") for n, took in enumerate(durations)))
    latency = api.get("/metrics", since="2026-03-01", until="2026-03-02")["total"]["latency"]
    for percent in (50, 95, 99):
        assert math.isclose(latency[f"p{percent}"], durations[percent * 10 - 1], rel_tol=0.05)


def test_a_session_is_a_conversation_in_the_order_it_was_said(api):
    lookup = {"name": "find", "arguments": {"order": 7, "api_key": "sk-12345"}, "result": {"state": "sent"}}
    report(api, run(2, session="s", started_at="2026-03-01T10:01:00Z", tool_calls=[lookup]))
    report(api, run(1, session="s", started_at="2026-03-01T10:00:00Z", input={"question": "Hi"}), run(3))

    [listed] = api.every("/agents/agent/conversations")
    messages = api.get(f"/agents/agent/conversations/{listed['id']}")["messages"]

    assert (listed["session_id"], listed["tool_calls"]) == ("s", "kept")
    assert [message["content"] for message in messages] == ["Hi", "a1", "q2", None, '{"state": "sent"}', "a2"]
    assert "sk-12345" not in json.dumps(messages)
