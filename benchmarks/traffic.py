"""Fills the pages of production and of conversation tests, and says which they are."""

import json
from datetime import UTC, datetime, timedelta
from typing import Any

from benchmarks.stand_in import StandIn
from tests.support.api import Api

AGENT = "agents/support"
TESTS, TEST_RUNS, CONVERSATIONS, TURNS = 200, 16, 60, 15


def fill(api: Api, agent: StandIn, runs: int) -> list[str]:
    api.add_agent(agent.agent_url(), "support")
    return [*_production(api, runs), *_conversations(api), *_tests(api)]


def _production(api: Api, count: int) -> list[str]:
    now = datetime.now(UTC)

    def reported(number: int) -> dict[str, Any]:
        return {
            "id": str(number),
            "agent": "support",
            "input": f"question {number}",
            "output": "An answer.",
            "started_at": (now - timedelta(days=90 * number / count)).isoformat(),
            "duration": 0.2 + number % 50 / 10,
            "usage": [{"model": f"model {number % 3}", "input_tokens": 900, "output_tokens": 100, "cost": 0.001}],
        }

    for start in range(0, count, 1000):
        ids = api.post("/runs", runs=[reported(number) for number in range(start, min(start + 1000, count))])["ids"]
    return ["dashboard?days=90", "runs?status=failed", "runs?agent=support&source=trace", f"runs/{ids[0]}"]


def _conversations(api: Api) -> list[str]:
    call = {"id": "call", "function": {"name": "find_order", "arguments": '{"order_id": 7}'}}
    turn = [
        {"role": "user", "content": "Where is my order?"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call", "content": json.dumps({"lines": ["a lamp"] * 100})},
        {"role": "assistant", "content": "It is on its way."},
    ]
    saved = [api.post(f"/{AGENT}/conversations", messages=turn * TURNS)["id"] for _ in range(CONVERSATIONS)]
    return [f"conversations/support/{saved[0]}"]


def _tests(api: Api) -> list[str]:
    checks = [{"op": "reply_contains", "value": "answer"}, {"op": "reply_omits", "value": "7"}, {"op": "no_divergence"}]
    tests = [
        {"name": f"test {number}", "type": "simulated", "says": [f"question {number}"], "checks": checks}
        for number in range(TESTS)
    ]
    api.put(f"/{AGENT}/tests", origin="benchmark", tests=tests)
    api.patch(f"/{AGENT}", require_passing_tests=True)
    for repeats in [1] * (TEST_RUNS - 2) + [5, 5]:
        latest = api.wait(api.post(f"/{AGENT}/test-runs", repeats=repeats, pack_size=1000)["id"])["id"]
    tabs = ("tests", "tests?test=8", "test-runs", f"test-runs/{latest}", f"test-runs/{latest}?test=8&repeat=2")
    return [f"{AGENT}/{tab}" for tab in tabs]
