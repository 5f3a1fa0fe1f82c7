"""The eval file's JSON Schema."""

import json

import pytest
from jsonschema import Draft202012Validator

from shipworthy.evalfile.document import Document
from tests.shipworthy.evalfile import editor_schema
from tests.support.data import ROOT

SCHEMA = Draft202012Validator(json.loads(editor_schema.PATH.read_text()))
FILES = [path for folder in ("examples", "shipworthy") for path in sorted((ROOT / folder).rglob("shipworthy.yaml"))]


def test_it_is_in_step_with_the_shapes():
    assert editor_schema.PATH.read_text() == editor_schema.text(), "Run `make schema`."


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.parent.name)
def test_our_files_fit(path):
    SCHEMA.validate(Document(path).values())


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("items_passed: 1", "items_passed: 90"), ("reference", "refrence"), ("dataset", "data"), ("python:", "image:")],
)
def test_mistakes_do_not_fit(right, wrong):
    starter = ROOT / "shipworthy/starter/shipworthy.yaml"
    assert not SCHEMA.is_valid(Document(starter, starter.read_text().replace(right, wrong)).values())


def test_init_points_to_it(project):
    project.call("init")
    named = (project.folder / "shipworthy.yaml").read_text().splitlines()[0].partition("$schema=")[2]
    assert (project.folder / named).read_text() == project.call("schema") == editor_schema.PATH.read_text()


def test_a_bad_requirement_is_named_with_its_line(project):
    error = project.write(eval_more="require: {scores: {output: 90%}}").call("run", code=2)
    assert "line 6: evals.0.require.scores.output: this must be a plain number" in error


def test_a_requirement_may_come_from_the_environment(project):
    project.write(eval_more="require: {items_passed: ${BAR:-0.5}, no_regression: ${GUARD:-true}}")
    assert project.run()["require"] == {"items_passed": 0.5, "no_regression": True}


def test_a_misspelt_requirement_is_named_with_its_line(project):
    error = project.write(eval_more="require: {item_passed: 0.5}").call("run", code=2)
    assert "line 6: evals.0.require.item_passed: There is no such field" in error
