"""A field called `context` beside the parameter that takes the run's context."""

from dataclasses import dataclass

import pytest

from scoring.json_schema import Schema
from shipworthy import Context
from shipworthy.sdk.signature import Signature

RUN = Context(run_id="run")
ROW = {"question": "Capital?", "context": "Oslo is the capital"}


@dataclass
class Question:
    question: str
    context: str


def typed_question(question: str, context): ...
def typed_text(question: str, context: str): ...
def with_both(question, context, run: Context): ...
def typed_context(question, context: Context): ...
def typed_row(question: Question, context): ...
def typed_dict(question: str, context: dict): ...
def clashing(question: str, context: Context, **rest): ...


@pytest.mark.parametrize(
    ("function", "value", "arguments"),
    [
        (lambda question, context: None, ROW, ROW),
        (lambda question, context=None: None, ROW, ROW),
        (lambda question, context, k=3: None, ROW, ROW),
        (lambda context: None, {"context": "Text"}, {"context": "Text"}),
        (lambda question, context, ctx: None, ROW, ROW | {"ctx": RUN}),
        (lambda context, **rest: None, ROW, ROW),
        (typed_question, ROW, ROW),
        (typed_text, ROW, ROW),
        (with_both, ROW, ROW | {"run": RUN}),
        (typed_dict, ROW | {"context": {"a": 1}}, ROW | {"context": {"a": 1}}),
        (typed_question, {"question": "Why?"}, {"question": "Why?", "context": RUN}),
        (lambda question, context: None, "Why?", {"question": "Why?", "context": RUN}),
        (lambda row, context: None, ROW, {"row": ROW, "context": RUN}),
        (typed_context, ROW, {"question": ROW, "context": RUN}),
        (typed_row, ROW, {"question": Question(**ROW), "context": RUN}),
    ],
)
def test_a_field_named_context_reaches_its_parameter(function, value, arguments):
    signature = Signature(function)
    assert signature.bind(value, RUN) == ([], arguments)
    assert Schema(signature.input_schema).problems(value) == []


def test_a_field_is_never_dropped_for_the_runs_context():
    with pytest.raises(TypeError, match="has a field context"):
        Signature(clashing).bind(ROW, RUN)
