"""An experiment that an outage spoiled, or that was cut short, must not make another look good or bad."""

from aiohttp import web

from tests.support.api import numbered
from tests.support.comparisons import CONFIG, by_model, compare, derive, judge, run, set_up
from tests.support.stand_ins import verdicts

MODELS = by_model(base=lambda n: n < 20, good=lambda n: n > 0, bad=lambda n: n < 5)


def unsteady(api, serve):
    """Returns the set of inputs for which the agent is away."""
    away = set()
    agent = serve(lambda call: web.Response(status=503) if call["input"] in away else MODELS(call))
    target = {"kind": "http", "url": agent.url, "patience": 0.2}
    api.add_eval(agent.url, numbered(40), version={"image": "one", "config": CONFIG, "target": target})
    return away


def test_an_outage_is_passed_over_as_a_baseline_until_it_is_retried(api, serve):
    away = unsteady(api, serve)
    sound = run(api)
    away.update(range(40))
    outage = run(api)
    away.clear()
    assert (outage["summary"]["unreached"], compare(api, outage)["verdict"]) == (40, "worse")

    bad = run(api, "bad")
    result = compare(api, bad)
    assert (result["baseline"]["id"], result["verdict"], result["broken"]) == (sound["id"], "worse", 15)

    retried = derive(api, outage, "retry")
    assert compare(api, run(api, "bad"))["baseline"]["id"] == retried["id"]


def test_a_rescore_that_the_judge_spoiled_does_not_replace_its_source(api, serve):
    model = serve(lambda _: web.Response(status=401))
    api.add_model(model.url)
    set_up(api, serve, MODELS, items=12)
    base = run(api)
    api.patch("/evals/answers", evaluators=["right", api.post("/evaluators", **judge())["name"]])
    assert derive(api, base, "rescore")["summary"]["faults"]["judge"] == 12
    model.behave = lambda _: verdicts(tone=True)

    bad = run(api, "bad")

    assert compare(api, bad)["baseline"]["id"] == base["id"]
    derive(api, base, "rescore")
    assert compare(api, bad)["broken"] == 7


def test_what_the_only_baseline_never_ran_is_not_fixed(api, serve):
    away = unsteady(api, serve)
    away.update(range(15))
    run(api)
    away.clear()

    result = compare(api, run(api))

    assert (result["verdict"], result["fixed"], result["pairs"]) == ("undecided", 0, 25)
    assert result["left_out"]["platform"] == 15


def test_the_matrix_sets_no_cut_short_count_of_items_against_a_whole_one(api, serve):
    set_up(api, serve, MODELS)
    first = run(api)
    run(api, "good", max_cost=0.05, concurrency=1)
    run(api, "good")

    columns = api.get(f"/evals/{first['eval']}/matrix")["columns"]

    assert [column["items_passed"]["difference"] for column in columns] == [None, None, 39 / 40 - 20 / 40]


def test_a_version_made_from_an_override_is_settled_against_that_experiment(api, serve):
    set_up(api, serve, MODELS)
    winner = run(api, "good")
    version = api.post(f"/experiments/{winner['id']}/candidate")["version"]
    api.post(f"/agents/{winner['agent']}/versions/{version}/promote")

    result = compare(api, run(api, "bad", stop_early=True))

    assert (result["baseline"]["id"], result["verdict"]) == (winner["id"], "worse")
