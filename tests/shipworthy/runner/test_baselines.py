"""Ways in which a bad agent could get past `no_regression`, through the real command."""

import json

from shipworthy.reports.files import saved_in
from tests.support.projects import ECHO, wrong_below

NO_REGRESSION = "require: {no_regression: true}"
CRASH = "def agent(x): raise RuntimeError"


def write(project, agent, items=12, require=NO_REGRESSION):
    return project.write(agent, range(items), eval_more=require)


def test_items_that_the_baseline_lacks_are_named_in_the_summary(project):
    write(project, ECHO, 3).run()

    write(project, wrong_below(50), 50).run("--markdown", "summary.md", code=3)

    verdict = (project.folder / "summary.md").read_text().partition("###")[0]
    assert "Left out: 47 items new or changed" in verdict
    assert "no result for 47 of 50 items" in verdict


def test_a_branch_without_a_baseline_passes_only_if_next_to_nothing_fails(project):
    for _ in range(2):
        assert "no baseline" in write(project, wrong_below(12)).call("run", "--branch", "fix", code=3)
    write(project, ECHO).run("--branch", "fix")


def test_promoting_needs_a_baseline_whatever_is_required(project, api):
    write(project, ECHO, 1).run()

    said = write(project, wrong_below(10), 30, "require: {items_passed: 0.5}").call("run", "--promote", code=3)

    assert ("Not promoted" in said, api.get("/agents/a")["live"]) == (True, 1)


def test_the_command_says_how_to_accept_a_run(project):
    write(project, wrong_below(20), 2).run()
    said = write(project, wrong_below(20), 20).call("run", code=3)
    assert "experiments accept" in project.call("run", "--promote", code=3)
    command = said[said.index("experiments accept") :].split()[:3]

    project.call(*command)

    project.run()
    assert "inconclusive" in project.call("experiments", "show", command[2])
    assert "inconclusive" in project.call("experiments", "list")


def test_a_cached_report_outlasts_bad_runs_on_the_main_branch(project, server):
    def job(agent, *more, code):
        """Each job has a server that knows no earlier run."""
        project.env["SHIPWORTHY_TOKEN"] = server.new_environment().token
        cached = ["--baseline", "report.json"] * (project.folder / "report.json").exists()
        return write(project, agent).run("--json-file", "report.json", *cached, *more, code=code)

    job(CRASH, code=3)
    good = job(ECHO, code=0)
    job(CRASH, code=3)
    for more in ([], ["--accept"]):
        assert job(wrong_below(12), *more, code=1)["comparison"]["baseline"]["id"] == good["id"]
    job(wrong_below(12), code=0)
    assert json.loads((project.folder / "report.json").read_text())["kept_baselines"] == {}


def test_removing_the_items_that_a_new_agent_fails_does_not_clear_it(project):
    write(project, ECHO, 30).run()

    said = project.write(wrong_below(15), range(15, 30), eval_more=NO_REGRESSION).call("run", code=3)

    assert "15 of the earlier items were removed" in " ".join(said.split())
    project.write(ECHO, range(15, 30), eval_more=NO_REGRESSION).run()
    project.write(wrong_below(15), range(15, 30), eval_more=NO_REGRESSION).run()


def test_editing_an_evaluator_does_not_make_a_new_agent_the_saved_baseline(project):
    def job(agent, fields, code):
        project.write(agent, range(12), eval_more=NO_REGRESSION, fields=fields)
        project.run("--json-file", "report.json", "--baseline", "report.json", code=code)

    write(project, ECHO).run("--json-file", "report.json")
    for agent, code in [(wrong_below(12), 3), (wrong_below(12), 3), (ECHO, 3), (ECHO, 0)]:
        job(agent, "all, mode: normalized", code)


def test_waiting_for_an_experiment_gives_its_gates_exit_code(project):
    failed = project.write(wrong_below(1), range(2)).run(code=1)

    project.call("experiments", "show", failed["id"])
    project.call("experiments", "show", failed["id"], "--wait", code=1)


def test_a_run_that_breaks_off_leaves_an_older_report_its_baseline_but_not_its_verdict(project):
    report = project.folder / "report.json"
    project.write().call("run", "--json-file", report)
    before, saved = json.loads(report.read_text()), saved_in(report)
    project.write("not Python").call("run", "--json-file", report, code=2)
    assert (before["verdict"], list(saved.baselines)) == ("passed", ["answers"])
    assert json.loads(report.read_text()) == before | {"verdict": None}
    assert saved_in(report) == saved
