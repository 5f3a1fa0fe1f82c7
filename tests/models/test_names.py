"""Names that are made from text keep the letters of every script."""

import base64
import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from models.schemas.base import Name, name_from
from tests.support.api import EXACT
from tests.support.server import eventually
from tests.support.traces import LLM, export, json_span

NAME = TypeAdapter(Name)


@pytest.mark.parametrize("name", ["सहायक", "ผู้ช่วย", "உதவி", "cafe\u0301", "دست\u200cیار", "助手 2.0"])
def test_a_valid_name_stays_as_it_is(name):
    assert name_from(NAME.validate_python(name)) == name


@given(st.text(max_size=20), st.integers(1, 40))
def test_any_text_gives_a_valid_name_or_none(text, times):
    if name := name_from(text * times):
        assert name_from(NAME.validate_python(name)) == name


def test_a_trace_goes_to_the_agent_that_it_names(api):
    api.post("/agents", name="सहायक")

    export(api, json_span(1, None, LLM | {"shipworthy.agent": "सहायक", "shipworthy.capability": "जवाब"}))

    [run] = eventually(lambda: api.every("/runs"))
    assert (run["agent"], run["capability"], len(api.every("/agents"))) == ("सहायक", "जवाब", 1)


def test_a_dataset_is_named_for_its_file(api):
    agent = {"name": "agent", "target": {"kind": "http", "url": api.url}}
    file = {
        "filename": "नए सवाल.jsonl",
        "content": base64.b64encode(gzip.compress(b'{"input": 1, "expected": 1}')).decode(),
    }

    api.post("/apply", origin="file", agent=agent, evals=[{"name": "answers", "file": file, "evaluators": [EXACT]}])

    assert [each["name"] for each in api.every("/datasets")] == ["नए-सवाल"]
