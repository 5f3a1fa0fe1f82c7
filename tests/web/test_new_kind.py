"""A kind of evaluator is one module: the manual's example, in a copy of the source with no other change."""

import shutil

import pytest

from tests.support.data import ROOT
from tests.support.manual import BLOCKS
from tests.support.projects import Project
from tests.support.server import Server

SOURCE = ("activities", "api", "models", "runtime", "scoring", "services", "shipworthy", "web", "workflows")
EVAL_FILE = """
agent: {name: poet, python: "agent.py:agent"}
evals: [{name: poems, dataset: cases.jsonl, evaluators: [{name: filed, kind: lines, config: {most: 1}}]}]
"""


@pytest.fixture
def extended(tmp_path):
    source = tmp_path / "source"
    for folder in SOURCE:
        shutil.copytree(ROOT / folder, source / folder)
    shutil.copy2(ROOT / "worker.py", source)
    (source / "scoring/evaluators/lines.py").write_text(BLOCKS["architecture.md#adding-an-evaluator"].text)
    server = Server(tmp_path / "server", model_workers=0)
    server.env["PYTHONPATH"] = str(source)
    with server:
        yield server


def test_a_new_kind_works_in_the_api_the_eval_file_and_the_form(extended, serve, new_tab, env, tmp_path):
    api = extended.admin
    by_api = {"name": "short", "kind": "lines", "config": {"most": 2}}
    api.add_eval(
        serve(lambda call: {"output": "\n".join("x" * call["input"])}).url, [{"input": 2}, {"input": 3}], [by_api]
    )
    assert [run["scores"]["short"]["passed"] for run in api.runs(api.run())] == [True, False]
    refusal = api.refused(422, "POST", "/evaluators", by_api | {"name": "other", "config": {"most": 0}})
    assert refusal["errors"][0]["field"] == "config.most"
    kinds = api.http.get(f"{extended.url}/openapi.json").json()["components"]["schemas"]["NewEvaluator"]["oneOf"]
    assert {"Short enough", "AI judge"} <= {kind["title"] for kind in kinds}

    project = Project(tmp_path / "project", env | {"SHIPWORTHY_URL": api.url, "SHIPWORTHY_TOKEN": api.token})
    project.write("def agent(x): return 'a\\nb'", cases=[1])
    (project.folder / "shipworthy.yaml").write_text(EVAL_FILE)
    assert project.run(code=1)["runs"][0]["scores"]["filed"]["reason"] == "It has 2 lines."

    tab = new_tab(extended.url).sign_in(api)
    tab.go("/evaluators")
    tab.press("New evaluator")
    tab.field("Name").fill("typed")
    tab.field("Kind").select_option(label="Short enough")
    tab.field("Most lines").fill("4")
    tab.submit("Create the evaluator")
    assert (api.get("/evaluators/typed")["kind"], api.get("/evaluators/typed")["config"]) == ("lines", {"most": 4})
