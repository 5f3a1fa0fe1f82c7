"""A branch's run is compared with the main branch, and changes nothing there."""

import json
import socket

from shipworthy import Client
from shipworthy.evalfile.loader import load
from shipworthy.evalfile.request import apply
from tests.support.projects import ECHO, Project, expects_word, git, greeter, repository, write_file, wrong_below
from tests.support.stand_ins import chat_reply, echo

NO_REGRESSION = "require: {no_regression: true}"
SHARED = ["/datasets", "/datasets/cases/items", "/datasets/cases/versions", "/evaluators", "/evals", "/models"]
SHARED += ["/experiments", "/agents/a", "/agents/a/deployments", "/agents/a/tests", "/agents/a/test-runs"]


def shared(api):
    matrix = [column["id"] for column in api.get("/evals/answers/matrix")["columns"]]
    return [matrix, *map(api.get, SHARED)]


def test_a_branch_changes_nothing_that_others_see(repo, api, serve):
    url = serve(greeter).url
    tests = [expects_word("kept", "hello"), expects_word("edited", "hell"), expects_word("dropped", "he")]
    main = write_file(repo, url, tests=tests).json("run")["evals"]
    before, readiness = shared(api), api.get("/agents/a/readiness")
    assert readiness["ready"]

    git(repo.folder, "checkout", "-q", "-b", "fix")
    tests = [expects_word("new", "hello"), expects_word("kept", "hello"), expects_word("edited", "goodbye")]
    stricter = {"name": "right", "kind": "reference", "config": {"fields": "all", "mode": "normalized"}}
    write_file(repo, url, cases=(2, 3, 4), model="openai/two", tests=tests, evaluator=stricter)
    evaluated, tested = repo.json("run", code=1)["evals"]
    assert [run["input"] for run in evaluated["runs"]] == [2, 3, 4]
    rescored = api.get(f"/experiments/{evaluated['comparison']['baseline']['id']}")
    assert (evaluated["branch"], rescored["branch"], rescored["source"]) == ("fix", "fix", main[0]["id"])
    assert evaluated["comparison"]["baseline"]["branch"] is None
    assert "of the branch" not in evaluated["comparison"]["message"]
    assert (evaluated["comparison"]["changed_evaluators"], evaluated["evaluators"][0]["version"]) == ([], 0)
    results = {test["name"]: test["result"] for test in tested["tests"]}
    assert results == {"new": "passed", "kept": "passed", "edited": "failed"}

    write_file(repo, url, tests=[expects_word("kept", "hello"), expects_word("dropped", "never")]).call("run", code=1)
    assert (shared(api), api.get("/agents/a/readiness")) == (before, readiness)
    assert api.get(f"/experiments/{evaluated['id']}")["eval"] == "answers"
    assert len(repo.json("experiments", "list", "--branch", "fix")) == 5
    assert "--promote is for the main branch" in repo.call("run", "--promote", code=2)


def test_a_branchs_failure_does_not_stand_against_publishing(repo, api, serve):
    agent = serve(greeter)
    write_file(repo, agent.url, tests=[expects_word("greets", "hello")]).call("run")
    agent.behave = lambda call: {"output": "no"}
    repo.call("run", "--branch", "fix", code=1)
    assert api.get("/agents/a/readiness")["ready"]


def test_a_clones_branch_is_gated_by_the_main_branchs_run(repo, api, tmp_path):
    main = repo.write(cases=range(30), eval_more=NO_REGRESSION).run()
    git(repo.folder, "add", ".")
    git(repo.folder, "commit", "-qm", "Add the agent")
    clone = Project(tmp_path / "clone", repo.env)
    git(tmp_path, "clone", "-q", repo.folder, "clone")
    git(clone.folder, "checkout", "-q", "-b", "fix")
    for _ in range(2):
        found = clone.write(wrong_below(12), range(31), eval_more=NO_REGRESSION).run(code=1)["comparison"]
        assert (found["verdict"], found["broken"], found["baseline"]["id"]) == ("worse", 12, main["id"])
    assert repo.run()["comparison"]["baseline"]["id"] == main["id"]

    # The baseline is re-scored for the branch alone.
    before = shared(api)
    changed = clone.write(wrong_below(12), range(30), eval_more=NO_REGRESSION, fields="all, mode: normalized")
    assert changed.run(code=1)["comparison"]["verdict"] == "worse"
    assert shared(api) == before


def test_one_who_never_runs_on_main_is_compared_with_their_last_run(project, api):
    repository(project.folder, "work")
    first = project.write().run()
    for _ in range(2):
        assert project.write(wrong_below(2)).run(code=1)["comparison"]["baseline"]["id"] == first["id"]
    assert (api.every("/evals"), api.every("/datasets"), api.get("/agents/a")["live"]) == ([], [], None)


def test_a_branch_calls_its_own_model_address_and_evaluator(project, api, serve):
    live, preview = serve(echo), serve(echo)
    write_file(project, live.url, image="same").run()
    (project.folder / "checks.py").write_text("def small(output): return output < 5")
    write_file(project, preview.url, image="same", evaluator={"name": "small", "python": "checks.py:small"})
    assert project.run("--branch", "fix")["summary"]["scores"]["small"]["passed"] == 2
    api.run()
    assert (len(live.calls), len(preview.calls)) == (4, 2)
    # With every address of the main branch down, its calls still do not go to the branch.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        away = f"http://127.0.0.1:{closed.getsockname()[1]}"
        down = api.add_version(away, "a", {"patience": 0}, image="same")["version"]
        api.add_version(away, "a", image="same")
        assert (api.run(version=down)["summary"]["outcomes"]["error"], len(preview.calls)) == (2, 2)

    grader, model = serve(lambda call: {"passed": True}), serve(lambda call: chat_reply("hi"))
    code = {"name": "graded", "kind": "code", "config": {"url": grader.url, "headers": {"X-Key": "k"}}}
    own = {"model": "openai/own", "api_base": model.url, "api_key": "own-key"}
    write_file(project, None, model=own, evaluator=code, prompt={"model": "m"}).run("--branch", "fix")
    assert (model.headers[0]["Authorization"], grader.headers[0]["X-Key"]) == ("Bearer own-key", "k")
    assert api.get("/models/m")["model"] == "openai/one"


def test_production_never_falls_back_on_the_address_of_a_branchs_version(project, api, serve):
    preview = serve(echo)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        api.add_agent(f"http://127.0.0.1:{closed.getsockname()[1]}", "a", {"patience": 0}, image="same")
        write_file(project, preview.url, image="same", config={"prompts": {"system": "New."}}).run("--branch", "fix")

        real = api.ok("POST", "/agents/a/runs", {"input": 1}, params={"wait": 60})

    assert (real["status"], len(preview.calls)) == ("failed", 2)


def test_each_start_tests_its_own_file_whatever_was_applied_since(project, api, serve):
    client, applied = Client(api.url, api.token), []
    for word in ("one", "two"):
        model = {"model": "openai/m", "api_base": serve(lambda call, word=word: chat_reply(word)).url, "api_key": "k"}
        rule = {
            "name": "says",
            "kind": "assertion",
            "config": {"checks": [{"name": "says", "op": "contains", "value": word}]},
        }
        write_file(
            project,
            None,
            cases=[word],
            model=model,
            evaluator=rule,
            prompt={"model": "m"},
            tests=[expects_word("t", word)],
        )
        applied.append(apply(client, load(project.folder / "shipworthy.yaml"), {}))
    assert apply(client, load(project.folder / "shipworthy.yaml"), {}) == applied[1]
    for word, each in zip(("one", "two"), applied, strict=True):
        for route in ("evals/answers/experiments", "test-runs"):
            (run,) = api.runs(api.wait(api.post(f"/snapshots/{each['snapshot']}/{route}")["id"]))
            assert (run["outcome"], run["output"]) == ("passed", word)
            assert run["input"] in (word, ["hi"])


def test_a_removed_eval_is_gone_and_comes_back_with_its_history(project, api):
    first = project.write().run()
    api.post("/evals", name="by hand", agent="a", dataset="cases", evaluators=["right"])
    file = project.folder / "shipworthy.yaml"
    file.write_text(file.read_text().replace("answers", "renamed"))
    project.run()
    assert [each["name"] for each in api.every("/evals")] == ["by hand", "renamed"]
    assert api.get(f"/experiments/{first['id']}")["eval"].startswith("answers (removed")
    assert project.write().run()["comparison"]["baseline"]["id"] == first["id"]


def test_a_file_keeps_its_rows_when_it_joins_a_repository(project, api):
    first = project.write().run()
    repository(project.folder)
    assert project.run("--branch", "fix")["comparison"]["baseline"]["id"] == first["id"]
    git(project.folder, "remote", "add", "origin", "git@example.com:acme/agents.git")
    assert project.write(ECHO, [1, 3]).run()["eval"] == "answers"
    assert [item["input"] for item in api.every("/datasets/cases/items")] == [1, 3]


def test_edits_that_run_at_once_each_test_their_own_cases(project, tmp_path):
    edits = [Project(tmp_path / f"edit{number}", project.env).write(cases=[number]) for number in range(4)]
    for each in edits:
        file = each.folder / "shipworthy.yaml"
        file.write_text(f"project: one\n{file.read_text()}")
    running = [each.start("run", "--json", "--branch", ("main", "fix")[at % 2]) for at, each in enumerate(edits)]
    reports = [json.loads(process.communicate()[0])["evals"][0] for process in running]
    assert [[run["output"] for run in report["runs"]] for report in reports] == [[0], [1], [2], [3]]


def test_a_job_without_a_server_calls_a_model_that_only_its_branch_names(tmp_path, env, serve):
    model = {"model": "openai/own", "api_base": serve(lambda call: chat_reply("hi")).url, "api_key": "k"}
    job = write_file(Project(tmp_path / "job", env), None, cases=["hi"], model=model, prompt={"model": "m"})
    process = job.start("run", "--branch", "fix")
    try:
        process.communicate(timeout=150)
    finally:
        process.terminate()
    assert process.returncode == 0
