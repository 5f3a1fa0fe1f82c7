"""`require`, samples, saved baselines and the reports, through the real command."""

import json
import re
from xml.etree import ElementTree

import pytest
import yaml

from tests.support.projects import ECHO, expects_word, wrong_below

NO_REGRESSION = "require: {no_regression: true}"
TALKER = "def agent(x): return 'hello' if isinstance(x, str) else x"
RIGHT = {"name": "right", "kind": "reference", "config": {"fields": "all"}}


def gate(project, *arguments, code):
    """The verdict of each check. Every report must agree with the exit code."""
    result = project.run("--junit", "out/junit.xml", "--markdown", "out/summary.md", *arguments, code=code)
    counts = ElementTree.parse(project.folder / "out/junit.xml").getroot().attrib
    assert (counts["failures"] != "0", counts["failures"] + counts["errors"] != "00") == (code == 1, code != 0)
    verdict = {0: "passed", 1: "failed", 3: "inconclusive"}[code]
    assert (project.folder / "out/summary.md").read_text().splitlines()[0].endswith(verdict)
    return {check["name"]: check["verdict"] for check in result["checks"]}


def test_scores_cost_and_time(project, api):
    api.post("/models", name="m", model="openai/m", input_price=1, output_price=1)
    priced = "import shipworthy\ndef agent(x):\n    shipworthy.report_usage('m', 100_000, 0)\n    return x or -1"
    loose = "require: {scores: {output: 0.75}, cost: 0.4, cost_per_item: 0.1, p95: 60}"
    assert set(gate(project.write(priced, range(4), eval_more=loose), code=0).values()) == {"passed"}
    tight = "require: {scores: {output: 0.76, outptu: 0}, cost: 0.39, cost_per_item: 0.09, p95: 0}"
    assert list(gate(project.write(priced, range(4), eval_more=tight), code=1).values()) == ["failed"] * 5
    unknown = gate(project.write(eval_more="require: {cost: 100}"), code=3)
    assert unknown == {"items_passed": "passed", "cost": "inconclusive"}


def test_errors_alone_are_inconclusive(project):
    def crashing(limit, require):
        return project.write(f"def agent(x): return x if x >= {limit} else 1 / 0", range(30), eval_more=require)

    gate(crashing(0, NO_REGRESSION), code=0)
    assert gate(crashing(15, NO_REGRESSION), code=3) == {"no_regression": "inconclusive"}
    assert gate(crashing(15, "require: {scores: {output: 0.9}}"), code=3) == {"scores.output": "inconclusive"}


def test_a_must_pass_item_fails_the_gate_alone(project):
    cases = [{"input": x, "expected": x, "must_pass": x < 2} for x in range(30)]
    project.write(wrong_below(1), cases).run(code=1)
    assert gate(project.write(wrong_below(1), cases, eval_more=NO_REGRESSION), code=0)["must_pass"] == "passed"
    project.write(wrong_below(2), cases, eval_more=NO_REGRESSION)
    assert gate(project, "--sample", 3, code=1) == {"no_regression": "passed", "must_pass": "failed"}


def test_a_sample_stays_pairs_and_is_no_baseline(project):
    def inputs(result):
        return {run["input"] for run in result["runs"]}

    first = project.write(cases=range(40)).run("--sample", 8, "--json-file", "sample.json")
    whole = project.run()
    assert (len(inputs(first)), whole["comparison"]) == (8, None)
    again = project.write(cases=range(39, -1, -1)).run("--sample", 8, "--branch", "fix")
    assert (inputs(again), again["comparison"]["pairs"]) == (inputs(first), 8)
    assert inputs(project.run("--sample", 8, "--seed", 1)) != inputs(first)
    assert project.run()["comparison"]["baseline"]["id"] == whole["id"]
    assert "--sample" in project.call("run", "--baseline", "sample.json", code=2)
    assert project.run("--baseline", "sample.json", "--accept")["as_baseline"]


def test_a_saved_report_gives_the_servers_own_comparison_elsewhere(project, server):
    def write(agent, fields="all"):
        return project.write(agent, range(40), eval_more=f"repeats: 2\n  {NO_REGRESSION}", fields=fields)

    def move():
        project.env["SHIPWORTHY_TOKEN"] = server.new_environment().token

    write("def agent(x): return x if x < 38 else 0").run("--json-file", "main.json")
    stored = write(wrong_below(14)).run(code=1)["comparison"]
    move()
    write(ECHO, "all, mode: normalized").run()  # The evaluator's numbers now differ, and its content will not.
    saved = write(wrong_below(14)).run("--baseline", "main.json", code=1)["comparison"]
    for comparison in (stored, saved):
        del comparison["experiment"], comparison["message"], comparison["usage"]
        comparison["baseline"] = comparison["baseline"]["id"]
    assert (saved, saved["fixed"], saved["broken"]) == (stored, 2, 14)
    move()
    changed = write(ECHO, "all, mode: normalized").run("--baseline", "main.json", code=3)
    assert (changed["evaluators"][0]["version"], changed["comparison"]["changed_evaluators"]) == (1, ["right"])

    report = json.loads((project.folder / "main.json").read_text())
    report["evals"][0]["as_baseline"]["items"][0]["pair_keys"] = ["?"]
    (project.folder / "damaged.json").write_text(json.dumps(report))
    for name, cause in {"damaged.json": "damaged", "cases.jsonl": "not a report", "none": "cannot read"}.items():
        assert cause in project.call("run", "--baseline", name, code=2)


def test_the_summary_leads_with_the_verdict_and_leaves_the_image_alone(project):
    project.env["GITHUB_STEP_SUMMARY"] = str(project.folder / "step")
    (project.folder / "step").write_text("An earlier step.\n")
    project.write(wrong_below(1), range(3)).run(code=1)
    files = ("--markdown", "summary.md", "--json-file", "report.json", "--junit", "junit.xml")
    image = project.write(wrong_below(2), range(3)).run(*files, code=1)["image"]
    summary = (project.folder / "summary.md").read_text()
    places = [summary.index(part) for part in ("failed", "Broken in", "item 2: 1", "Did not pass", "item 1: 0")]
    assert places == sorted(places)
    step = (project.folder / "step").read_text()
    assert step.startswith("An earlier step.")
    assert step.endswith(summary)
    assert project.run(code=1)["image"] == image


def judged_by_code(project, agent, require, *, alone=True):
    """Its evaluator breaks on every wrong answer."""
    file = project.write(agent, range(30), eval_more=require).folder / "shipworthy.yaml"
    (project.folder / "checks.py").write_text("def fine(output): return 1 / (output + 1) > 0")
    others = r".*(?=\])" if alone else ""
    own = "{name: fine, python: checks.py:fine}" + ("" if alone else ", ")
    file.write_text(re.sub(rf"(?<=evaluators: \[){others}", own, file.read_text()))
    return project


@pytest.mark.parametrize("alone", [True, False])
def test_a_broken_evaluator_cannot_hide_a_regression(project, api, alone):
    judged_by_code(project, ECHO, NO_REGRESSION, alone=alone).call("run")

    gated = judged_by_code(project, wrong_below(15), NO_REGRESSION, alone=alone)
    # Beside a sound evaluator, that one's score shows the loss.
    code, result = (3, "inconclusive") if alone else (1, "failed")
    assert gate(gated, code=code) == {"no_regression": result}

    lenient = judged_by_code(project, wrong_below(15), "require: {items_passed: 0.5}", alone=alone)
    assert "Not promoted" in lenient.call("run", "--promote", code=code)
    assert api.get("/agents/a")["live"] == 1


def test_a_score_that_a_broken_evaluator_never_named_is_inconclusive(project):
    broken = judged_by_code(project, wrong_below(30), "require: {scores: {detail: 1}}")
    assert gate(broken, code=3) == {"scores.detail": "inconclusive"}


def test_a_report_of_nothing_but_errors_is_no_baseline(project):
    project.write("def agent(x): raise RuntimeError", range(3)).run("--json-file", "main.json", code=3)

    assert json.loads((project.folder / "main.json").read_text())["evals"][0]["as_baseline"] is None


def write_evals(project, agent, *names, evaluators=(RIGHT,), tests=()):
    """The eval `easy` has only cases that `wrong_below(14)` gets right."""
    project.write(agent, range(30))
    (project.folder / "easy.jsonl").write_text("".join(f'{{"input": {x}, "expected": {x}}}\n' for x in range(20, 30)))
    file = yaml.safe_load((project.folder / "shipworthy.yaml").read_text())
    settings = {"evaluators": list(evaluators), "require": {"no_regression": True}}
    evals = [{"name": name, "dataset": "easy.jsonl" if name == "easy" else "cases.jsonl", **settings} for name in names]
    for unused in {"easy.jsonl", "cases.jsonl"} - {each["dataset"] for each in evals}:
        (project.folder / unused).unlink()
    (project.folder / "shipworthy.yaml").write_text(json.dumps(file | {"evals": evals, "tests": list(tests)}))
    return project


def test_removing_an_eval_does_not_clear_a_changed_agent(project, api):
    write_evals(project, ECHO, "answers", "easy").call("run")

    said = write_evals(project, wrong_below(14), "easy").call("run", "--promote", code=3)

    assert "left the file while the agent changed" in said
    project.call("run", "--branch", "fix", code=3)
    assert api.every("/agents")[0]["live"] == 1
    write_evals(project, ECHO, "easy").call("run")
    write_evals(project, wrong_below(14), "easy").call("run", "--promote")


def test_renaming_the_eval_file_does_not_clear_a_changed_agent(project, api):
    def run_renamed(agent, *arguments, code):
        write_evals(project, agent, "easy")
        (project.folder / "shipworthy.yaml").rename(project.folder / "evals.yaml")
        return " ".join(project.call("run", "evals.yaml", *arguments, code=code).split())

    write_evals(project, ECHO, "answers").call("run")

    run_renamed(ECHO, "--sample", 2, code=0)

    assert "another eval file of this agent" in run_renamed(wrong_below(14), "--promote", code=3)
    assert api.every("/agents")[0]["live"] == 1
    run_renamed(ECHO, code=0)
    run_renamed(wrong_below(14), "--promote", code=0)


def test_renaming_the_agent_does_not_clear_it_of_the_items_that_were_removed(project):
    project.write(ECHO, range(30), eval_more=NO_REGRESSION).run()
    file = project.write(wrong_below(14), range(14, 30), eval_more=NO_REGRESSION).folder / "shipworthy.yaml"
    file.write_text(file.read_text().replace("name: a,", "name: b,"))

    assert gate(project, "--branch", "fix", code=3) == gate(project, code=3) == {"no_regression": "inconclusive"}


def test_an_eval_that_only_a_branch_has_is_held_to_no_other_items(project):
    tests = [expects_word(f"test {n}", "hello") for n in range(8)]
    write_evals(project, TALKER, "answers", tests=tests).call("run")

    write_evals(project, f"{TALKER}  # changed", "answers", "easy", tests=tests).call("run", "--branch", "fix")


def test_a_saved_report_knows_which_items_had_to_pass(project, server):
    cases = [{"input": x, "expected": x, "must_pass": x == 0} for x in range(30)]
    project.write(ECHO, cases, eval_more=NO_REGRESSION).run("--json-file", "main.json")
    project.env["SHIPWORTHY_TOKEN"] = server.new_environment().token

    project.write(wrong_below(1), range(30), eval_more=NO_REGRESSION)

    assert gate(project, "--baseline", "main.json", code=1) == {"no_regression": "passed", "must_pass": "failed"}


def test_removing_a_score_does_not_clear_a_changed_agent(project):
    lenient = {"name": "any", "kind": "assertion", "config": {"checks": [{"name": "there", "op": "exists"}]}}
    write_evals(project, ECHO, "answers", evaluators=[RIGHT, lenient]).call("run")

    said = write_evals(project, wrong_below(14), "answers", evaluators=[lenient]).call("run", "--promote", code=3)

    assert "these scores were removed while the agent changed: output" in " ".join(said.split())


@pytest.fixture
def elsewhere(project, server):
    """Runs a job whose server knows no earlier run, and gives the report that it hands on."""

    def job(*arguments, code):
        project.env["SHIPWORTHY_TOKEN"] = server.new_environment().token
        project.call("run", "--baseline", "main.json", "--json-file", "main.json", *arguments, code=code)
        return json.loads((project.folder / "main.json").read_text())

    return job


def test_without_a_server_a_renamed_eval_is_no_fresh_start(project, elsewhere):
    write_evals(project, ECHO, "answers").call("run", "--json-file", "main.json")
    write_evals(project, wrong_below(14), "renamed")

    report = elsewhere(code=3)

    assert (report["evals"][0]["as_baseline"], list(report["kept_baselines"])) == (None, ["answers"])
    assert elsewhere("--accept", code=3)["kept_baselines"] == {}
    elsewhere(code=0)


def test_a_changed_agent_takes_over_a_report_whole_or_not_at_all(project, elsewhere):
    write_evals(project, ECHO, "easy").call("run", "--json-file", "main.json")
    write_evals(project, wrong_below(14), "easy", "answers")

    for _ in range(2):
        report = elsewhere(code=3)
        assert ([each["as_baseline"] for each in report["evals"]], list(report["kept_baselines"])) == (
            [None] * 2,
            ["easy"],
        )

    write_evals(project, wrong_below(1), "easy", "answers")
    assert elsewhere(code=0)["kept_baselines"] == {}


def test_without_a_server_removing_a_failing_test_does_not_clear_a_changed_agent(project, elsewhere):
    tests = [expects_word("greets", "hello")]
    write_evals(project, TALKER, "easy", tests=tests).call("run", "--json-file", "main.json")
    write_evals(project, ECHO, "easy", tests=tests)
    elsewhere(code=1)

    write_evals(project, ECHO, "easy")
    report = elsewhere(code=3)

    assert (report["evals"][0]["checks"][-1]["names"], report["kept_tests"]) == ("1 test", ["greets"])
    write_evals(project, TALKER, "easy")
    assert elsewhere(code=0)["kept_tests"] == []


def test_removing_the_last_eval_does_not_lift_no_regression(project, elsewhere):
    tests = [expects_word("greets", "hello")]
    write_evals(project, TALKER, "answers", tests=tests).call("run", "--json-file", "main.json")
    write_evals(project, f"{TALKER} + 1", tests=tests)

    for report in (project.json("run", code=3), elsewhere(code=3)):
        assert [(check["name"], check["names"]) for check in report["evals"][0]["checks"][1:]] == [
            ("dropped", "answers")
        ]


def test_a_version_that_failed_or_lost_another_files_test_is_not_promoted(project, api):
    def write(agent, test=None):
        file = write_evals(project, agent, "easy").folder / "shipworthy.yaml"
        talk = json.loads(file.read_text()) | {"evals": [], "tests": [test or expects_word("greets", "hello")]}
        (project.folder / "talk.yaml").write_text(json.dumps(talk))
        return project

    write(TALKER).call("run")
    project.call("run", "talk.yaml")
    write(ECHO).call("run", "talk.yaml", code=1)

    assert "outside this file it did not pass: greets" in project.call("run", "--promote", code=1)

    write(ECHO, expects_word("lenient", "hi")).call("run", "talk.yaml")
    assert "pass --accept: 1 test" in " ".join(project.call("run", "--promote", code=3).split())
    assert api.get("/agents/a")["live"] == 1
    project.call("run", "--promote", "--accept")
    write(f"{ECHO}  # changed", expects_word("lenient", "hi")).call("run", "--promote")


def test_a_report_keeps_the_items_and_marks_of_a_barred_run(project, elsewhere):
    project.write(ECHO, range(20), eval_more=NO_REGRESSION).run("--json-file", "main.json")
    more = [{"input": x, "expected": x if x < 20 else "too hard", "must_pass": x == 0} for x in range(35)]
    project.write(ECHO, more, eval_more=NO_REGRESSION)
    elsewhere(code=3)

    project.write(wrong_below(1), range(20), eval_more=NO_REGRESSION)
    checks = elsewhere(code=1)["evals"][0]["checks"]

    assert [check["verdict"] for check in checks] == ["inconclusive", "failed"]
    assert "15 of the earlier items were removed" in checks[0]["detail"]


def test_a_version_that_failed_another_files_eval_is_not_promoted(project, api):
    def write(agent):
        write_evals(project, agent, "answers", "easy")
        file = json.loads((project.folder / "shipworthy.yaml").read_text())
        for name, part in zip(("hard.yaml", "shipworthy.yaml"), file["evals"], strict=True):
            (project.folder / name).write_text(json.dumps(file | {"evals": [part]}))
        return project

    write(ECHO).call("run")
    project.call("run", "hard.yaml")
    write(wrong_below(14)).call("run", "hard.yaml", code=1)

    assert "outside this file it did not pass: answers" in project.call("run", "--promote", code=1)
    assert api.get("/agents/a")["live"] == 1
    write(wrong_below(1)).call("run", "hard.yaml")
    assert "v3 is live" in project.call("run", "--promote")


def test_a_released_report_of_a_worse_run_is_no_baseline(project, server):
    write_evals(project, wrong_below(14), "answers").call("run", "--json-file", "old.json")
    report = json.loads((project.folder / "old.json").read_text())
    del report["evals"][0]["barred"]
    report["evals"][0]["comparison"] = {"verdict": "worse"}
    (project.folder / "old.json").write_text(json.dumps(report))
    project.env["SHIPWORTHY_TOKEN"] = server.new_environment().token

    project.call("run", "--baseline", "old.json", code=3)


def test_a_check_uses_the_files_own_evaluator_when_another_has_its_name(project, api):
    def at_most(words):
        return {
            "name": "tidy",
            "kind": "assertion",
            "config": {"checks": [{"name": "short", "op": "max_words", "value": words}]},
        }

    api.post("/evaluators", **at_most(9))
    test = {"name": "t", "type": "simulated", "says": ["hi"], "checks": [{"op": "evaluator", "evaluator": "tidy"}]}
    write_evals(
        project,
        "def agent(x): return 'too many words' if x == 'hi' else 'one'",
        "easy",
        evaluators=[at_most(1)],
        tests=[test],
    )

    project.call("run", "--json-file", "out.json", code=1)

    assert [each["verdict"] for each in json.loads((project.folder / "out.json").read_text())["evals"]] == [
        "passed",
        "failed",
    ]
