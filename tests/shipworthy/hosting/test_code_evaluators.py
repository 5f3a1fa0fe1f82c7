"""Python evaluators in an eval file."""

import pytest

from tests.support.stand_ins import echo

CHECKS = """
def small(output):
    from limits import LIMIT
    return output < LIMIT

async def shape(output, expected, params):
    return {"same": output == expected, "ratio": {"passed": True, "value": params["top"] / output, "reason": "Cut."}}

def forgets(output):
    output < 3

def misnamed(answer):
    return True
"""


def with_evaluators(project, *evaluators, cases=(1, 2)):
    project.write(cases=cases)
    (project.folder / "checks.py").write_text(CHECKS)
    (project.folder / "limits.py").write_text("LIMIT = 3")
    (project.folder / "words.txt").write_text("sorry")
    (project.folder / "shipworthy.yaml").write_text(
        "agent: {name: a, python: agent.py:agent}\nevals:\n- name: answers\n  dataset: cases.jsonl\n  evaluators:\n"
        + "".join(f"  - {{{evaluator}}}\n" for evaluator in evaluators)
    )
    return project


def test_functions_give_scores_and_a_crash_gives_none(project):
    shape = "name: shape, kind: code, python: checks.py:shape, config: {params: {top: 1}}"
    with_evaluators(project, "name: small, python: checks.py:small", shape, cases=[2, 0])

    good, crashed = project.run(code=3)["runs"]

    assert {name: score["passed"] for name, score in good["scores"].items()} == {
        "small": True,
        "same": True,
        "ratio": True,
    }
    assert (good["outcome"], good["scores"]["ratio"]["value"], crashed["outcome"]) == ("passed", 0.5, "incomplete")
    assert "ZeroDivisionError" in crashed["scores"]["shape"]["reason"]


def test_its_version_follows_its_own_code_and_not_the_agents_or_its_port(project):
    with_evaluators(project, "name: small, kind: code, python: checks.py:small, files: ['*.txt']")

    def version_after(name, text, code=0):
        (project.folder / name).write_text(text)
        return project.run(code=code)["evaluators"][0]["version"]

    assert project.run()["evaluators"][0]["version"] == 1
    assert version_after("agent.py", "def agent(x): return x + 0") == 1
    assert version_after("checks.py", CHECKS.replace("< LIMIT", "<= LIMIT")) == 2
    assert version_after("words.txt", "oops") == 3
    assert version_after("limits.py", "LIMIT = 1", code=1) == 4


def test_a_function_that_returns_nothing_does_not_pass(project):
    [run] = with_evaluators(project, "name: mine, python: checks.py:forgets", cases=[1]).run(code=3)["runs"]

    assert "returned None" in run["scores"]["mine"]["reason"]


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("python: checks.py:misnamed", "its parameter 'answer'"),
        ("python: nowhere.py:small", "there is no file nowhere.py"),
        ("python: checks.py", "FILE.py:NAME"),
        ("python: checks.py:small, files: [gone.csv]", "no file matches"),
    ],
)
def test_one_that_cannot_load_is_reported_with_its_line(project, more, cause):
    error = with_evaluators(project, f"name: mine, kind: code, {more}").call("run", code=2)

    assert cause in error
    assert "6" in error.partition("evals.0.evaluators.0")[0]


def test_serving_keeps_it_hosted_beside_an_agent_that_runs_elsewhere(project, api, serve):
    file = with_evaluators(project, "name: small, python: checks.py:small").folder / "shipworthy.yaml"
    file.write_text(file.read_text().replace("python: agent.py:agent", f"url: '{serve(echo).url}'"))

    host = project.start("agent", "serve", file.name)
    try:
        assert host.stdout.readline(), host.stderr.read()
        assert api.run()["summary"]["items_passed"] == 2
    finally:
        host.terminate()
        host.communicate()
