"""Numbers, a function over all runs and sweeps, through the real command."""

import re
from xml.etree import ElementTree

import pytest

from tests.support.projects import write_files

FILE = """
agent: {name: a, python: agent.py:agent, config: {params: {off: 1}, prompts: {system: Hello.}}}
evals:
- name: answers
  dataset: cases.jsonl
  evaluators:
  - {name: gap, python: checks.py:gap, config: {lower_is_better: true, range: [0, 10]}}
  - {name: rmse, kind: metric, python: checks.py:rmse, config: {lower_is_better: true}}
  sweep: {grid: {prompts.system: [{file: short.txt}, {file: long.txt}]}}
"""
AGENT = """
def agent(x, context):
    return x + context.config.params["off"] + len(context.config.prompts["system"]) // 10 + x % 2
"""
CHECKS = """
def gap(output, expected): return abs(output - expected)
def rmse(runs): return (sum((run["output"] - run["expected"]) ** 2 for run in runs) / len(runs)) ** 0.5
"""


@pytest.fixture
def measured(project):
    files = {
        "shipworthy.yaml": FILE.replace("off:", "'off':"),
        "checks.py": CHECKS,
        "short.txt": "Hi",
        "long.txt": "Hi" * 25,
    }
    write_files(project.write(AGENT, range(30)).folder, files)
    return project


def test_numbers_are_gated_against_a_saved_report(measured, server):
    first = measured.run("--json-file", "main.json")
    assert (first["summary"]["scores"]["gap"]["mean"], first["summary"]["metrics"]["rmse"]["value"]) == (1.5, 2.5**0.5)
    measured.env["SHIPWORTHY_TOKEN"] = server.new_environment().token
    files = ("--markdown", "summary.md", "--junit", "junit.xml")

    said = measured.call("run", "--set", "params.off=4", "--baseline", "main.json", *files, code=1)

    assert "no_regression: it is worse than the baseline on: gap, rmse" in said
    assert "It is 4.500, against 1.500 in the baseline, and lower is better." in " ".join(said.split())
    assert re.search(r"`rmse`: 4.528 .*\+2.947 from 1.581, worse", (measured.folder / "summary.md").read_text())
    junit = ElementTree.parse(measured.folder / "junit.xml")
    assert (junit.getroot().get("failures"), junit.find(".//property[@name='gap']").get("value")) == ("1", "4.5")


def test_a_files_sweep_names_its_variants_after_their_files(measured):
    found = measured.json("sweep")

    assert [(each["name"], each["best"]) for each in found["variants"]] == [
        ("system=short.txt", True),
        ("system=long.txt", False),
    ]
    assert measured.json("sweeps", "candidate", found["id"])["config"]["prompts"] == {"system": "Hi"}
    assert "off=0 is the best on gap" in measured.call("sweep", "--try", "params.off=8", "--try", "params.off=0")
