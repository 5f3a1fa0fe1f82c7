import json
import random
from statistics import median

import pytest

from scoring.statistics import Bets, Differences, cohens_kappa, paired_estimate, wilson
from tests.support.data import public_json

TRIALS = 1000


def summed(differences):
    sums = Differences()
    for difference in differences:
        sums.add(difference)
    return sums


def bet_on(differences):
    bets = Bets()
    for difference in differences:
        bets.add(difference)
    return bets


def test_known_intervals():
    assert wilson(1, 10) == pytest.approx((0.722, 1), abs=5e-4)
    assert wilson(0.8, 20) == pytest.approx((0.584, 0.919), abs=5e-4)
    assert paired_estimate(summed([1] * 8 + [-1] + [0] * 41)).interval() == pytest.approx((0.015, 0.254), abs=5e-4)


def test_kappa_is_the_agreement_beyond_chance():
    labels = [(True, True)] * 5 + [(True, False)] + [(False, True)] * 2 + [(False, False)] * 2
    # They agree on 0.7, and would by chance on 0.6 * 0.7 + 0.4 * 0.3 = 0.54.
    assert cohens_kappa(labels) == pytest.approx(0.16 / 0.46)


@pytest.mark.parametrize(("judge", "kappa"), [("GPT-4", 0.5899), ("ChatGPT", 0.3974), ("LLaMA2", 0.4589)])
def test_llmbars_kappa(judge, kappa):
    labels = [(row["label"], row["judges"][judge]["original"]) for row in public_json("llmbar/mt-bench-verdicts.jsonl")]
    assert cohens_kappa(labels) == pytest.approx(kappa, abs=5e-5)


def test_kappa_is_undefined_without_variety():
    assert cohens_kappa([]) is None
    assert cohens_kappa([(True, True)] * 5) is None


def equal_agents(rng, items, repeats):
    for _ in range(items):
        chance = rng.random()
        yield sum((rng.random() < chance) - (rng.random() < chance) for _ in range(repeats)) / repeats


def false_verdicts(items, repeats, stop_early):
    rng, wrong = random.Random(1), 0
    for _ in range(TRIALS):
        differences = equal_agents(rng, items, repeats)
        if stop_early:
            wrong += bet_on(differences).verdict is not None
        else:
            low, high = paired_estimate(summed(differences)).interval()
            wrong += not low <= 0 <= high
    return wrong / TRIALS


@pytest.mark.parametrize("stop_early", [False, True])
@pytest.mark.parametrize(("items", "repeats"), [(20, 1), (50, 3), (300, 1)])
def test_equal_agents_seldom_get_a_verdict(items, repeats, stop_early):
    # 5%, and two standard errors of the simulation itself.
    assert false_verdicts(items, repeats, stop_early) <= 0.064


def test_the_gsm8k_regression_is_called_early():
    differences = [-1] * 360 + [1] * 76 + [0] * 883
    results = [bet_on(random.Random(seed).sample(differences, 1319)) for seed in range(101)]
    assert {bets.verdict for bets in results} == {"worse"}
    assert median(bets.items for bets in results) < 1319 / 10


def test_a_verdict_takes_eight_items_and_then_stays():
    assert bet_on([1] * 7).verdict is None
    bets = bet_on([1] * 5000 + [-1] * 50_000)
    assert (bets.verdict, bets.items) == ("better", 8)


def test_bets_resume_where_they_were():
    differences = [1, -1, 0, -1 / 3] * 400
    bets = Bets()
    for difference in differences:
        bets = Bets.from_json(json.loads(json.dumps(bets.to_json(), allow_nan=False)))
        bets.add(difference)
    assert bets == bet_on(differences)
    assert bets.verdict == "worse"
