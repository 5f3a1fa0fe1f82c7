"""The gate as the server decides and keeps it, and which run is the baseline."""

from aiohttp import web

from tests.support.api import EXACT, numbered
from tests.support.comparisons import by_model, compare, derive, run, set_up
from tests.support.production import deliveries
from tests.support.stand_ins import echo

NO_REGRESSION = {"no_regression": True}
MODELS = by_model(base=lambda n: n < 40, good=lambda n: True, bad=lambda n: False)


def wrong(call):
    return {"output": "wrong"}


def gate(experiment):
    return experiment["gate"]["result"]


def again(api, experiment):
    return api.get(f"/experiments/{experiment['id']}")


def test_only_an_eval_with_a_requirement_has_a_gate(api, serve):
    set_up(api, serve, MODELS, items=50)
    assert (run(api)["gate"], api.get("/evals/answers")["require"]) == (None, None)

    assert api.patch("/evals/answers", require={"p95": 60})["require"] == {"p95": 60}
    ended = run(api)

    assert [(each["name"], each["verdict"]) for each in ended["gate"]["checks"]] == [
        ("items_passed", "failed"),
        ("p95", "passed"),
    ]
    listed, column = api.every("/experiments")[0], api.get("/evals/answers/matrix")["columns"][-1]
    assert (gate(listed), gate(column), listed["verdict"]) == ("failed", "failed", "undecided")
    assert api.patch("/evals/answers", require=None)["require"] is None
    assert again(api, ended)["gate"] == ended["gate"]
    assert (
        "require.items_passed"
        in api.refused(422, "PATCH", "/evals/answers", {"require": {"items_passed": 90}})["detail"]
    )


def test_a_short_run_does_not_replace_a_whole_baseline(api, serve):
    agent = set_up(api, serve, echo, items=50, require=NO_REGRESSION)
    whole = run(api)
    for item in range(4, 51):
        api.delete(f"/datasets/cases/items/{item}")
    assert gate(run(api)) == "passed"
    api.post("/datasets/cases/items", items=numbered(50)[3:])
    agent.behave = wrong

    broken = run(api)

    assert (gate(broken), compare(api, broken)["baseline"]["id"]) == ("failed", whole["id"])


def test_a_baseline_of_three_items_cannot_clear_fifty(api, serve):
    agent = set_up(api, serve, echo, items=3, require=NO_REGRESSION)
    run(api)
    api.post("/datasets/cases/items", items=numbered(50)[3:])
    agent.behave = wrong

    for _ in range(2):
        (check,) = run(api)["gate"]["checks"]
        assert check["verdict"] == "inconclusive"
        assert "no result for 47 of 50 items" in check["detail"]


def test_three_new_failing_items_among_seventy_pass(api, serve):
    set_up(api, serve, by_model(base=lambda n: n < 67), items=67, require=NO_REGRESSION)
    run(api)
    api.post("/datasets/cases/items", items=numbered(70)[67:])

    grown = run(api)

    assert (gate(grown), grown["summary"]["items_passed"], grown["barred"]) == ("passed", 67, False)


def test_a_worse_run_is_no_baseline_until_a_person_accepts_it(api, serve):
    agent = set_up(api, serve, echo, items=12, require=NO_REGRESSION)
    good = run(api)
    agent.behave = wrong
    first, second = run(api), run(api)
    assert [(gate(each), compare(api, each)["baseline"]["id"]) for each in (first, second)] == [
        ("failed", good["id"])
    ] * 2
    for role in ("viewer", "builder"):
        api.as_role(role).refused(403, "POST", f"/experiments/{first['id']}/accept")
    api.refused(409, "POST", f"/experiments/{run(api, sample=2)['id']}/accept")

    accepted = api.as_role("member").post(f"/experiments/{first['id']}/accept")

    assert (accepted["barred"], accepted["accepted_by"], gate(accepted)) == (False, "member", "failed")
    third = run(api)
    assert (gate(third), compare(api, third)["baseline"]["id"]) == ("passed", first["id"])
    assert gate(again(api, second)) == "failed"


def test_a_worse_version_that_was_promoted_by_hand_has_not_had_its_first_run(api, serve):
    agent = set_up(api, serve, MODELS, items=12, require=NO_REGRESSION)
    run(api)
    api.add_version(agent.url, image="two", config={"models": {"main": "bad"}})
    worse = run(api, version=2)
    api.post("/agents/agent/versions/2/promote")

    rerun = run(api)

    assert gate(rerun) == "inconclusive"
    assert worse["id"] in api.refused(404, "GET", f"/experiments/{rerun['id']}/compare")["detail"]


def test_a_change_that_was_tried_first_is_decided_when_the_baseline_comes(api, serve):
    receiver = serve(lambda event: {})
    api.post("/webhooks", name="hook", url=receiver.url, events=["experiment.regressed"])
    set_up(api, serve, MODELS, items=12, require=NO_REGRESSION)
    early = run(api, "bad")
    assert (gate(early), early["verdict"]) == ("inconclusive", None)

    run(api)

    assert (gate(again(api, early)), again(api, early)["verdict"]) == ("failed", "worse")
    (sent,) = deliveries(api, "hook", 1)
    assert (sent["payload"]["data"]["id"], gate(sent["payload"]["data"])) == (early["id"], "failed")


def test_changing_an_evaluator_does_not_let_a_broken_run_become_the_baseline(api, serve):
    agent = set_up(api, serve, echo, items=12, require=NO_REGRESSION)
    good = run(api)
    api.patch("/evaluators/right", config={"mode": "number"})
    agent.behave = wrong
    tried = [run(api), run(api)]
    assert [gate(each) for each in tried] == ["inconclusive"] * 2

    derive(api, good, "rescore")

    assert [gate(again(api, each)) for each in tried] == ["failed"] * 2


def test_a_worse_score_is_a_regression_whatever_the_items_do(api, serve):
    def answer(call):
        n, model = call["input"], call["context"]["config"]["models"]["main"]
        a, b = {"base": (False, True), "lost": (False, n < 2), "traded": (True, n < 25)}[model]
        return {"output": {"a": a, "b": b}}

    set_up(
        api, serve, answer, [{"input": n, "expected": {"a": True, "b": True}} for n in range(50)], require=NO_REGRESSION
    )
    run(api)

    for model, items_verdict, broken in [("lost", "undecided", 48), ("traded", "better", 25)]:
        tried = run(api, model)
        found = compare(api, tried)
        assert (gate(tried), found["verdict"], found["items_verdict"]) == ("failed", "worse", items_verdict)
        assert found["message"].startswith("Worse than")
        assert f"on b ({broken} broken)" in found["message"]


def test_a_field_or_an_evaluator_that_fits_no_item_leaves_it_inconclusive(api, serve):
    misspelt = EXACT | {"config": {"fields": ["vendor.name", "vendor.cty"]}}
    case = {"vendor": {"name": "Acme", "city": "Oslo"}}
    set_up(api, serve, echo, [{"input": case, "expected": case}], evaluators=[misspelt], require={})
    assert [(each["verdict"], each["names"]) for each in run(api)["gate"]["checks"]][1] == (
        "inconclusive",
        "vendor.cty",
    )

    api.post("/evaluators", name="rules", kind="assertion", config={"checks": [{"name": "there", "op": "exists"}]})
    api.patch("/evals/answers", evaluators=["right", "rules"])
    api.patch("/datasets/cases/items/1", expected=None)

    unlabelled = run(api)
    assert (gate(unlabelled), unlabelled["gate"]["checks"][1]["names"]) == ("inconclusive", "right")


def test_calls_that_were_never_made_meet_no_limit(api, serve):
    agent = serve(lambda call: web.Response(status=503) if call["input"] > 4 else MODELS(call))
    version = {"config": {"models": {"main": "base"}}, "target": {"patience": 0.1}}
    api.add_eval(agent.url, numbered(10), version=version, require={"items_passed": 0.5, "cost": 1, "p95": 60})

    assert [each["verdict"] for each in run(api)["gate"]["checks"]] == ["passed", "inconclusive", "inconclusive"]


def test_a_promoted_override_is_the_baseline_of_later_runs(api, serve):
    set_up(api, serve, MODELS, items=50, require=NO_REGRESSION)
    run(api)
    winner = run(api, "good")
    api.post(f"/agents/agent/versions/{api.post('/experiments/' + winner['id'] + '/candidate')['version']}/promote")

    assert compare(api, run(api, "bad"))["baseline"]["id"] == compare(api, run(api))["baseline"]["id"] == winner["id"]


def test_a_schedule_shows_its_last_gate_and_keeps_failing(api, serve):
    agent = set_up(api, serve, echo, items=12, require=NO_REGRESSION)
    api.post("/schedules", name="nightly", eval="answers", cron="@yearly")

    def turn():
        api.wait(api.post("/schedules/nightly/run")["id"])
        found = api.get("/schedules/nightly")
        return found["last_gate"]["result"], found["last_verdict"]

    assert turn() == ("passed", None)
    agent.behave = wrong
    assert [turn(), turn()] == [("failed", "worse")] * 2
