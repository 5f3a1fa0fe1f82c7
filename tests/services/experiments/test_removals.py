"""A changed agent gains nothing by what the dataset loses at the same time."""

import pytest

from tests.support.api import numbered
from tests.support.comparisons import CONFIG, by_model, compare, run, set_up
from tests.support.stand_ins import echo

NO_REGRESSION = {"no_regression": True}
MODELS = by_model(base=lambda n: True, same=lambda n: True, low=lambda n: n < 20, not_zero=lambda n: n > 0)
GUARDED = [{"input": n, "expected": n, "must_pass": n == 0} for n in range(30)]


def checks(experiment):
    return {check["name"]: check["verdict"] for check in experiment["gate"]["checks"]}


def remove(api, inputs):
    for item in api.every("/datasets/cases/items"):
        if item["input"] in inputs:
            api.delete(f"/datasets/cases/items/{item['id']}")


def test_going_back_to_older_items_does_not_hide_the_newer_ones(api, serve):
    set_up(api, serve, MODELS, items=20, require=NO_REGRESSION)
    oldest = run(api)
    remove(api, [0])
    api.post("/datasets/cases/items", items=numbered(30)[20:])
    run(api)
    remove(api, range(20, 30))
    api.post("/datasets/cases/items", items=numbered(1))

    tried = run(api, "low")

    assert compare(api, tried)["baseline"]["id"] == oldest["id"]
    assert checks(tried) == {"no_regression": "inconclusive"}
    assert "10 of the earlier items were removed" in tried["gate"]["checks"][0]["detail"]
    run(api)
    assert checks(run(api, "low")) == {"no_regression": "passed"}


def test_a_barred_run_of_the_live_version_brings_its_items_and_marks_into_force(api, serve):
    set_up(api, serve, MODELS, items=20, require=NO_REGRESSION)
    run(api)
    api.patch("/datasets/cases/items/1", must_pass=True)
    api.post("/datasets/cases/items", items=[{"input": n, "expected": "too hard"} for n in range(20, 35)])
    assert run(api)["barred"]
    api.patch("/datasets/cases/items/1", must_pass=False)
    remove(api, range(20, 35))

    assert checks(run(api, "not_zero")) == {"no_regression": "inconclusive", "must_pass": "failed"}
    run(api)
    assert checks(run(api, "not_zero")) == {"no_regression": "passed"}


def test_items_stay_in_force_through_a_promotion_without_a_run_and_through_a_rollback(api, serve):
    agent = set_up(api, serve, MODELS, items=20, require=NO_REGRESSION)
    run(api)
    api.add_version(agent.url, image="two", config=CONFIG)
    api.post("/agents/agent/versions/2/promote")
    api.post("/datasets/cases/items", items=numbered(30)[20:])
    run(api)
    remove(api, range(20, 30))

    api.post("/agents/agent/rollback")
    assert checks(run(api, "low")) == {"no_regression": "inconclusive"}

    api.add_version(agent.url, image="three", config=CONFIG)
    api.post("/agents/agent/versions/3/promote")
    tried = run(api, "low")
    assert (tried["verdict"], checks(tried)) == (None, {"no_regression": "inconclusive"})
    assert "10 of the earlier items were removed" in tried["gate"]["checks"][0]["detail"]

    assert checks(run(api)) == checks(run(api, "low")) == {"no_regression": "passed"}


def test_a_sample_tells_items_that_were_removed_from_those_that_were_not_drawn(api, serve):
    set_up(api, serve, MODELS, items=30, require=NO_REGRESSION)
    run(api)
    assert checks(run(api, "same", sample=8)) == {"no_regression": "passed"}

    remove(api, range(20, 30))

    assert [checks(run(api, "low", sample=size)) for size in (8, 50)] == [{"no_regression": "inconclusive"}] * 2
    assert checks(run(api, "low", items=[1, 2, 3, 4])) == {"no_regression": "passed"}


@pytest.mark.parametrize(
    ("change", "verdict"),
    [({"must_pass": False}, "failed"), ({"expected": "wrong"}, "inconclusive"), (None, "inconclusive")],
    ids=["unmarked", "edited", "removed"],
)
def test_an_item_that_had_to_pass_still_has_to_until_the_live_version_ran_without_it(api, serve, change, verdict):
    set_up(api, serve, MODELS, GUARDED, require=NO_REGRESSION)
    run(api)
    if change:
        api.patch("/datasets/cases/items/1", **change)
    else:
        remove(api, [0])

    assert checks(run(api, "not_zero")) == {"no_regression": "passed", "must_pass": verdict}
    assert checks(run(api, "not_zero", sample=5))["must_pass"] != "passed"

    if (live := run(api))["barred"]:
        api.post(f"/experiments/{live['id']}/accept")
    assert run(api, "not_zero")["gate"]["result"] == "passed"


def test_running_it_twice_does_not_clear_a_must_pass_item_that_broke(api, serve):
    agent = set_up(api, serve, echo, GUARDED, require=NO_REGRESSION)
    run(api)
    agent.behave = lambda call: {"output": call["input"] or "wrong"}

    assert [checks(run(api))["must_pass"] for _ in range(2)] == ["failed"] * 2
