"""A canary against the live version, in seeded simulations."""

from collections import Counter
from math import inf
from random import Random
from statistics import median

import pytest

from scoring.canary import RISK_OF_ERRORS, RISK_OF_SCORES, Pairs, Unit, falls_short, verdict, weigh
from scoring.scores import Scale

RATE = Scale()


def traffic(seed, canary_runs, canary, live, share=0.5):
    """`canary` and `live` give a run's result from a source of chance. None stands for a missing one."""
    random, units = Random(seed), []
    while canary_runs:
        on_canary = random.random() < share
        result = (canary if on_canary else live)(random)
        units.append(Unit(on_canary, result, result is None))
        canary_runs -= on_canary
    return units


def passing(rate):
    return lambda random: float(random.random() < rate)


def finding(
    units,
    scale=RATE,
    max_drop=0.05,
):
    return weigh(units, scale, max_drop, RISK_OF_SCORES).finding


def stopped_after(units, risk=RISK_OF_SCORES, every=1):
    """How many canary runs it took to show a loss, looking after every few. Infinite if none was shown."""
    pairs, count = Pairs(), 0
    for on_canary, grade, *_ in units:
        pairs.add(on_canary, grade)
        count += on_canary
        if on_canary and count % every == 0 and pairs.show_loss(risk):
            return count
    return inf


@pytest.mark.parametrize("share", [0.2, 0.5])
def test_75_against_90_percent_is_stopped_after_a_median_of_at_most_120_runs(share):
    counts = [stopped_after(traffic(seed, 200, passing(0.75), passing(0.9), share), every=3) for seed in range(100)]

    assert median(counts) <= 120


def test_an_equal_canary_is_stopped_at_most_5_percent_of_the_time():
    def is_stopped(seed):
        scores = traffic(seed, 600, passing(0.9), passing(0.9))
        no_errors = traffic(seed + 1000, 600, passing(0.95), passing(0.95))
        return min(stopped_after(scores, every=10), stopped_after(no_errors, RISK_OF_ERRORS, every=10)) < inf

    assert sum(map(is_stopped, range(100))) <= 5


def test_nor_is_one_whose_users_differ_and_come_back():
    def is_stopped(seed):
        random = Random(seed)
        users = [(random.random() < 0.5, random.betavariate(2, 1), []) for _ in range(60)]
        for _ in range(10):
            for _, rate, results in random.choices(users, k=100):
                results.append(random.random() < rate)
            if Pairs((side, sum(own) / len(own)) for side, _, own in users if own).show_loss(RISK_OF_SCORES):
                return True
        return False

    assert sum(map(is_stopped, range(100))) <= 5


def test_an_equal_canary_passes_and_one_at_the_limit_seldom_does():
    def passes(rate):
        return sum(
            finding(traffic(seed, 800, passing(rate), passing(0.9)), max_drop=0.1) == "within" for seed in range(15)
        )

    assert (passes(0.9), passes(0.8)) == (15, 0)


def test_missing_results_pass_nothing_on_either_side():
    def hides_failures(random):
        return 1.0 if random.random() < 0.8 else None

    def hides_passes(random):
        return None if random.random() < 0.9 else 0.0

    assert finding(traffic(0, 2000, hides_failures, passing(0.9))) == "undecided"
    assert finding(traffic(0, 2000, passing(0.5), hides_passes)) == "undecided"
    assert finding(traffic(0, 2000, lambda _: None, passing(0.9))) == "undecided"
    assert finding([Unit(False, 1.0)] * 2000) == finding([Unit(True, 1.0)] * 2000) == finding([]) == "undecided"


def test_missing_results_do_not_shelter_a_worse_canary():
    def half_missing(random):
        return None if random.random() < 0.5 else passing(0.6)(random)

    assert finding(traffic(0, 400, half_missing, passing(0.9))) == "worse"


def test_runs_that_may_be_the_canarys_and_are_not_seen_count_as_lost():
    units = traffic(0, 2000, passing(1), passing(1))

    assert [weigh(units, RATE, 0.05, RISK_OF_SCORES, unseen).finding for unseen in (0.02, 0.06)] == [
        "within",
        "undecided",
    ]


@pytest.mark.parametrize(
    ("heavy", "expected"),
    [(Unit(True, 1.0), "within"), (Unit(True, 0.0), "undecided"), (Unit(True, None, 1), "undecided")],
)
def test_a_loss_for_a_few_users_with_many_runs_does_not_pass(heavy, expected):
    assert finding([*traffic(0, 500, passing(1), passing(1)), *[heavy._replace(runs=100)] * 3]) == expected


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_a_canary_that_loses_runs_falls_short_and_a_whole_one_seldom_does(share):
    def short(lost):
        def is_short(random):
            sides = [random.random() < share for _ in range(int(500 / share))]
            return falls_short(Counter((side, share) for side in sides if not side or random.random() >= lost), 0.05)

        return sum(is_short(Random(seed)) for seed in range(40))

    assert short(0) <= 2
    assert short(0.3) == 40


def test_an_outage_of_both_versions_is_not_held_against_the_canary():
    def is_stopped(seed):
        calm, outage = traffic(seed, 50, passing(1), passing(1), 0.1), traffic(seed, 200, passing(0), passing(0), 0.1)
        return finding(calm + outage) == "worse"

    assert not any(map(is_stopped, range(20)))


def test_a_wild_value_does_not_hide_a_loss_in_numbers_without_a_range():
    units = [Unit(False, 1e12), *traffic(0, 300, lambda r: r.gauss(60, 10), lambda r: r.gauss(50, 10))]

    assert finding(units, Scale(None, lower_is_better=True)) == "worse"
    assert finding(units, Scale(None)) == "within"


def test_the_interval_holds_the_true_difference():
    found = [weigh(traffic(seed, 300, passing(0.8), passing(0.9)), RATE, 0.05, RISK_OF_SCORES) for seed in range(60)]

    assert sum(each.interval[0] < -0.1 < each.interval[1] for each in found) >= 57
    assert all(each.at_worst == each.interval[0] < each.difference for each in found)
    assert all(each.interval[1] - each.interval[0] < 0.25 for each in found)


def test_one_worse_figure_decides_and_passing_takes_all():
    assert verdict(["within", "worse", "undecided"], lacks_evidence=True) == "worse"
    assert verdict(["within", "within"], lacks_evidence=False) == "within"
    assert verdict(["within", "undecided"], lacks_evidence=False) == "undecided"
    assert verdict(["within"], lacks_evidence=True) == verdict([], lacks_evidence=False) == "undecided"
