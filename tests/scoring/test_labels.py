"""The corrected rate, and agreement between people."""

import random
from statistics import fmean

import pytest

from scoring.labels import Judged, corrected_rate, krippendorffs_alpha, majority, pairs_agreeing
from scoring.statistics import wilson
from tests.support.data import public_json

TRUTH, RUNS = 0.7, 2000


def width(interval):
    return interval[1] - interval[0]


def holds(interval, truth):
    return interval[0] <= truth <= interval[1]


def judged_runs(rng, count, truth=TRUTH, false_passes=0.4, false_fails=0.03):
    """Each is the judge's verdict and a person's label. By default the judge is lenient, and says 80%."""
    labels = (rng.random() < truth for _ in range(count))
    return [(rng.random() < (1 - false_fails if label else false_passes), float(label)) for label in labels]


def totals(runs):
    return Judged(sum(verdict for verdict, _ in runs), len(runs), len(runs))


def own_interval(labelled):
    return wilson(fmean(label for _, label in labelled), len(labelled))


def test_with_a_lenient_judge_and_100_labels_it_holds_the_truth_and_is_narrower_than_the_labels():
    rng, held, narrower, judge_held, rounds = random.Random(0), 0, 0, 0, 1000
    for _ in range(rounds):
        runs = judged_runs(rng, RUNS)
        interval = corrected_rate(runs[:100], totals(runs)).interval
        held += holds(interval, TRUTH)
        narrower += width(interval) < width(own_interval(runs[:100]))
        judge_held += holds(wilson(totals(runs).passed / RUNS, RUNS), TRUTH)

    assert held / rounds >= 0.94
    assert narrower / rounds >= 0.99
    assert judge_held == 0


@pytest.mark.parametrize(
    ("labels", "world"),
    [
        (10, {}),
        (30, {"truth": 0.95}),
        (50, {"false_passes": 1, "false_fails": 0}),
        (50, {"false_passes": 0.8, "false_fails": 0.8}),
        (200, {"truth": 0.3}),
    ],
    ids=["few labels", "nearly all pass", "it passes everything", "it is worse than chance", "all are labelled"],
)
def test_it_holds_the_truth_in_harder_cases(labels, world):
    rng = random.Random(0)
    draws = (judged_runs(rng, 200, **world) for _ in range(500))
    truth = world.get("truth", TRUTH)
    assert fmean(holds(corrected_rate(runs[:labels], totals(runs)).interval, truth) for runs in draws) >= 0.93


@pytest.mark.parametrize("judge", ["GPT-4", "ChatGPT", "LLaMA2"])
def test_on_llmbar_60_labels_hold_the_share_of_first_answers_that_the_raters_chose(judge):
    """The labels are the majority of MT-Bench's human raters (Zheng et al.), as LLMBar has them (Zeng et al.)."""
    rows = public_json("llmbar/mt-bench-verdicts.jsonl")
    pairs = [(row["judges"][judge]["original"] == 1, float(row["label"] == 1)) for row in rows]
    share, samples = fmean(label for _, label in pairs), [random.Random(seed).sample(pairs, 60) for seed in range(200)]
    intervals = [corrected_rate(sample, totals(pairs)).interval for sample in samples]

    assert holds(intervals[0], share)
    assert fmean(holds(each, share) for each in intervals) >= 0.95
    assert fmean(map(width, intervals)) < fmean(width(own_interval(sample)) for sample in samples)


def test_as_many_more_labels_as_it_asks_for_about_halve_it():
    rng, ratios = random.Random(0), []
    for _ in range(30):
        runs = judged_runs(rng, RUNS)
        first = corrected_rate(runs[:100], totals(runs))
        assert not first.needs_more_runs
        later = corrected_rate(runs[: 100 + first.labels_to_halve], totals(runs))
        ratios.append(width(later.interval) / width(first.interval))
    assert fmean(ratios) == pytest.approx(0.5, abs=0.03)


def test_few_runs_or_few_items_set_a_floor_that_labels_cannot_lower():
    runs = judged_runs(random.Random(0), 200)
    whole = corrected_rate(runs, totals(runs))
    repeated = corrected_rate(runs, totals(runs)._replace(items=20))

    assert whole.rate == pytest.approx(fmean(label for _, label in runs))
    assert width(whole.interval) == pytest.approx(width(own_interval(runs)), rel=0.02)
    assert width(repeated.interval) == pytest.approx(width(wilson(whole.rate, 20)), rel=0.05)
    assert (whole.labels_to_halve, whole.needs_more_runs) == (600, True)


def test_people_who_skip_the_bad_runs_cannot_move_the_interval_off_the_truth():
    rng, careless, careful = random.Random(0), [], []
    for _ in range(100):
        runs = judged_runs(rng, 1000)
        labelled = [run for run in runs[:200] if run != (True, 0.0)]
        careless.append(holds(corrected_rate(labelled, totals(runs)).interval, TRUTH))
        careful.append(holds(corrected_rate(labelled, totals(runs), [True] * (200 - len(labelled))).interval, TRUTH))
    assert fmean(careless) < 0.1
    assert fmean(careful) >= 0.94


def test_alpha():
    # Of 6 answers, 3 are a. Chance would make 18 of the 30 ordered pairs differ, and 2 of the 6 within a run do.
    assert krippendorffs_alpha(["aa", "bb", "ab", "b"]) == pytest.approx(1 - (2 / 6) / (18 / 30))
    assert (krippendorffs_alpha(["aaa", "bb"]), krippendorffs_alpha(["aa", "aa"])) == (1, None)
    near = [[1, 2], [4, 5], [1, 1], [5, 5]]
    assert krippendorffs_alpha(near, numeric=True) == pytest.approx(1 - (4 / 8) / (2 * 8 * 26 / 56))
    assert krippendorffs_alpha(near) < 0.5
    rng = random.Random(0)
    assert abs(krippendorffs_alpha([rng.choices("abc", [6, 3, 1], k=3) for _ in range(2000)])) < 0.03


def test_pairs_and_majorities():
    assert pairs_agreeing(["aab", "a", "bb"]) == (2, 4)
    assert [majority(each) for each in ("aab", "ab", "")] == ["a", None, None]
