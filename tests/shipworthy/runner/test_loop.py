"""Running only what failed, one case or one eval, and running at each change."""

import json
import signal

from tests.support.projects import expects_word, greeter, write_file, wrong_below

CASES = [{"id": f"case-{number}", "input": number, "expected": number} for number in range(6)]


def ran(report):
    return [run["item_key"] for run in report["runs"]]


def test_failed_goes_by_each_items_latest_result_and_is_never_a_baseline(project, api):
    project.write(wrong_below(3), CASES)
    assert "has run here yet" in project.call("run", "--failed", code=2)
    whole = project.run(code=1)
    project.write(wrong_below(2), CASES)

    assert ran(project.run("--item", "case-2", "--item", "case-5")) == ["case-2", "case-5"]
    text = project.call("run", "--failed", "--junit", "j.xml", "--markdown", "m.md", "--json-file", "r.json", code=1)

    [report] = json.loads((project.folder / "r.json").read_text())["evals"]
    assert (ran(report), report["as_baseline"]) == (["case-0", "case-1"], None)
    assert report["comparison"]["baseline"]["id"] == whole["id"]
    for written in (text, *((project.folder / name).read_text() for name in ("j.xml", "m.md"))):
        assert ("ran only 2 of the 6 items" in written, "case-1" in written) == (True, True)
    assert '"item_id","item_key"' in (csv := api.send("GET", f"/experiments/{report['id']}/export").text)
    assert '2,"case-1"' in csv
    assert "of a part of the file" in project.call("run", "--baseline", "r.json", code=2)
    assert "need a whole run" in project.call("run", "--failed", "--promote", code=2)


def test_evals_and_tests_are_picked_by_name(project, api, serve):
    tests = [expects_word("greets", "hello"), expects_word("parts", "bye")]
    write_file(project, serve(greeter).url, tests=tests)

    [alone] = project.json("run", "--eval", "answers")["evals"]
    assert (alone["name"], alone["as_baseline"], len(alone["runs"])) == ("answers", None, 2)
    assert project.json("run", "--failed", code=3)["evals"] == []
    assert [each["name"] for each in project.json("run", "--eval", "tests", code=1)["evals"]] == ["tests"]
    [failed] = project.json("run", "--failed", code=1)["evals"]
    assert ([test["name"] for test in failed["tests"]], "only 1 of the 2 tests" in failed["selection"]) == (
        ["parts"],
        True,
    )
    assert "No item has the id '3'" in project.call("run", "--item", "2", "--item", "3", code=2)
    assert "it has: answers, tests" in project.call("run", "--eval", "other", code=2)


def test_a_branch_starts_from_what_failed_on_the_main_one(project):
    project.write(wrong_below(2), range(4)).run(code=1)
    project.write(cases=[9, 3, {"input": 1, "expected": 1, "metadata": {"edited": True}}, 2])

    assert [run["input"] for run in project.run("--failed", "--branch", "fix")["runs"]] == [1]


def test_the_report_leads_with_the_groups_and_gives_a_message_once(project):
    project.write("def agent(x): raise RuntimeError('The warehouse is closed for the night')", range(45))

    text = project.call("run", code=3)

    assert text.index("45 of 45 runs fell short") < text.index("warehouse") < text.index("There is no baseline")
    assert text.count("warehouse") == 2


def test_watch_runs_at_each_change_and_outlasts_a_broken_file(project):
    agent = (
        "import pathlib, time\ndef agent(x):\n    pathlib.Path('state.db').write_text(str(time.time()))\n    return {}"
    )
    project.write(agent.format(0))
    process = project.start("run", "--watch", "--json")

    def until_it_watches():
        return "".join(
            iter(lambda: process.stderr.readline().removeprefix("Watching for changes. Ctrl-C stops.\n"), "")
        )

    try:
        assert json.loads(process.stdout.readline())["verdict"] == "failed"
        until_it_watches()
        (project.folder / "shipworthy.yaml").write_text("agent: [")
        assert "shipworthy.yaml changed.\nError: shipworthy.yaml, line 1" in until_it_watches()
        project.write(agent.format("x + 0"))
        assert json.loads(process.stdout.readline())["verdict"] == "passed"
        until_it_watches()
        process.send_signal(signal.SIGINT)
        assert (process.communicate()[0], process.returncode) == ("", 0)
    finally:
        process.kill()
