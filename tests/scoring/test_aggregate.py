from collections import Counter, defaultdict

import pytest

from scoring.aggregate import ResultCode, ScoreTotals, read_item_result, result_code, tally
from scoring.statistics import wilson
from tests.support.data import public_json
from tests.support.scoring import ASKED, CANCELLED, CRASH, FAIL, PASS, UNJUDGED, item_result


def test_a_mark_is_deterministic_ascii_and_reads_back():
    scores = {"ı\0\ud800": None, "a": True}
    text = result_code("incomplete", "judge", scores)
    assert text.isascii()
    assert text == result_code("incomplete", "judge", dict(reversed(scores.items())))
    assert read_item_result(item_result(text)) == (ResultCode("incomplete", "judge", scores),)


def test_totals_show_their_denominators():
    groups = [
        (item_result(PASS, PASS), 4),
        (item_result(PASS, FAIL), 2),
        (item_result(PASS, UNJUDGED), 1),
        (item_result(CRASH, ASKED), 1),
        (item_result(PASS, CANCELLED), 1),
        (item_result(PASS), 1),
    ]
    totals = tally(groups, items=20, repeats=2, score_names=["right", "never"])
    assert (totals.finished, totals.items_finished, totals.items_passed, totals.flaky) == (19, 9, 4, 2)
    assert (totals.items_passed_rate, totals.items_passed_interval) == (0.2, wilson(0.2, 20))
    assert (totals.run_pass_rate, totals.run_pass_interval) == (13 / 18, wilson(13 / 18, 10))
    assert totals.outcomes == {
        "passed": 13,
        "failed": 2,
        "scored": 0,
        "incomplete": 1,
        "asked": 1,
        "error": 2,
        "no_scores": 0,
    }
    assert totals.faults == {"agent": 1, "judge": 1, "platform": 1}
    assert totals.scores == {
        "right": ScoreTotals(14, 2, 0, 3, 14 / 16, wilson(14 / 16, 9)),
        "never": ScoreTotals(0, 0, 0, 19, None, None),
        "tone": ScoreTotals(0, 0, 0, 19, None, None),
    }
    assert totals.pass_k == {"1": 11 / 16, "2": 4 / 8}


def test_runs_that_were_cut_short_do_not_lower_the_agents_chances():
    totals = tally(
        [(item_result(PASS), 3), (item_result(FAIL), 1), (item_result(CANCELLED), 96)],
        items=100,
        repeats=1,
        score_names=[],
    )
    assert (totals.pass_k, totals.run_pass_rate, totals.items_passed_rate) == ({"1": 0.75}, 0.75, 0.03)


def test_nothing_finished_yet():
    totals = tally([], items=3, repeats=2, score_names=[])
    assert (totals.finished, totals.items_passed_rate, totals.run_pass_rate, totals.pass_k) == (0, 0, None, {})


def test_pass_k_is_the_chance_that_k_of_an_items_runs_all_pass():
    groups = [(item_result(*[PASS] * passes, *[FAIL] * (4 - passes)), 1) for passes in (4, 3, 2, 0)]
    totals = tally(groups, items=4, repeats=4, score_names=[])
    # Of an item's 6 pairs of runs, 6, 3, 1 and 0 pass; of its 4 triples, 4, 1, 0 and 0.
    assert totals.pass_k == pytest.approx({"1": 9 / 16, "2": 10 / 24, "3": 5 / 16, "4": 1 / 4})
    assert totals.flaky == 2


def test_tau_benchs_published_pass_k():
    runs = defaultdict(list)
    for trial in public_json("tau-bench/gpt-4o-airline.json"):
        runs[trial["task_id"]].append(PASS if trial["reward"] == 1 else FAIL)
    totals = tally(Counter(item_result(*marks) for marks in runs.values()).items(), items=50, repeats=4, score_names=[])
    assert totals.pass_k == pytest.approx({"1": 0.420, "2": 0.273, "3": 0.220, "4": 0.200}, abs=5e-4)
    assert totals.flaky == 26
