from collections import Counter

import pytest

from scoring.aggregate import result_code
from scoring.comparison import ITEMS, Figure, change, compare, difference
from tests.support.data import public_json
from tests.support.scoring import ASKED, CANCELLED, CRASH, FAIL, PASS, UNJUDGED, UNSCORED, item_result


def compare_once(*groups):
    return compare([(item_result(new), item_result(base), count) for new, base, count in groups], 1, 1)


def test_eight_fixed_and_one_broken_of_twenty_is_better():
    groups = [(PASS, FAIL, 8), (FAIL, PASS, 1), (PASS, PASS, 6), (FAIL, FAIL, 5)]
    paired = compare_once(*groups)
    overall = paired.figures[ITEMS]
    assert (overall.verdict, overall.fixed, overall.broken, overall.items_needed) == ("better", 8, 1, None)
    assert (overall.rate, overall.baseline_rate, overall.difference) == pytest.approx((0.7, 0.35, 0.35))
    # With one made-up item each way: 7/22 ± 1.96 √((11/22 - (7/22)²) / 22) = 0.3182 ± 0.2639.
    assert overall.interval == pytest.approx((0.0543, 0.5821), abs=5e-5)
    assert paired.figures[Figure("scores", "right")] == overall
    assert compare_once(*[(base, new, count) for new, base, count in groups]).figures[ITEMS].verdict == "worse"


def test_gsm8k_verification_beats_finetuning():
    pairs = Counter(
        tuple(PASS if row[model]["is_correct"] else FAIL for model in ("175b_verification", "175b_finetuning"))
        for row in public_json("gsm8k/example_model_solutions.jsonl")
    )
    paired = compare_once(*[(new, base, count) for (new, base), count in pairs.items()])
    overall = paired.figures[ITEMS]
    assert (overall.verdict, overall.fixed, overall.broken, overall.items_needed) == ("better", 360, 76, None)
    assert overall.interval == pytest.approx((0.186, 0.244), abs=5e-4)
    assert (overall.rate, overall.baseline_rate) == (742 / 1319, 458 / 1319)
    assert overall.difference == pytest.approx(284 / 1319)
    assert paired.figures[Figure("scores", "right")] == overall
    assert compare_once(*[(base, new, count) for (new, base), count in pairs.items()]).figures[ITEMS].verdict == "worse"


def test_the_items_needed_would_settle_it():
    def at_scale(times):
        return compare_once((PASS, FAIL, 5 * times), (FAIL, PASS, 2 * times), (PASS, PASS, 43 * times)).figures[ITEMS]

    assert at_scale(1).verdict == "undecided"
    assert 200 < at_scale(1).items_needed < 400
    assert at_scale(1 + at_scale(1).items_needed // 50).verdict == "better"


def test_no_difference_or_no_pairs_is_undecided():
    same, empty = compare_once((PASS, PASS, 9)).figures[ITEMS], compare_once().figures[ITEMS]
    assert (same.verdict, same.difference, same.items_needed) == ("undecided", 0, None)
    assert (empty.verdict, empty.difference, empty.interval, empty.pairs) == ("undecided", None, None, 0)


@pytest.mark.parametrize(
    ("new", "base", "gap", "overall", "on_score"),
    [
        ([PASS, PASS], [PASS, FAIL], 0.5, "fixed", "fixed"),
        ([PASS, FAIL], [FAIL, FAIL], 0.5, "same", "same"),
        ([PASS, CRASH], [PASS], -0.5, "broken", "broken"),
        ([ASKED], [PASS], -1, "broken", "broken"),
        ([UNJUDGED], [FAIL], None, None, "fixed"),
        ([PASS], [PASS, CANCELLED], None, None, None),
        ([UNSCORED], [PASS], None, None, None),
    ],
)
def test_one_item(new, base, gap, overall, on_score):
    pair = (item_result(*new), item_result(*base), len(new), len(base))
    assert (difference(*pair), change(*pair), change(*pair, "right")) == (gap, overall, on_score)


def test_pairs_left_out_are_counted_by_cause():
    judged = result_code("passed", None, {"right": True, "tone": True})
    paired = compare_once(
        (judged, judged, 1), (UNJUDGED, judged, 2), (CANCELLED, judged, 3), (UNSCORED, UNSCORED, 4), ("", judged, 5)
    )
    assert paired.left_out == {"judge": 2, "platform": 3, "unscored": 4, "unfinished": 5}
    assert (
        paired.figures[ITEMS].pairs,
        paired.figures[Figure("scores", "right")].pairs,
        paired.figures[Figure("scores", "tone")].pairs,
    ) == (1, 3, 1)


def test_an_agent_that_always_crashes_is_worse_on_every_score():
    paired = compare_once((CRASH, PASS, 20), (CRASH, CRASH, 5))
    assert (paired.figures[ITEMS].verdict, paired.figures[ITEMS].baseline_rate) == ("worse", 0.8)
    assert paired.figures[Figure("scores", "right")] == paired.figures[ITEMS]


def test_a_score_that_the_baseline_never_gives_is_not_compared():
    judged = result_code("passed", None, {"right": True, "tone": True})
    assert [each.name for each in compare_once((judged, PASS, 50), (judged, CRASH, 20)).figures] == ["", "right"]
