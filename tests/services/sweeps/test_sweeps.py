import asyncio

import pytest

from services.experiments.variants import change_in
from tests.support.api import EXACT, numbered
from tests.support.comparisons import compare
from tests.support.data import public_json
from tests.support.numbers import add_eval, output_as_score
from tests.support.server import eventually

MODELS = {
    "base": lambda n: 0.2,
    "good": lambda n: 0.9 - n % 2 / 10,
    "twin": lambda n: 0.8 + n % 2 / 10,
    "down": lambda n: None,
}


def start(api, *models, **options):
    return api.post("/evals/answers/sweeps", grid={"params.model": list(models)}, **options)["id"]


def sweep(api, *models, **options):
    found = api.get(f"/sweeps/{start(api, *models, **options)}", wait=600)
    assert found["status"] == "completed", found
    return found


def test_a_race_drops_the_worse_and_its_winner_becomes_a_candidate(api, serve):
    agent = add_eval(api, serve, 300, [output_as_score(serve)], MODELS)

    found = sweep(api, "base", "good", "down", concurrency=6)

    assert (found["best"], found["goal"]) == ([{"params": {"model": "good"}}], "quality")
    ranked = [(each["rank"], each["name"], each["standing"]) for each in found["variants"]]
    assert ranked == [
        (1, "model=good", "best"),
        (2, "model=base", "beaten by model=good"),
        (3, "model=down", "beaten by model=good"),
    ]
    assert len(agent.calls) == found["agent_calls"] < 100
    assert (agent.most_in_flight <= 6, found["cost"]) == (True, pytest.approx(len(agent.calls) / 100))
    assert api.post(f"/sweeps/{found['id']}/candidate")["config"]["params"] == {"model": "good"}
    assert [each["id"] for each in api.every("/sweeps", eval="answers")] == [found["id"]]


@pytest.mark.parametrize("race", [True, False])
def test_variants_that_cannot_be_told_apart_are_all_best(api, serve, race):
    add_eval(api, serve, 30, [output_as_score(serve)], MODELS)

    found = sweep(api, "twin", "base", "good", race=race)

    assert {each["params"]["model"] for each in found["best"]} == {"good", "twin"}
    assert "cannot be told apart" in found["message"]
    assert (found["agent_calls"] == 90) is not race


def test_pass_rates_are_raced_and_a_figure_of_the_dataset_is_not(api, serve):
    models = {"base": lambda n: n % 2, "wrong": lambda n: 0}
    items = [{"input": n, "expected": n % 2} for n in range(80)]
    add_eval(api, serve, items, [EXACT, {"name": "class", "kind": "classification"}], models)

    raced, whole = sweep(api, "wrong", "base"), sweep(api, "wrong", "base", goal="macro_f1")

    assert raced["best"] == whole["best"] == [{"params": {"model": "base"}}]
    assert (raced["agent_calls"] < 160, whole["agent_calls"], whole["race"]) == (True, 160, False)


def test_a_variant_that_crashes_on_its_hard_items_is_not_named(api, serve):
    models = {"base": lambda n: 90 if n % 2 else 10, "half": lambda n: None if n % 2 else 10 + n / 100}
    add_eval(api, serve, 40, [output_as_score(serve, lower_is_better=True)], models)

    started = api.post("/evals/answers/sweeps", grid={"params.model": list(models)}, race=False)
    found = api.get(f"/sweeps/{started['id']}", wait=60)

    assert [each["standing"] for each in found["variants"]] == ["best", "worse, or too many errors"]
    assert found["best"] == [{"params": {"model": "base"}}]


def test_one_max_cost_and_one_estimate_cover_all_variants(api, serve):
    agent = add_eval(api, serve, 200, [output_as_score(serve)], MODELS)

    found = sweep(api, "good", "twin", race=False, max_cost=0.3, concurrency=2)

    assert 30 <= len(agent.calls) <= 34
    assert "max_cost" in found["message"]
    estimate = api.post("/evals/answers/sweeps/estimate", grid={"params.model": ["good", "twin", "base"]})
    assert (estimate["runs"], estimate["cost"]) == (600, pytest.approx(6))


def test_one_cancel_stops_all_variants(api, serve):
    agent = add_eval(api, serve, numbered(20), [EXACT], MODELS)
    agent.behave = lambda _: asyncio.sleep(600)
    started = start(api, "good", "twin")
    eventually(lambda: agent.calls)

    found = api.post(f"/sweeps/{started}/cancel")

    assert {each["status"] for each in (found, *found["variants"])} == {"cancelled"}
    assert "no best variant" in api.refused(409, "POST", f"/sweeps/{started}/candidate")["detail"]


def test_a_bad_request_starts_nothing(api, serve):
    add_eval(api, serve, numbered(2), [EXACT], MODELS)
    bad = {
        "2 to 50": {"params.model": ["a"]},
        "same override": {"params.model": ["a", "a"]},
        "no such key": {"params.k": [1, 2]},
    }
    for cause, grid in (bad | {"params.KEY": {"model": ["a", "b"]}}).items():
        assert cause in api.refused(422, "POST", "/evals/answers/sweeps", {"grid": grid})["detail"]
    assert api.every("/experiments") == api.every("/sweeps") == []


def test_long_values_are_named_by_where_they_differ():
    config = {"prompts": {"system": "You are a helpful assistant for a shop. Be kind. Never promise a refund."}}
    texts = (config["prompts"]["system"].replace("kind", word) for word in ("brief", "formal"))
    names = [change_in(config, {"prompts": {"system": text}}).partition(" #")[0] for text in texts]
    assert names == ['system="…brief. Never promise a refund."', 'system="…formal. Never promise a refund."']


def alpaca(api, serve):
    rows = public_json("alpaca-eval/preferences.jsonl")
    models = {model: lambda at, model=model: rows[at]["scores"][model] for model in rows[0]["scores"]}
    add_eval(api, serve, len(rows), [output_as_score(serve)], models)
    return list(models)


def test_the_published_means_of_twelve_models(api, serve):
    found = sweep(api, *alpaca(api, serve), race=False, concurrency=200)

    means = [round(100 * each["value"], 2) for each in found["variants"]]
    assert sorted(means) == [2.59, 4.16, 5.83, 7.42, 9.18, 9.23, 12.76, 15.73, 16.13, 16.99, 17.19, 29.92]
    ids = {each["override"]["params"]["model"]: {"id": each["experiment"]} for each in found["variants"]}
    concise = compare(api, ids["claude-2.1"], ids["claude-2.1_concise"])
    assert (concise["verdict"], concise["interval"]) == ("better", pytest.approx([0.045, 0.085], abs=0.001))
    assert compare(api, ids["claude-2"], ids["claude-2.1"])["verdict"] == "undecided"


def test_a_race_of_twelve_models_takes_a_quarter_of_the_calls(api, serve):
    models = alpaca(api, serve)
    started = [start(api, *models, seed=seed, concurrency=48) for seed in range(3)]

    found = [api.get(f"/sweeps/{each}", wait=600) for each in started]

    assert [each["best"] for each in found] == [[{"params": {"model": "FuseChat-Llama-3.2-1B-Instruct"}}]] * 3
    assert sorted(each["agent_calls"] / each["runs"] for each in found)[1] <= 0.25
