"""Every report shows the server's wording."""

import json

from markdown_it import MarkdownIt

from tests.support.projects import ECHO, wrong_below

NAME = "<b>@a</b>*_"


def write(project, agent):
    cases = [{"input": n, "expected": {NAME: n}} for n in range(20)]
    return project.write(
        agent.replace("def agent", "def inner") + f"\ndef agent(x): return {{{NAME!r}: inner(x)}}", cases
    )


def test_the_verdict_reads_the_same_everywhere_and_names_stay_text(project, api):
    write(project, ECHO).run()
    write(project, wrong_below(12))
    printed = project.call("run", "--markdown", "r.md", "--json-file", "r.json", code=1)

    [result] = json.loads((project.folder / "r.json").read_text())["evals"]
    report = api.get(f"/experiments/{result['id']}/report")
    message, figures = result["comparison"]["message"], "0 fixed and 12 broken of 20 items."
    assert message.startswith("Worse than exp_")
    assert "-60.0 points (95% interval " in message
    assert message.endswith(f"{figures} 40.0% pass, against 100.0% in the baseline.")
    assert message == "".join(phrase["text"] for phrase in report["verdict"]["paragraph"])
    assert message in printed

    [row] = report["tables"][0]["rows"]
    assert (NAME in row["name"], row["text"], row["change"]["difference"]) == (True, "8/20 (40.0%)", "-60.0 points")
    assert report["tally"] == [{"text": "8/20 (40.0%) items passed", "kind": "plain"}]

    tokens = MarkdownIt().parse((project.folder / "r.md").read_text())
    lines = [token.children for token in tokens if token.type == "inline"]
    assert message in ["".join(child.content for child in line) for line in lines]
    assert {child.type for line in lines for child in line if NAME in child.content} == {"code_inline"}


def test_a_report_without_a_baseline_says_why(project, api):
    first = project.write().run()

    report = api.get(f"/experiments/{first['id']}/report")

    assert report["verdict"] is None
    assert report["no_baseline"].startswith("There is no baseline yet: this is the first")
    assert [row["change"] for row in report["tables"][0]["rows"]] == [None]
