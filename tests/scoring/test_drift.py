"""Alerts, in seeded simulations."""

from random import Random
from statistics import median
from types import SimpleNamespace

import pytest
from pydantic import TypeAdapter

from scoring.drift import MONTH, Detector, Value

START = 2e9


def failing(rate):
    return lambda random: float(random.random() < rate)


def seconds(typical):
    return lambda random: typical * random.lognormvariate(0, 0.6)


def feed(detector, random, draw, count, step=0):
    """Each event, with how many values it took."""
    events = (
        (detector.add(Value(draw(random), f"r{at}"), START + at * step, random), at) for at in range(1, count + 1)
    )
    return [(event, at) for event, at in events if event]


@pytest.mark.parametrize(("draw", "runs", "months"), [(failing(0.1), 1500, 100), (seconds(2), 1000, 40)])
def test_a_steady_figure_raises_an_alert_in_at_most_5_percent_of_months(draw, runs, months):
    alerted = [bool(feed(Detector(), Random(seed), draw, runs, MONTH / runs)) for seed in range(months)]

    assert sum(alerted) <= 0.05 * months


def test_so_it_does_month_after_month():
    events = feed(Detector(), Random(0), failing(0.1), 40 * 1000, MONTH / 1000)

    assert sum(event == "worsened" for event, _ in events) <= 2


def test_a_drop_from_90_to_70_percent_raises_one_within_200_runs():
    def delay(seed):
        detector, random = Detector(), Random(seed)
        feed(detector, random, failing(0.1), 1500)
        return next((at for _, at in feed(detector, random, failing(0.3), 200)), 201)

    delays = list(map(delay, range(60)))

    assert sum(each <= 200 for each in delays) >= 57
    assert median(delays) <= 100


@pytest.mark.parametrize(
    ("usual", "bad"), [(failing(0.1), failing(0.3)), (failing(0), failing(1)), (seconds(2), seconds(4))]
)
def test_an_incident_begins_once_and_ends_once(usual, bad):
    for seed in range(5):
        detector, random = Detector(figures=4), Random(seed)
        feed(detector, random, usual, 1000)
        before = detector.usual

        assert [event for event, _ in feed(detector, random, bad, 1500)] == ["worsened"]
        assert detector.shift.after > detector.shift.before == pytest.approx(before, abs=0.02, rel=0.1)
        assert [event for event, _ in feed(detector, random, usual, 1500)] == ["recovered"]


def test_a_better_level_becomes_the_normal_one():
    detector, random = Detector(), Random(0)
    feed(detector, random, failing(0.5), 3000)

    assert feed(detector, random, failing(0.05), 600) == []
    assert [event for event, _ in feed(detector, random, failing(0.3), 200)] == ["worsened"]


def test_luck_in_breaking_ties_does_not_make_it_forget_the_usual_level():
    detector, random = Detector(), Random(0)
    feed(detector, random, failing(0), 200)
    feed(detector, random, failing(1), 1)
    feed(detector, SimpleNamespace(random=lambda: 0.9999), failing(0), 5)

    assert sum(detector.counts) == 206
    assert [event for event, _ in feed(detector, random, failing(0.5), 100)] == ["worsened"]


def test_it_goes_on_after_being_stored():
    stored, detector = TypeAdapter(Detector), Detector()
    feed(detector, Random(0), failing(0.1), 500)
    feed(detector, Random(1), failing(0.9), 50)

    assert detector.shift and stored.validate_json(stored.dump_json(detector)) == detector
