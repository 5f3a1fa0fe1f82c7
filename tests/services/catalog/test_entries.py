"""Renaming, archiving and deleting break nothing, and let nothing pass."""

import threading

from tests.support.api import numbered
from tests.support.conversations import add_test, run_tests
from tests.support.judges import config, judged_eval, mark_all
from tests.support.projects import write_file, wrong_below
from tests.support.stand_ins import echo

URL = "http://127.0.0.1:9/never-called"
RENAMED = {"agents": "agent", "evals": "answers", "datasets": "cases", "evaluators": "tone", "models": "judge"}


def names(api, kind, **query):
    return [each["name"] for each in api.every(f"/{kind}", **query)]


def users(api, path):
    listed = api.get(f"{path}/dependents")["in_use_by"]
    assert api.refused(409, "DELETE", path)["in_use_by"] == listed
    return [(each["kind"], each["name"]) for each in listed]


def test_renaming_everything_keeps_baselines_marks_and_passed_tests(api, serve):
    judged_eval(api, serve, 3, require={"no_regression": True, "scores": {"good": 1}})
    version = api.add_version(serve(echo).url, config={"models": {"main": "judge"}})["version"]
    api.post(f"/agents/agent/versions/{version}/promote")
    api.post("/evaluators", name="any", kind="assertion", config={"checks": [{"name": "a", "op": "exists"}]})
    add_test(api, {"op": "evaluator", "evaluator": "any"})
    run_tests(api)
    before = api.run(pack_size=1000)
    mark_all(api, before, lambda _: True)

    for kind, name in [*RENAMED.items(), ("evaluators", "any")]:
        renamed = api.post(f"/{kind}/{name}/rename", name=f"new {name}")
        assert (renamed["name"], renamed["former_names"]) == (f"new {name}", [name])
        assert api.get(f"/{kind}/{name}") == renamed

    # Calling the same model by its new name makes no new judge.
    assert api.patch("/evaluators/new tone", config=config() | {"model": "new judge"})["version"] == 1
    after = api.run("new answers", pack_size=1000)
    compared = api.get(f"/experiments/{after['id']}/compare")
    assert (compared["baseline"]["id"], compared["changed_evaluators"], compared["pairs"]) == (before["id"], [], 3)
    assert after["gate"]["result"] == "passed"
    assert api.get(f"/experiments/{before['id']}")["dataset"] == "new cases"
    assert api.get("/evals/answers")["evaluators"] == ["new tone"]
    assert api.get("/agreement", evaluator="new tone")["criteria"][0]["marks"] == 3
    assert api.get("/agents/new agent/readiness")["ready"]
    api.post("/runs", runs=[{"id": "one", "agent": "agent", "input": 1, "output": 1}])
    assert (names(api, "agents"), api.every("/runs")[0]["agent"]) == (["new agent"], "new agent")

    api.put("/models/new judge", model="openai/another")
    versions = api.every("/evaluators/tone/versions")
    assert [(each["version"], each["config"]) for each in versions] == [(2, config()), (1, config())]


def test_who_may_take_a_former_name(api):
    api.add_eval(URL, numbered(1))
    for kind, name in (("agents", "agent"), ("datasets", "cases"), ("evaluators", "right")):
        api.post(f"/{kind}/{name}/rename", name="old")
    assert "still answers to" in api.refused(409, "POST", "/agents", {"name": "agent"})["detail"]
    api.refused(422, "PATCH", "/evals/answers", {"evaluators": ["right", "old"]})
    assert api.post("/datasets", name="cases")["items"] == api.get("/datasets/cases")["items"] == 0
    assert api.get("/evals/answers")["dataset"] == "old"
    api.refused(409, "POST", "/datasets/old/rename", {"name": "cases"})
    assert api.post("/agents/old/rename", name="agent")["former_names"] == ["old"]
    member = api.as_role("member")
    member.refused(403, "POST", "/agents/agent/rename", {"name": "mine"})
    member.post("/agents", name="typo")
    member.delete("/agents/typo")


def test_an_archived_entry_leaves_the_lists_and_rests_its_schedules(api, serve):
    judged_eval(api, serve, 1)
    api.post("/schedules", name="yearly", eval="answers", cron="@yearly")
    api.post("/agents/agent/archive")
    assert names(api, "evals") == []
    for kind, name in RENAMED.items():
        assert api.post(f"/{kind}/{name}/archive")["archived"]
        assert (names(api, kind), names(api, kind, archived=True)) == ([], [name])
    assert api.run()["summary"]["items_passed"] == 1
    assert "is archived" in api.refused(409, "POST", "/schedules/yearly/run")["detail"]
    for kind, name in RENAMED.items():
        api.post(f"/{kind}/{name}/restore")
        assert names(api, kind) == [name]


def test_what_is_in_use_stays_and_what_is_deleted_leaves_its_results(api, serve, server):
    judged_eval(api, serve, 2)
    test = add_test(api, {"op": "evaluator", "evaluator": "tone"})
    api.post("/schedules", name="yearly", eval="answers", cron="@yearly")
    api.put("/datasets/cases/collect-rule", agent="agent")
    past = api.run(pack_size=1000)
    runs = api.runs(past)
    api.post("/datasets/cases/items", items=[{"input": "never-run-okapi"}])
    api.post("/models/judge/rename", name="a/b")

    assert users(api, "/models/a/b") == [("evaluator", "tone"), ("test", str(test))]
    assert users(api, "/evaluators/tone") == [("eval", "answers"), ("test", str(test))]
    assert users(api, "/datasets/cases") == [("eval", "answers")]
    assert users(api, "/evals/answers") == [("schedule", "yearly")]
    assert users(api, "/agents/agent") == [("eval", "answers"), ("schedule", "yearly"), ("dataset", "cases")]

    for path in (
        "schedules/yearly",
        "evals/answers",
        "datasets/cases",
        "agents/agent",
        "evaluators/tone",
        "models/a/b",
    ):
        api.delete(f"/{path}")
        api.refused(404, "GET", f"/{path}")
    assert [names(api, kind) + names(api, kind, archived=True) for kind in RENAMED] == [[]] * 5
    now = api.get(f"/experiments/{past['id']}")
    assert (now["summary"], api.runs(past)) == (past["summary"], runs)
    assert now["agent"].startswith("agent (removed ")
    assert api.get(f"/agents/{now['agent']}")["deleted"]
    assert len(api.every(f"/datasets/{now['dataset']}/items", version=1)) == 2
    assert not server.sql("SELECT 1 FROM items WHERE input = '\"never-run-okapi\"'")
    api.refused(404, "POST", f"/evals/{now['eval']}/experiments", {})
    api.refused(409, "DELETE", f"/agents/{now['agent']}")
    # A namesake starts afresh, and the old one's scores and marks are not taken for its own.
    assert api.post("/evaluators", name="tone", kind="reference")["version"] == 2
    assert api.post("/agents", name="agent")["live"] is None


def test_a_running_experiment_and_a_live_version_keep_what_they_use(api, serve):
    go_on = threading.Event()
    api.add_model(URL, name="main")
    url = serve(lambda call: go_on.wait(60) and echo(call)).url
    api.add_eval(url, numbered(1), version={"config": {"models": {"main": "main"}}})
    running = api.start()
    api.patch("/evals/answers", evaluators=[])
    assert users(api, "/evaluators/right") == users(api, "/evals/answers") == [("experiment", running)]
    assert users(api, "/models/main") == [("agent", "agent"), ("experiment", running)]
    go_on.set()
    assert api.wait(running)["summary"]["items_passed"] == 1


def test_an_eval_file_keeps_its_rows_and_its_baseline(project, api, serve):
    write_file(project, serve(echo).url)
    first = project.run()
    assert api.get("/datasets/cases")["project"] == "project"
    for kind, name in (("agents", "a"), ("evals", "answers"), ("datasets", "cases"), ("evaluators", "right")):
        api.post(f"/{kind}/{name}/rename", name="renamed")
    api.post("/datasets", name="cases")

    assert "is in use" in project.call("datasets", "delete", "renamed", "--yes", code=2)
    assert "1 past experiment" in project.call("evals", "delete", "renamed", "--yes")

    # Deleting the eval must not make the next run a first one, which needs no baseline.
    assert project.run()["comparison"]["baseline"]["id"] == first["id"]
    assert (names(api, "agents"), names(api, "evaluators")) == (["renamed"], ["renamed"])
    assert (names(api, "datasets"), api.get("/evals/answers")["dataset"]) == (["renamed", "cases"], "renamed")


def test_deleting_an_agent_does_not_clear_a_regression(project, api):
    first = project.write(cases=range(8), eval_more="require: {no_regression: true}").run()
    api.ok("DELETE", "/evals/answers")
    api.ok("DELETE", "/agents/a")
    (project.folder / "agent.py").write_text(wrong_below(8))

    report = project.call("run", "--promote", code=3)

    assert f"took the place of the one that {first['id']} ran" in " ".join(report.split())


def test_an_eval_file_with_a_setting_that_would_be_ignored_is_refused(project):
    evaluator = {"name": "right", "kind": "reference", "config": {"tolerance": 5}}
    write_file(project, "http://127.0.0.1:9", evaluator=evaluator)
    assert "tolerance" in project.call("run", code=2)
