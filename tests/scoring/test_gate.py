"""The gate's one rule: nothing passes, and nothing fails, for want of evidence."""

import random
from collections import Counter
from dataclasses import replace
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scoring.aggregate import result_code
from scoring.comparison import compare
from scoring.gate import Evidence, Requirement, Usage, decide
from scoring.regression import Counts, Outlook, Pair
from scoring.statistics import Z, corrected_z, percent
from tests.support.scoring import ASKED, CANCELLED, CRASH, FAIL, PASS, UNSCORED, item_result

NO_REGRESSION = Requirement(no_regression=True)
AWAY = result_code("error", "agent", {}, True)


def scored(**scores):
    broke = "judge" if "broke" in scores.values() else None
    scores = {name: None if passed == "broke" else passed for name, passed in scores.items()}
    outcome = "failed" if False in scores.values() else "incomplete" if broke else "passed"
    return result_code(outcome, broke, scores)


def evidence(*groups, **more):
    """Each group is (a run, the baseline's run or None, how many items)."""
    pairs = [Pair.of(item_result(now), item_result(before) if before else "", items) for now, before, items in groups]
    return Evidence(pairs, 1, **{"baseline_repeats": 1, **more})


def result(*groups, require=NO_REGRESSION, **more):
    return decide(require, evidence(*groups, **more)).result


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ([(PASS, PASS, 67), (FAIL, None, 3)], "passed"),
        ([(FAIL, PASS, 3), (FAIL, None, 47)], "inconclusive"),
        ([(PASS, PASS, 3), (PASS, None, 47)], "passed"),
        ([(FAIL, PASS, 50)], "failed"),
        ([(FAIL, FAIL, 25), (PASS, PASS, 25)], "passed"),
        ([(ASKED, PASS, 20), (PASS, PASS, 30)], "failed"),
        ([(CRASH, PASS, 20), (PASS, PASS, 30)], "inconclusive"),
        ([(CRASH, CRASH, 20), (PASS, PASS, 30)], "passed"),
        ([(AWAY, AWAY, 20), (PASS, PASS, 30)], "inconclusive"),
        ([(FAIL, CRASH, 49), (PASS, PASS, 1)], "inconclusive"),
        ([(FAIL, CANCELLED, 49), (PASS, PASS, 1)], "inconclusive"),
        ([(UNSCORED, PASS, 47), (PASS, PASS, 3)], "inconclusive"),
        ([(UNSCORED, UNSCORED, 47), (PASS, PASS, 3)], "passed"),
        ([(UNSCORED, UNSCORED, 50)], "inconclusive"),
        ([(FAIL, PASS, 3)], "inconclusive"),
    ],
)
def test_no_regression(groups, expected):
    assert result(*groups) == expected


def test_only_the_first_run_of_the_live_version_needs_no_baseline():
    assert result((FAIL, None, 50), baseline_repeats=None) == "inconclusive"
    assert result((PASS, None, 50), baseline_repeats=None) == "passed"
    assert result((FAIL, None, 50), baseline_repeats=None, needs_baseline=False) == "passed"
    assert result((CRASH, None, 50), baseline_repeats=None, needs_baseline=False) == "inconclusive"


def test_a_worse_score_fails_it_although_no_item_broke():
    before, now = scored(right=False, tone=True), scored(right=False, tone=False)

    (check,) = decide(NO_REGRESSION, evidence((now, before, 48), (before, before, 2))).checks

    assert (check.verdict, check.names) == ("failed", "tone")


def test_a_score_that_is_no_longer_given_is_missing():
    assert result((PASS, scored(right=True, total=True), 50)) == "inconclusive"
    sometimes = [(PASS, scored(right=True, total=True), 25), (scored(right=True, total=True), PASS, 25)]
    assert result(*sometimes) == "passed"
    both = scored(right=True, total=True)
    assert result((scored(right=True, total=None), both, 40), (both, both, 10)) == "inconclusive"


def test_items_that_were_removed_with_a_change_of_agent_are_missing():
    def removing(items, before):
        return result((PASS, PASS, 50), removed=[Pair.of("", item_result(before), items)])

    assert [removing(20, PASS), removing(3, PASS)] == ["inconclusive", "passed"]
    assert [removing(20, FAIL), removing(20, UNSCORED)] == ["passed", "passed"]


@pytest.mark.parametrize("require", [NO_REGRESSION, Requirement(items_passed=1)])
def test_a_check_that_fits_no_item_is_missing_evidence(require):
    misspelt = scored(city=True, cty=None)
    gate = decide(require, evidence((misspelt, misspelt, 50), idle_evaluators=["truth"]))
    assert (gate.result, gate.checks[-1].names) == ("inconclusive", "cty, truth")
    assert result((misspelt, misspelt, 49), (scored(city=True, cty=True), None, 1), require=require) == "passed"


def test_a_limit_is_not_met_by_calls_that_were_never_made():
    def verdicts(usage):
        gate = decide(Requirement(items_passed=0, cost=1, p95=1), evidence((PASS, None, 20), usage=usage))
        return [check.verdict for check in gate.checks[1:]]

    assert verdicts(Usage(1, True, 1, Counts(19, 1, 0))) == ["passed", "passed"]
    assert verdicts(Usage(0.5, False, 1, Counts(18, 0, 2))) == ["inconclusive", "inconclusive"]
    assert verdicts(Usage(1.5, False, 9, Counts(10, 2, 8))) == ["failed", "failed"]


def test_unless_the_answers_are_named_every_item_must_pass():
    for require in (Requirement(), Requirement(promotion=True)):
        assert result((PASS, PASS, 49), (FAIL, FAIL, 1), require=require) == "failed"
        assert result((PASS, PASS, 50), require=require) == "passed"


def test_a_share_is_never_rounded_to_all_or_none():
    assert [percent(share) for share in (2499 / 2500, 1 / 2500, 0, 1)] == ["99.9%", "0.1%", "0.0%", "100.0%"]


@given(st.lists(st.sampled_from([PASS, FAIL, CRASH, CANCELLED]), min_size=1), st.integers(0, 100))
def test_a_share_holds_however_the_errors_would_have_come_out(runs, share):
    def verdict(missing=None):
        filled = [(run if run in (PASS, FAIL) else missing or run, None, 1) for run in runs]
        return result(*filled, require=Requirement(items_passed=share / 100))

    ends = {verdict(PASS), verdict(FAIL)}
    assert verdict() == (ends.pop() if len(ends) == 1 else "inconclusive")


@given(st.integers(0, 80), st.lists(st.integers(-10, 10), max_size=3), st.sampled_from([Z, corrected_z(20)]))
def test_a_loss_that_any_results_would_show_is_found_possible(slightly_worse, tops, z):
    known = Counter({(-0.1, -0.1): slightly_worse})
    ranges = known + Counter((-1.0, top / 10) for top in tops)
    for tenths in product(*(range(-10, top + 1, 3) for top in tops)):
        if Outlook.within(known + Counter((each / 10, each / 10) for each in tenths)).is_loss(z):
            assert Outlook.within(ranges).may_be_loss(z)


def draw_run(rng, chances):
    return {name: rng.random() < chance for name, chance in chances.items()}


def lose_some(rng, runs, share, errors):
    """An item result, after runs were lost to errors and scores to a broken judge."""

    def one(scores):
        if rng.random() >= share:
            return scored(**scores)
        return rng.choice([*errors, scored(**scores | {rng.choice(list(scores)): "broke"})])

    return item_result(*map(one, runs))


def test_removing_evidence_from_a_failing_experiment_never_makes_it_pass():
    rng, failing = random.Random(1), 0
    requirements = [NO_REGRESSION, NO_REGRESSION, Requirement(items_passed=0.5), Requirement(scores={"s0": 0.8})]
    for _ in range(600):
        repeats, require = rng.choice([1, 1, 3]), rng.choice(requirements)
        before = {f"s{n}": rng.choice([0.1, 0.9, 1]) for n in range(rng.randint(1, 3))}
        now = before | {rng.choice(list(before)): rng.uniform(0.3, 0.9)}
        sides = [
            [draw_run(rng, side) for _ in range(repeats)] for _ in range(rng.randint(4, 40)) for side in (now, before)
        ]
        items = list(zip(sides[::2], sides[1::2], strict=True))

        def gate(share, baseline_share, items=items, repeats=repeats, require=require, before=before):
            pairs = [
                Pair.of(
                    lose_some(rng, new, share, [CRASH, CANCELLED, AWAY]),
                    "" if rng.random() < baseline_share else lose_some(rng, old, baseline_share, [CANCELLED, AWAY]),
                    1,
                )
                for new, old in items
            ]
            found = Evidence(pairs, repeats, must_pass=pairs[:1], score_names=list(before), baseline_repeats=repeats)
            return decide(require, replace(found, baseline_repeats=None) if baseline_share == 1 else found).result

        if gate(0, 0) == "failed":
            failing += 1
            for shares in [(0.05, 0), (0, 0.05), (0.3, 0.3), (0.9, 0), (0, 0.9), (0, 1), (1, 1)]:
                assert gate(*shares) != "passed"
    assert failing > 200


@pytest.mark.parametrize("chance", [0.5, 0.97])
def test_equal_agents_with_twenty_scores_seldom_fail(chance):
    rng, chances, trials = random.Random(2), {f"s{n}": chance for n in range(20)}, 300
    failed = 0
    for trial in range(trials):
        groups = [(scored(**draw_run(rng, chances)), scored(**draw_run(rng, chances)), 1) for _ in range(60)]
        did_fail = result(*groups) != "passed"
        failed += did_fail
        if did_fail or trial < 20:
            paired = compare([(item_result(now), item_result(before), 1) for now, before, _ in groups], 1, 1)
            assert did_fail == ("worse" in {each.verdict for each in paired.figures.values()})
    assert 0 < failed / trials <= 0.05
