"""A monitor's figures are those of its runs, and each leads back to them."""

import random
from collections import defaultdict
from datetime import UTC, datetime, timedelta

import pytest

from scoring.statistics import Differences, share_interval, wilson
from tests.support.monitors import MONITOR, POLITE, add_monitor, settled
from tests.support.production import report, run

TODAY = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)


def test_rates_and_means_by_version_and_day_equal_those_of_the_runs(api, serve):
    rng, groups = random.Random(1), defaultdict(list)
    stars = serve(lambda call: {"value": call["metadata"]["stars"]})
    add_monitor(api, [POLITE, {"name": "stars", "kind": "code", "config": {"url": stars.url, "range": [1, 5]}}])
    for number in range(120):
        version, day = rng.choice([None, 1, 2]), TODAY - timedelta(days=rng.randint(1, 3))
        ending = {"error": "Boom."} if rng.random() < 0.1 else {"output": rng.choice(["please", "please", "no"])}
        started = (day + timedelta(hours=24 * rng.random())).isoformat()
        sent = run(number, version=version, started_at=started, metadata={"stars": rng.randint(1, 5)}, **ending)
        groups[version, day].append(sent)
    report(api, *(each for group in groups.values() for each in group))
    settled(api)

    found = api.get(f"{MONITOR}/scores", since=(TODAY - timedelta(days=5)).isoformat())

    polite, stars = (
        {
            (each["version"], datetime.fromisoformat(point["start"])): point
            for each in score["series"]
            for point in each["points"]
        }
        for score in found["scores"]
    )
    assert polite.keys() == stars.keys() == groups.keys()
    for key, group in groups.items():
        answered = [each["output"] == "please" for each in group if "error" not in each]
        assert (polite[key]["passed"], polite[key]["failed"]) == (answered.count(True), answered.count(False))
        assert polite[key]["interval"] == pytest.approx(wilson(sum(answered) / len(answered), len(answered)))
        values = [1 if "error" in each else each["metadata"]["stars"] for each in group]
        ends = share_interval(Differences.of([(value - 1) / 4 for value in values]))
        assert stars[key]["mean"] == pytest.approx(sum(values) / len(values))
        assert stars[key]["mean_interval"] == pytest.approx([1 + 4 * end for end in ends])

        version, day = key
        period = {"since": day.isoformat(), "until": (day + timedelta(days=1)).isoformat(), "version": version or 0}
        failed = api.every(
            "/runs", agent="agent", monitor="watch", monitor_score="polite", monitor_result="failed", **period
        )
        assert {each["key"] for each in failed} == {each["id"] for each in group if each["output"] == "no"}
    errors = api.every("/runs", agent="agent", monitor="watch", monitor_result="error")
    assert len(errors) == found["counts"]["errors"] == 120 - found["counts"]["scored"] > 0


def test_an_edited_evaluator_starts_a_series_of_its_own(api):
    add_monitor(api)
    report(api, run(1, output="please"))
    settled(api)
    api.patch("/evaluators/manners", config={"checks": [{"name": "polite", "op": "contains", "value": "thanks"}]})
    api.post("/evaluators/manners/rename", name="etiquette")
    [second] = report(api, run(2, output="please"))

    assert settled(api)["evaluators"] == ["etiquette"]
    [score] = api.get(f"{MONITOR}/scores")["scores"]
    assert [(each["evaluator_version"], each["total"]["rate"]) for each in score["series"]] == [(1, 1), (2, 0)]
    listed = api.every("/runs", agent="agent", monitor="watch", monitor_score="polite", evaluator_version=2)
    assert [each["id"] for each in listed] == [second]
