"""What a newcomer is told, on the usual path and beside it."""

from shipworthy.evalfile.loader import load
from tests.support.projects import ECHO, Project, wrong_below

LENIENT = "require: {items_passed: 0}"


def test_each_report_says_what_the_baseline_is_and_how_to_move_it(project):
    def run(agent):
        return project.write(agent, range(30), eval_more=LENIENT).call("run")

    assert "It becomes the baseline" in run(wrong_below(20))
    better = run(wrong_below(1))
    assert "the live version, v1, until you promote" in better
    assert "shipworthy agents promote a 2" in better
    project.call("agents", "promote", "a", "v2")
    assert "promote" not in run(wrong_below(1))

    worse = run(wrong_below(15))
    assert "add `no_regression: true`" in worse
    assert "agents promote" not in worse
    _group, *outcomes = [line.split(maxsplit=2)[2] for line in worse.splitlines() if "got -1" in line]
    assert [each.startswith("failed (broken)") for each in outcomes] == [True] * 14 + [False]


def test_a_run_of_nothing_but_errors_does_not_replace_the_baseline(project):
    agent = "import os\ndef agent(x): return x if not os.environ.get('DOWN') else 1 / 0"
    sound = project.write(agent, range(30)).run()
    project.env["DOWN"] = "1"
    assert "30 errors count against it" in project.call("run", code=3)
    found = project.write(wrong_below(15), range(30), eval_more="require: {no_regression: true}").run(code=1)
    assert (found["comparison"]["baseline"]["id"], found["comparison"]["broken"]) == (sound["id"], 15)


def test_init_keeps_an_agent_that_is_there(project):
    (project.folder / "agent.py").write_text(ECHO)
    assert "shipworthy init" in project.call("run", code=2)
    assert "not an eval file" in project.call("run", "agent.py:agent", code=2)
    assert "Kept your agent.py" in project.call("init")
    assert (project.folder / "agent.py").read_text() == ECHO
    assert project.run(".", code=1)["summary"]["items"] == 3


def test_a_sheet_says_what_the_agent_is_sent(project):
    file = project.write().folder / "shipworthy.yaml"
    file.write_text(file.read_text().replace("cases.jsonl", "cases.csv"))
    (project.folder / "cases.csv").write_text("Topic,Customer question,Expected answer\nx,a,a\n")
    advice = "columns: {customer question: input}"
    assert advice in project.start("run").communicate()[1]
    file.write_text(file.read_text().rstrip() + f"\n  {advice}\n")
    assert project.run()["runs"][0]["input"] == "a"
    assert "shipworthy datasets create more" in project.call("datasets", "import", "more", "cases.csv", code=2)


def test_a_sheet_whose_columns_are_the_inputs_needs_no_advice(project):
    file = project.write("def agent(topic: str, question: str): return question").folder / "shipworthy.yaml"
    file.write_text(file.read_text().replace("cases.jsonl", "cases.csv"))
    (project.folder / "cases.csv").write_text("Topic,Question,Expected answer\nx,a,a\n")
    out, err = project.start("run").communicate()
    assert "1 passed" in out and "is sent an object" not in err


def test_stored_things_need_no_running_server(tmp_path, env):
    alone = Project(tmp_path / "alone", env)
    assert alone.json("datasets", "create", "cases")["name"] == "cases"
    assert not (tmp_path / "home" / "server.json").exists()
    alone.call("experiments", "start", "answers", code=3)


def test_the_starters_of_two_projects_are_two_agents(project):
    for folder, name in {"Billing bot (é)": "billing-bot-é", "2024": "2024", "---": "my-agent"}.items():
        project.call("init", project.folder / folder)
        assert load(project.folder / folder).spec.agent.name == name
