"""Importing from the command line and from an eval file: each asks or refuses where a guess is not safe."""

import json
import os
import pty
import subprocess
import sys

SHEET = "Customer message,What we should say\nHi,Hi\n"


def at_a_terminal(project, *arguments, typed):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "shipworthy", *arguments]
    process = subprocess.Popen(command, cwd=project.folder, env=project.env, stdin=theirs, stdout=theirs)
    os.write(ours, typed.encode())
    try:
        return process.wait(120)
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)


def test_the_command_refuses_or_asks_and_its_import_is_undone(project, api):
    api.post("/datasets", name="cases")
    (project.folder / "ours.csv").write_text(SHEET)
    refusal = project.call("datasets", "import", "cases", "ours.csv", code=2)
    assert json.dumps({"What we should say": "expected"}) in refusal

    assert at_a_terminal(project, "datasets", "import", "cases", "ours.csv", typed="2\ny\n") == 0
    [item] = api.every("/datasets/cases/items")
    assert (item["input"], item["expected"]) == ({"customer message": "Hi"}, "Hi")
    assert project.json("datasets", "undo-import", "cases") == {"removed": 1, "restored": 0, "kept": 0}


def test_an_eval_file_is_told_to_say_that_there_is_no_header(project):
    file = project.write().folder / "shipworthy.yaml"
    file.write_text(file.read_text().replace("cases.jsonl", "cases.csv"))
    (project.folder / "cases.csv").write_bytes("Où est-il passé ?,Où est-il passé ?\né,é\n".encode("cp850"))
    assert "`header: false`" in project.call("run", code=2)
    file.write_text(file.read_text().rstrip() + "\n  header: false\n  encoding: cp850\n")
    assert [run["input"] for run in project.run()["runs"]] == ["Où est-il passé ?", "é"]
