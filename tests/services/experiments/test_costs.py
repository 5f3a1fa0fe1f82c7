"""The estimate, `max_cost` and `stop_early`."""

import asyncio
import random

import pytest
from aiohttp import web

from scoring.aggregate import result_code
from scoring.comparison import ITEMS
from scoring.comparison import compare as compare_rollups
from scoring.statistics import Bets
from tests.support.api import EXACT
from tests.support.comparisons import by_model, compare, derive, judge, run, set_up
from tests.support.server import eventually
from tests.support.stand_ins import echo, verdicts

MODELS = by_model(base=lambda _: True, bad=lambda _: False, slip=lambda n: n >= 6)
SHAPES = [{"pack_size": 1}, {"pack_size": 7, "repeats": 3}, {"pack_size": None, "repeats": 10, "concurrency": 1}]


def priced_judge(api, serve, behave=lambda _: verdicts(tone=True)):
    """A call costs ten cents."""
    model = serve(behave)
    api.add_model(model.url, input_price=1000, output_price=0)
    return model


def test_the_estimate_follows_the_last_experiment(api, serve):
    priced_judge(api, serve)
    api.add_model(None, name="dear", input_price=1000, output_price=10_000)
    set_up(api, serve, MODELS, items=10, evaluators=[EXACT, judge()])
    assert api.post("/evals/answers/estimate")["cost"] is None
    last = run(api)

    again = api.post("/evals/answers/estimate", repeats=3)

    assert (again["runs"], again["based_on"], again["cost"]) == (30, last["id"], pytest.approx(30 * 0.11))
    assert api.post("/evals/answers/estimate", override={"models": {"main": "dear"}})["agent_cost"] == pytest.approx(2)
    assert api.post("/evals/answers/estimate", override={"models": {"main": "unpriced"}})["cost"] is None


@pytest.mark.parametrize("shape", SHAPES)
def test_max_cost_starts_nothing_once_it_is_reached(api, serve, shape):
    agent = set_up(api, serve, MODELS, items=60)
    options = {"concurrency": 2} | shape

    stopped = run(api, max_cost=0.095, **options)

    assert (stopped["status"], stopped["partial"], stopped["stop_reason"]) == ("completed", True, "max_cost")
    assert 10 <= len(agent.calls) < 10 + options["concurrency"]
    assert stopped["spent"]["cost"] == pytest.approx(len(agent.calls) / 100)
    assert stopped["summary"]["outcomes"]["passed"] == len(agent.calls)
    assert stopped["summary"]["finished"] == stopped["summary"]["runs"]
    api.refused(404, "GET", f"/experiments/{run(api, 'bad', repeats=1)['id']}/compare")


def test_max_cost_counts_the_judge_and_a_retry_pays_only_for_the_rest(api, serve):
    model = priced_judge(api, serve)
    agent = set_up(api, serve, MODELS, evaluators=[EXACT, judge()])

    stopped = run(api, max_cost=0.5, concurrency=2)

    assert (stopped["stop_reason"], stopped["partial"]) == ("max_cost", True)
    assert 0.5 <= stopped["spent"]["cost"] <= 0.5 + 2 * 0.11
    assert len(agent.calls) <= len(model.calls) + 4 * 2
    whole = derive(api, stopped, "retry")
    assert (whole["partial"], whole["summary"]["items_passed"], len(agent.calls), len(model.calls)) == (
        False,
        40,
        40,
        40,
    )
    assert stopped["spent"]["cost"] + whole["spent"]["cost"] == pytest.approx(40 * 0.11)


def test_an_unknown_cost_stops_an_experiment_with_a_limit(api, serve):
    agent = set_up(api, serve, echo)

    stopped = run(api, max_cost=100, concurrency=2)

    assert (stopped["stop_reason"], stopped["spent"]["cost"], len(agent.calls) <= 2) == ("cost_unknown", None, True)
    assert "cost is unknown" in stopped["message"]


def test_a_limit_that_is_never_reached_changes_nothing(api, serve):
    set_up(api, serve, MODELS, items=300)

    experiment = run(api, max_cost=100, pack_size=70, repeats=2)

    assert (experiment["partial"], experiment["summary"]["items_passed"]) == (False, 300)


def test_dispatch_waits_for_a_slow_judge(api, serve):
    async def stuck(_):
        await asyncio.sleep(60)

    model = priced_judge(api, serve, stuck)
    agent = set_up(api, serve, MODELS, evaluators=[judge()])
    started = api.start(max_cost=100, concurrency=2, pack_size=1000)

    eventually(lambda: len(model.calls) == 2 and len(agent.calls) >= 8)
    api.get(f"/experiments/{started}", wait=0.5)

    assert len(agent.calls) == 4 * 2
    cancelled = api.post(f"/experiments/{started}/cancel")
    model.behave = lambda _: verdicts(tone=True)
    assert (derive(api, cancelled, "retry")["summary"]["items_passed"], len(agent.calls)) == (40, 40)


@pytest.mark.parametrize("shape", SHAPES)
def test_stop_early_ends_once_the_verdict_is_settled(api, serve, shape):
    agent = set_up(api, serve, MODELS, items=60)
    api.refused(422, "POST", "/evals/answers/experiments", {"stop_early": True})
    baseline, options = run(api), {"concurrency": 2, "repeats": 1} | shape
    agent.calls.clear()

    stopped = run(api, "bad", stop_early=True, **options)

    result, bets = compare(api, stopped), Bets()
    while not bets.verdict:
        bets.add(-1)
    assert (stopped["stop_reason"], result["verdict"], result["scores"]["output"]["verdict"]) == (
        "settled",
        "worse",
        "worse",
    )
    assert 0 <= len(agent.calls) - bets.items * options["repeats"] <= 4 * options["concurrency"]
    assert result["pairs"] + result["left_out"]["platform"] == 60
    assert compare(api, baseline, stopped)["test"] == "sequential"
    assert (result["test"], result["partial"], stopped["spent"]["agent_calls"]) == (
        "sequential",
        True,
        len(agent.calls),
    )


def test_stop_early_with_a_judge_and_its_rescore_stays_partial(api, serve):
    model = priced_judge(api, serve)
    set_up(api, serve, MODELS, evaluators=[judge()])
    baseline = run(api)
    model.behave = lambda _: verdicts(tone=False)

    stopped = run(api, stop_early=True, concurrency=2)

    assert (compare(api, stopped)["verdict"], len(model.calls) <= 40 + 8 + 8) == ("worse", True)
    api.post("/evaluators", **EXACT)
    api.patch("/evals/answers", evaluators=["tone", "right"])
    rescored, _ = derive(api, stopped, "rescore"), derive(api, baseline, "rescore")
    result = compare(api, rescored)
    assert (rescored["partial"], result["verdict"], result["test"]) == (True, "worse", "sequential")


def test_with_stop_early_the_interval_gives_no_verdict(api, serve):
    set_up(api, serve, MODELS)
    run(api)

    watched, plain = run(api, "slip", stop_early=True), run(api, "slip")

    assert (watched["partial"], compare(api, watched)["verdict"]) == (False, "undecided")
    assert compare(api, plain)["verdict"] == "worse"


@pytest.mark.parametrize(("items", "repeats"), [(20, 1), (50, 3), (300, 1)])
def test_equal_agents_rarely_get_a_verdict(items, repeats):
    chance, trials = random.Random(items), 4000
    passed, failed = result_code("passed", None, {}), result_code("failed", None, {})
    rollups = [f"[{','.join([failed] * (repeats - n) + [passed] * n)}]" for n in range(repeats + 1)]
    by_interval = by_betting = 0
    for _ in range(trials):
        bets, counts = Bets(), {}
        for _ in range(items):
            ease = chance.random()
            new, base = (sum(chance.random() < ease for _ in range(repeats)) for _ in range(2))
            bets.add((new - base) / repeats)
            counts[new, base] = counts.get((new, base), 0) + 1
        groups = [(rollups[new], rollups[base], count) for (new, base), count in counts.items()]
        by_interval += compare_rollups(groups, repeats, repeats).figures[ITEMS].verdict != "undecided"
        by_betting += bets.verdict is not None

    print("false verdicts:", by_interval / trials, "and stopping early:", by_betting / trials)
    # 5%, and two standard errors of this many trials.
    assert max(by_interval, by_betting) / trials <= 0.057


def test_what_a_failed_call_spent_counts(api, serve):
    set_up(api, serve, lambda _: web.json_response({"error": "boom", "usage": [{"cost": 0.25}]}, status=500), items=3)

    experiment = run(api, max_cost=10)

    assert (experiment["partial"], experiment["spent"]) == (False, {"agent_calls": 3, "cost": 0.75})
