"""A classifier's figures, and those of a user's own function."""

import random
from statistics import fmean

import pytest

from scoring.comparison import compare
from scoring.evaluators.metric import DRAWS, weights_of
from scoring.metrics import Classifier, Resampled
from scoring.scores import OwnMetric
from scoring.statistics import Z
from tests.support.numbers import classified, same_items
from tests.support.scoring import FAIL, PASS, item_result


def classifier(truths, labels):
    return Classifier(classified(truths, labels), "m")


def contrasts(truths, now, before):
    return classifier(truths, now).contrasts(classifier(truths, before), same_items(len(truths)))


def test_errors_and_stray_labels_are_wrong_and_have_columns_of_their_own():
    found = classifier("aaabbb", ["a", "b", "crash", "b", "zebra", "cancelled"])
    values = {name: round(each[0], 4) for name, each in found.figures().items()}

    assert values == {
        "accuracy": 0.4,
        "macro_f1": 0.5,
        "precision.a": 1,
        "recall.a": 0.3333,
        "f1.a": 0.5,
        "precision.b": 0.5,
        "recall.b": 0.5,
        "f1.b": 0.5,
    }
    assert set(found.cells()) == {("a", "a"), ("a", "b"), ("a", "(error)"), ("b", "b"), ("b", "(no class)")}
    possible = found.possible_values()
    assert (possible["accuracy"], possible["precision.a"]) == (pytest.approx((2 / 6, 4 / 6)), (0.5, 1))


def test_accuracy_is_compared_just_as_a_pass_rate_is():
    now, before = "a" * 8 + "b" + "a" * 41, "b" * 8 + "a" * 42
    groups = [(item_result(PASS), item_result(FAIL), 8), (item_result(FAIL), item_result(PASS), 1)]
    [rate, _] = compare([*groups, (item_result(PASS), item_result(PASS), 41)], 1, 1).figures.values()

    assert contrasts("a" * 50, now, before)["accuracy"].tested().interval == pytest.approx(rate.interval)


def test_giving_up_a_rare_class_is_worse_although_more_items_are_right():
    truths = "a" * 280 + "b" * 20
    found = contrasts(truths, "a" * 300, "a" * 250 + "b" * 50)

    assert found["accuracy"].tested().difference > 0
    assert [found[name].tested().verdict for name in ("macro_f1", "recall.b")] == ["worse", "worse"]


def test_crashing_in_place_of_wrong_answers_is_not_better():
    truths, before = "a" * 180 + "b" * 20, "b" * 40 + "a" * 140 + "b" * 20
    found = contrasts(truths, ["crash"] * 40 + list(before[40:]), before)["macro_f1"].tested()

    assert (found.difference > 0.1, found.verdict) == (True, "undecided")


def test_missing_predictions_leave_it_open():
    truths = "ab" * 50
    now = classifier(truths, ["crash"] * 30 + list(truths[30:]))
    outlook = now.outlooks(classifier(truths, truths), same_items(100))["macro_f1"]

    assert (outlook.is_loss(Z), outlook.may_be_loss(Z)) == (False, True)


@pytest.mark.parametrize(("items", "shares"), [(60, [0.8, 0.15, 0.05]), (300, [0.9, 0.08, 0.02]), (200, [1] * 20)])
def test_intervals_of_macro_f1_hold_the_truth_with_rare_classes(items, shares):
    rng, classes = random.Random(6), [f"c{at}" for at in range(len(shares))]

    def draw(count):
        truths = rng.choices(classes, shares, k=count)
        return truths, *(
            [each if rng.random() < skill else rng.choice(classes) for each in truths] for skill in (0.8, 0.7)
        )

    truth = contrasts(*draw(40_000))["macro_f1"]
    held = []
    while len(held) < 300:
        truths, now, before = draw(items)
        if len(set(truths)) == len(classes):
            low, high = classifier(truths, now).figures()["macro_f1"][1]
            least, most = contrasts(truths, now, before)["macro_f1"].tested().interval
            held.append((low <= truth.value <= high, least <= truth.value - truth.baseline_value <= most))
    assert min(map(fmean, zip(*held, strict=True))) >= 0.93


def resampled(values):
    weights = [list(map(int, weights_of(key))) for key in range(len(values))]
    return OwnMetric(fmean(values), [fmean(values, counts) for counts in zip(*weights, strict=True)])


def test_two_experiments_are_resampled_alike_so_a_small_even_loss_shows():
    rng = random.Random(7)
    before = [rng.uniform(0, 100) for _ in range(50)]
    now, base = Resampled(resampled([value - rng.uniform(0, 2) for value in before]), 50), resampled(before)

    assert len(base.draws) == DRAWS
    assert now.interval()[0] < base.value < now.interval()[1]
    assert now.contrast(base, same_items=True).tested().verdict == "worse"
    assert now.contrast(base, same_items=False).tested().verdict == "undecided"
