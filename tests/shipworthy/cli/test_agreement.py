"""`shipworthy agreement`."""

import json
import subprocess
import sys

from tests.support.judges import config, judge, judged_eval, lenient_unless_strict


def test_review_show_mark_and_try(project, api, serve):
    judged_eval(api, serve)
    api.run(pack_size=10)
    sample = project.json("agreement", "review", "tone")
    answers = "".join("y\n" if each["passed"] == (each["input"] < 5) else "n\n" for each in sample)

    command = [sys.executable, "-m", "shipworthy", "agreement", "review", "tone"]
    shown = subprocess.run(command, env=project.env, input=answers, text=True, capture_output=True, check=True).stdout
    tried = project.call("agreement", "try", "tone", "--config", json.dumps(config("Be strict.")))

    assert all(text in shown for text in ("7/10 (70.0%)", "0.4000", "3 of 5"))
    assert all(text in tried for text in ("9/10", "3 fixed, 1 broken"))
    first, second, _ = project.json("agreement", "marks", "tone", "--wrong")
    project.call("agreement", "mark", first["run"], "good", "right")
    project.call("agreement", "unmark", second["mark"]["id"])
    assert [(each["agreed"], each["marks"]) for each in project.json("agreement", "show", "tone")] == [(8, 9)]


def test_two_branches_rubrics_are_counted_apart(project, api, serve):
    api.add_model(serve(lenient_unless_strict).url)
    file = project.write(cases=[1]).folder / "shipworthy.yaml"
    head = file.read_text().partition("evaluators:")[0]
    for rubric, options in (("Main.", ()), ("One.", ("--branch", "one")), ("Two.", ("--branch", "two"))):
        file.write_text(f"{head}evaluators: {json.dumps([judge(rubric)])}\n")
        api.put("/marks", run=project.run(*options)["runs"][0]["id"], score="good", right=True)

    found = project.json("agreement", "show", "tone")

    assert sorted((each["rubric"], each["version"]) for each in found) == [("Main.", 1), ("One.", 0), ("Two.", 0)]
