"""Means: their intervals, their comparison, and the gate's one rule for them."""

import random
from dataclasses import replace
from math import inf, isnan

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scoring import figures
from scoring.aggregate import result_code
from scoring.comparison import Figure
from scoring.gate import Evidence, Requirement, decide
from scoring.means import mean_contrast, mean_totals, possible_mean
from scoring.measures import Measures, RunRow, gather
from scoring.regression import Pair
from scoring.scores import OwnMetric, Scale
from tests.support.data import public_json
from tests.support.numbers import code_of, measures, same_items
from tests.support.scoring import item_result

LOWER = Scale((0, 10), lower_is_better=True)


def compared(now, before, scale=None):
    return mean_contrast("m", measures(now, scale), measures(before, scale), same_items(len(now))).tested()


def gate(now, before, scale=None, **require):
    """`before` may be shorter than `now`, whose other items are then new."""
    new, base = measures(now, scale), measures(before, scale) if before else Measures(1, b"")
    links = [(at, at if at < len(before) else None) for at in range(len(now))]
    pairs = [
        Pair.of(item_result(code_of(now[at])), "" if place is None else item_result(code_of(before[at])), 1)
        for at, place in links
    ]
    numbers = {"values": figures.possible_values(new), "outlooks": figures.outlooks(new, base, links, False)}
    numbers["runs_with_values"] = figures.runs_with_values(new)
    evidence = Evidence(pairs, 1, goal=Figure("means", "m"), baseline_repeats=1 if before else None, **numbers)
    return decide(Requirement(**require), evidence).result


def test_an_item_counts_once_with_the_mean_of_its_repeats():
    found = mean_totals(measures([1, 1, 1, 0, "broke", "cancelled"], repeats=3), "m")
    assert (found.mean, [(each.low, each.runs) for each in found.histogram]) == (0.5, [(0, 1), (1, 3)])


@given(st.lists(st.floats(0, 10), min_size=1, max_size=9), st.floats(0, 10), st.booleans())
def test_an_error_never_improves_a_mean(values, replaced, lower_is_better):
    scale = Scale((0, 10), lower_is_better)
    answered, crashed = (mean_totals(measures([*values, last], scale), "m").mean for last in (replaced, "crash"))
    assert (crashed - answered) * (1 if lower_is_better else -1) >= -1e-12


def test_crashing_on_the_hard_items_is_worse_and_not_better():
    before = [100.0, 300.0] * 20
    found = compared(["crash", 300.0] * 20, before)
    assert (found.rate, found.baseline_rate) == (200, 200)
    assert compared([100.0, "crash"] * 20, before).verdict == "worse"
    assert compared(["crash"] * 40, before).verdict == "worse"


def test_a_fall_is_better_where_lower_is():
    found = compared([2.0] * 30, [6.0] * 30, LOWER)
    assert (found.verdict, found.difference, found.fixed, found.broken) == ("better", -4, 30, 0)
    assert found.interval[0] < -4 < found.interval[1] < 0


def test_one_wild_value_does_not_hide_that_every_item_fell():
    assert compared([-51.0] * 39 + [-100_000.0], [-3.0] * 40).verdict == "worse"
    assert compared([2.0] * 39 + [100_000.0], [3.0] * 40).verdict == "undecided"


def test_a_number_that_had_a_direction_in_the_baseline_keeps_it():
    now = measures([0.1] * 30, Scale(lower_is_better=None))
    assert mean_contrast("m", now, measures([0.9] * 30), same_items(30)).tested().verdict == "worse"


def test_a_drop_in_the_goals_units_excuses_no_pass_rate():
    goal, same = Figure("means", "m"), measures([50.0] * 400, Scale((0, 100)))
    broken = Pair.of(
        item_result(result_code("failed", None, {"safe": False})),
        item_result(result_code("passed", None, {"safe": True})),
        400,
    )
    numbers = {
        "values": figures.possible_values(same),
        "outlooks": figures.outlooks(same, same, same_items(400), False),
    }
    evidence = Evidence([broken], 1, goal=goal, baseline_repeats=1, **numbers)
    assert decide(Requirement(no_regression={"max_drop": 8}), evidence).result == "failed"


def test_a_limit_needs_a_number_from_each_run_that_got_the_score():
    bare = Pair.of(item_result(result_code("failed", None, {"m": False})), "", 39)
    pairs = [bare, Pair.of(item_result(code_of(0.85)), "", 1)]
    evidence = Evidence(pairs, 1, values={"m": (0.85, 0.85)}, runs_with_values={"m": 1})
    assert decide(Requirement(at_least={"m": 0.8}), evidence).result == "inconclusive"


@pytest.mark.parametrize(
    ("values", "goal", "expected"),
    [([0.5] * 30, "m", "passed"), ([0.5] * 30, "misspelt", "failed"), (["crash"] * 29 + [0.5], "m", "inconclusive")],
)
def test_a_first_run_needs_results_and_a_goal_that_exists(values, goal, expected):
    pairs = [Pair.of(item_result(code_of(value)), "", 1) for value in values]
    known = figures.possible_values(measures(values))
    evidence = Evidence(pairs, 1, values=known, goal=Figure("means", goal), needs_baseline=False)
    assert decide(Requirement(no_regression=True), evidence).result == expected


def test_a_metric_alone_can_pass():
    unscored, rmse = item_result(result_code("no_scores", None, {})), Figure("metrics", "rmse")
    side = replace(measures([None] * 40), own_metrics={"rmse": OwnMetric(2.0, lower_is_better=True)})
    numbers = {"values": figures.possible_values(side), "outlooks": figures.outlooks(side, side, same_items(40), False)}
    evidence = Evidence([Pair.of(unscored, unscored, 40)], 1, goal=rmse, baseline_repeats=1, **numbers)
    assert decide(Requirement(), evidence).result == "passed"


def test_many_values_fall_into_ten_bins():
    bins = mean_totals(measures([n / 100 for n in range(101)]), "m").histogram
    assert [each.runs for each in bins] == [10] * 9 + [11]


def test_a_missing_value_could_be_any_that_the_scale_has():
    assert possible_mean(measures([2.0, "broke", "asked", None], LOWER), "m") == pytest.approx((4, 22 / 3))
    assert possible_mean(measures([20.0, "crash"]), "m") == (-inf, inf)


@pytest.mark.parametrize(
    ("now", "before", "expected"),
    [
        ([0.3] * 20, [0.9] * 20, "failed"),
        ([0.9] * 20, [0.9] * 20, "passed"),
        ([0.9] * 67 + [0.0] * 3, [0.9] * 67, "passed"),
        ([0.3] * 50, [0.3] * 3, "inconclusive"),
        ([0.3] * 50, [], "inconclusive"),
        (["crash"] * 20 + [0.9] * 30, [0.9] * 50, "inconclusive"),
        (["crash"] * 20 + [0.9] * 30, ["crash"] * 20 + [0.9] * 30, "passed"),
        (["broke"] * 20 + [0.9] * 30, [0.9] * 50, "inconclusive"),
        ([None] * 20 + [0.9] * 30, [0.9] * 50, "inconclusive"),
        ([None] * 20 + [0.9] * 30, [None] * 20 + [0.9] * 30, "passed"),
        (["asked"] * 20 + [0.9] * 30, [0.9] * 50, "failed"),
        ([0.1] * 3, [0.9] * 3, "inconclusive"),
        (["crash"] * 36 + [4.0] * 3 + [5.0], [4.0] * 39 + [5.0], "inconclusive"),
        (["crash"] + [4.0] * 38 + [5.0], [4.0] * 39 + [5.0], "passed"),
        ([-51.0] * 39 + [-100_000.0], [-3.0] * 40, "failed"),
    ],
)
def test_numbers_alone_are_gated_by_no_regression(now, before, expected):
    assert gate(now, before) == expected


def test_limits_hold_however_the_missing_values_had_turned_out():
    limits = [gate([0.8] * 9 + ["crash"], [], at_least={"m": limit}) for limit in (0.72, 0.8, 0.83)]
    assert limits == ["passed", "inconclusive", "failed"]
    assert [gate([0.1, 0.2], [], at_most={"m": limit}) for limit in (0.15, 0.14)] == ["passed", "failed"]
    assert gate([0.9], [], at_least={"misspelt": 0}) == gate([0.9], [], scores={"m": 0}) == "failed"


def test_max_drop_needs_the_loss_to_be_shown_small():
    def result(items, loss):
        return gate([0.8 - loss] * items, [0.8] * items, no_regression={"max_drop": 0.05})

    assert [result(20, 0), result(500, 0)] == ["inconclusive", "passed"]
    assert [result(500, 0.02), result(500, 0.06)] == ["passed", "failed"]


def test_removing_values_from_a_failing_experiment_never_makes_it_pass():
    rng, failing = random.Random(3), 0
    for _ in range(150):
        before = [rng.betavariate(4, 2) for _ in range(rng.randint(6, 40))]
        now = [value * rng.uniform(0, 0.9) for value in before]
        require = rng.choice([{}, {"at_least": {"m": 0.5}}, {"no_regression": {"max_drop": 0.1}}])
        if gate(now, before, **require) == "failed":
            failing += 1
            for share in (0.1, 0.5, 0.9):
                lost = [rng.choice(["crash", "broke", "cancelled"]) if rng.random() < share else each for each in now]
                unseen = [rng.choice(["broke", "cancelled"]) if rng.random() < share else each for each in before]
                assert "passed" not in (gate(lost, before, **require), gate(lost, unseen, **require))
    assert failing > 100


def coverage(one, other, size, rng, trials):
    """How often the intervals of a sample hold the mean of `one`, and its difference from that of `other`."""
    mean, difference = sum(one) / len(one), (sum(one) - sum(other)) / len(one)
    held = [0, 0]
    for _ in range(trials):
        drawn = rng.choices(range(len(one)), k=size)
        now, before = (measures([side[at] for at in drawn]) for side in (one, other))
        intervals = (
            mean_totals(now, "m").mean_interval,
            mean_contrast("m", now, before, same_items(size)).tested().interval,
        )
        held = [
            count + (low <= truth <= high)
            for count, (low, high), truth in zip(held, intervals, (mean, difference), strict=True)
        ]
    return min(held) / trials


@pytest.mark.parametrize("size", [20, 50, 200])
def test_intervals_hold_the_truth_of_skewed_scores(size):
    rng = random.Random(4)
    one, other = ([rng.betavariate(shape, 0.6) for _ in range(800)] for shape in (0.1, 0.05))
    assert coverage(one, other, size, rng, 400) >= 0.94


@pytest.mark.parametrize("size", [20, 50, 200])
def test_intervals_hold_the_truth_of_a_real_judges_scores(size):
    rows, rng = public_json("alpaca-eval/preferences.jsonl"), random.Random(5)
    columns = [[row["scores"][model] for row in rows] for model in sorted(rows[0]["scores"])]
    found = [
        coverage(one, other, size, rng, 100) for one, other in zip(columns, columns[1:] + columns[:1], strict=True)
    ]
    assert sum(found) / len(found) >= 0.94


def test_a_run_that_a_broken_world_held_up_has_no_duration_or_cost_to_compare():
    codes = [
        result_code("passed", None, {}),
        result_code("incomplete", "judge", {}),
        result_code("error", "platform", {}),
    ]

    usage = gather([RunRow(at, code, None, 1, 30) for at, code in enumerate(codes)], 3, 1, None).usage

    assert [[isnan(value) for value in column] for column in usage.values()] == [[False, False, True]] * 2
