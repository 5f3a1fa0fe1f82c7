"""A kill in the middle of conversations: with a simulated user and a world, and live."""

import threading

import pytest

from tests.support.conversations import TOOLS, add_test, heard, says, start_tests, tool_agent, user_turn
from tests.support.faults import ended, kill
from tests.support.server import eventually
from tests.support.stand_ins import gated
from tests.support.worlds import announce, world_host

TILL = """
class Till:
    def __init__(self, paid):
        self.paid = paid

    def pay(self, what):
        self.paid.append(what)
        return len(self.paid)
"""
RUNS = 6
PAID = {"name": "paid", "kind": "trajectory", "config": {}}


@pytest.mark.parametrize("victim", ["model-1", "all"])
def test_each_run_has_one_whole_transcript_and_no_state_of_an_older_attempt(server, api, serve, tmp_path, victim):
    killed = threading.Event()

    def user(call):
        turn = len(heard(call))
        return user_turn(f"{'new' if killed.is_set() else 'old'} {turn}", done=turn == 3)

    model = serve(lambda call: gated(killed, user)(call) if len(heard(call)) == 2 else user(call))
    agent = tool_agent(serve, lambda call, tools: str(tools("pay", what=call["input"])["result"]))
    api.add_model(model.url, "user")
    items = [{"input": f"Pay {n}.", "expected": ["pay"] * 3, "world_state": {"paid": []}} for n in range(RUNS // 2)]
    with world_host(tmp_path, TILL, "Till") as host:
        api.add_eval(agent.url, items, [PAID], user={"model": "user"}, world=host.world, repeats=2)
        announce(api, host)
        started = api.start(pack_size=RUNS)
        eventually(lambda: model.in_flight == RUNS and len(model.calls) == 3 * RUNS, 120)

        kill(server, victim)
        killed.set()

        runs = api.runs(ended(api, started))

    said = ["new 0", "new 1", "new 2"]
    assert [(run["outcome"], run["state"], run["user_tokens"]) for run in runs] == [
        ("passed", {"paid": said}, 440)
    ] * RUNS
    for run in runs:
        steps = [step.get("content", step.get("result")) for step in run["transcript"]]
        assert steps == ["new 0", 1, "1", "new 1", 2, "2", "new 2", 3, "3"]
        assert [call["arguments"]["what"] for call in run["tool_calls"]] == said


def test_a_live_test_goes_on_in_the_message_where_it_was_killed(server, api, serve):
    reserved, killed = threading.Event(), threading.Event()

    def reserves(call, tools):
        tools("reserve", seat=1)
        if call["input"] == "two":
            reserved.set()
            killed.wait(60)
        return f"Reserved {call['input']}."

    agent = tool_agent(serve, reserves)
    api.add_agent(agent.url, tools=TOOLS)
    add_test(api, says("Reserved three"), type="live", says=["one", "two", "three"])
    started = start_tests(api)
    assert reserved.wait(60)

    kill(server, "engine")
    killed.set()

    [run] = api.runs(ended(api, started))
    assert (run["outcome"], [call["input"] for call in agent.calls]) == ("passed", ["one", "two", "two", "three"])
    assert agent.ran == [("reserve", {"seat": 1})] * 3
    assert [step["role"] for step in run["transcript"]] == ["user", "tool", "assistant"] * 3
