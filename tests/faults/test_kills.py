"""Each part is killed at a seeded random moment. FAULT_ROUNDS=20 makes the long version."""

import itertools
import json
import os
import random
import signal
import threading
import time

import httpx
import pytest

from services.documents.writing import AT_ONCE
from tests.support import documents, numbers
from tests.support.api import numbered
from tests.support.faults import assert_whole, ended, kill, repeated_calls, until_served
from tests.support.judges import JUDGE, material
from tests.support.server import eventually
from tests.support.stand_ins import after, chat_reply, echo, gated, verdicts

SEEDS = range(int(os.environ.get("FAULT_ROUNDS", "1")))
ITEMS, REPEATS, CONCURRENCY = 60, 2, 6
RUNS = ITEMS * REPEATS


def start_and_let_run(api, agent, chance):
    started = api.start(concurrency=CONCURRENCY, pack_size=chance.choice([4, 9, 25]), repeats=REPEATS)
    calls = chance.randrange(RUNS * 3 // 4)
    eventually(lambda: len(agent.calls) >= calls)
    time.sleep(chance.random() / 10)
    return started


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("victim", ["engine", "api", "temporal", "postgres", "all"])
def test_an_experiment_ends_whole_after_a_kill(server, api, serve, victim, seed):
    agent = serve(after(0.1))
    api.add_eval(agent.url, numbered(ITEMS))
    started = start_and_let_run(api, agent, random.Random(f"{victim} {seed}"))

    kill(server, victim)

    experiment = ended(api, started)
    assert_whole(api, experiment, ITEMS, REPEATS)
    assert (experiment["status"], experiment["summary"]["items_passed"]) == ("completed", ITEMS)
    assert repeated_calls(agent) <= CONCURRENCY
    assert agent.most_in_flight <= CONCURRENCY


def test_themes_go_on_after_their_worker_is_killed_in_a_call(server, api, serve):
    def one_theme(call):
        theme = {
            "name": "Wrong",
            "description": "So.",
            "failures": [each["number"] for each in material(call)["failures"]],
        }
        return chat_reply(json.dumps({"themes": [theme]}))

    gate = threading.Event()
    model = serve(gated(gate, one_theme))
    api.add_model(model.url)
    api.add_eval(serve(lambda _: {"output": "wrong"}).url, numbered(30))
    themes = f"/experiments/{api.run(pack_size=1000)['id']}/themes"
    api.post(themes)
    eventually(lambda: model.calls, 120)

    kill(server, "model-1")
    gate.set()

    found = api.get(themes, wait=600)
    assert (found["status"], [each["runs"] for each in found["themes"]], len(model.calls)) == ("completed", [30], 3)


def test_a_generation_repeats_only_its_calls_in_flight_after_a_kill(server, api, serve):
    gate, order = threading.Event(), itertools.count()
    waiting = gated(gate, documents.writer)
    model = documents.add_writer(api, serve, lambda call: documents.writer(call) if next(order) < 4 else waiting(call))
    for number in range(14):
        documents.add_document(api, f"{number}.txt", documents.facts(number, 1))
    generation = f"/generations/{api.post(documents.GENERATIONS, count=14, unanswerable=0)['id']}"
    eventually(lambda: len(model.calls) == 4 + AT_ONCE, 120)

    kill(server, "model-1")
    gate.set()

    ended = api.get(generation, wait=600)
    assert (ended["status"], ended["finished"], ended["dropped"]) == ("completed", 14, [])
    assert sorted(case["document"] for case in api.every(f"{generation}/cases")) == sorted(
        f"{n}.txt" for n in range(14)
    )
    assert len(model.calls) == 14 + AT_ONCE
    history = b"".join(event.SerializeToString() for event in server.history(f"generation-{ended['id']}").events)
    assert b"write_cases" in history and b"euros" not in history


def test_a_race_goes_on_after_everything_is_killed(server, api, serve):
    models = {"base": lambda n: 0.5, "better": lambda n: 0.6, "bad": lambda n: 0}
    agent = numbers.add_eval(api, serve, 400, [numbers.output_as_score(serve)], models)
    sweep = api.post("/evals/answers/sweeps", grid={"params.model": list(models)}, concurrency=CONCURRENCY)["id"]
    eventually(lambda: len(agent.calls) >= 60)

    kill(server, "all")

    until_served(lambda: api.send("GET", f"/sweeps/{sweep}"))
    found = api.get(f"/sweeps/{sweep}", wait=600)
    assert [(each["name"], each["best"]) for each in found["variants"]] == [
        ("model=better", True),
        ("model=base", False),
        ("model=bad", False),
    ]
    assert found["agent_calls"] <= len(agent.calls) <= found["agent_calls"] + CONCURRENCY < 300


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("victim", ["engine", "api", "temporal", "postgres", "all"])
def test_a_cancel_that_meets_a_kill_still_ends_it_whole(server, api, serve, victim, seed):
    chance, agent = random.Random(f"cancel {victim} {seed}"), serve(after(0.1))
    api.add_eval(agent.url, numbered(ITEMS * 20))
    started = start_and_let_run(api, agent, chance)
    killer = threading.Timer(chance.random() / 30, kill, [server, victim])

    killer.start()
    until_served(lambda: api.send("POST", f"/experiments/{started}/cancel"))
    killer.join()

    experiment = ended(api, started)
    assert_whole(api, experiment, ITEMS * 20, REPEATS)
    assert experiment["status"] == "cancelled"


@pytest.mark.parametrize("seed", SEEDS)
def test_a_killed_model_worker_repeats_only_judge_calls_in_flight(server, api, serve, seed):
    agent, model = serve(echo), serve(after(0.1, lambda _: verdicts(kind=True, brief=True)))
    api.add_model(model.url)
    api.add_eval(agent.url, numbered(ITEMS), [JUDGE])
    started, calls = api.start(concurrency=CONCURRENCY, pack_size=25), random.Random(seed).randrange(1, ITEMS // 2)
    eventually(lambda: len(model.calls) >= calls)

    server.kill("model-1")

    assert ended(api, started)["summary"]["items_passed"] == ITEMS
    assert len(agent.calls) == ITEMS
    assert len(model.calls) <= ITEMS + CONCURRENCY


def test_sigterm_drains_so_that_no_call_is_repeated(server, api, serve):
    agent = serve(after(1))
    api.add_eval(agent.url, numbered(ITEMS))
    started = api.start(concurrency=CONCURRENCY, pack_size=25)
    eventually(lambda: len(agent.calls) > 10)

    server.stop()
    assert len(agent.calls) < ITEMS
    agent.behave = echo
    server.start(httpx.URL(server.url).port)

    assert ended(api, started)["summary"]["items_passed"] == ITEMS
    assert repeated_calls(agent) == 0


def test_a_start_that_temporal_never_heard_of_is_made_up_for(server, api, serve):
    api.add_eval(serve(echo).url, numbered(2))
    frozen = server.kill("temporal", signal.SIGSTOP)

    started = api.start()
    os.kill(frozen, signal.SIGKILL)

    assert ended(api, started)["summary"]["items_passed"] == 2


def test_without_a_worker_an_experiment_says_so_and_can_be_cancelled(server, api, serve):
    api.add_eval(serve(echo).url, numbered(2))
    frozen = server.kill("engine", signal.SIGSTOP)
    try:
        started = api.start()
        eventually(lambda: "Waiting for a worker" in (api.get(f"/experiments/{started}")["message"] or ""))
        assert httpx.get(f"{server.url}/healthz").status_code == 503
        assert api.post(f"/experiments/{started}/cancel")["summary"]["outcomes"]["error"] == 2
    finally:
        os.kill(frozen, signal.SIGCONT)
