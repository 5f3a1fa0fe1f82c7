import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shipworthy import ShipworthyError
from shipworthy.evalfile.document import Document
from shipworthy.evalfile.loader import load
from tests.support.aliases import nested

AGENT = "agent: {name: a, python: agent.py:agent}\n"


def test_yaml_keeps_what_was_typed(tmp_path):
    (tmp_path / "f").write_text("[no, on, 2024-01-01, 1e3, 007, 12:30, '1', true, ~, ${A}, $${A}, ${B:-b}]")
    expected = ["no", "on", "2024-01-01", 1000.0, "007", "12:30", "1", True, None, "x: y", "${A}", "b"]
    assert Document(tmp_path / "f").values({"A": "x: y"}) == expected


def test_a_decimal_is_a_number_however_it_is_written(tmp_path):
    (tmp_path / "f").write_text("[.5, -.5, +0.5, 5., .5e1, '.5', +4712345678, 01.5, ., 1.2.3]")
    assert Document(tmp_path / "f").values() == [0.5, -0.5, 0.5, 5, 5, ".5", "+4712345678", "01.5", ".", "1.2.3"]


def test_a_variable_reads_as_if_it_stood_there_unless_its_field_takes_only_text(tmp_path):
    agent = "{image: ${N}, headers: {Key: ${N}}, config: {params: {n: ${N}, t: ${T:-.5}, q: '${N}', e: ${E:-}}}}"
    (tmp_path / "f").write_text(f"agent: {agent}\nmodels: [{{api_key: ${{N}}, input_price: ${{N}}}}]")
    assert Document(tmp_path / "f").values({"N": "12"}) == {
        "agent": {
            "image": "12",
            "headers": {"Key": "12"},
            "config": {"params": {"n": 12, "t": 0.5, "q": "12", "e": ""}},
        },
        "models": [{"api_key": "12", "input_price": 12}],
    }


@settings(max_examples=50)
@given(st.lists(st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)))
def test_json_values_read_as_themselves(tmp_path_factory, values):
    path = tmp_path_factory.getbasetemp() / "values.yaml"
    path.write_text(json.dumps(values))
    assert json.dumps(Document(path).values()) == json.dumps(values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (AGENT + "evals: []\nevals: []", "line 3: evals: this key is given twice"),
        (AGENT + "evals:\n- name: a\n  datset: x", "line 4: evals.0.datset: there is no such field"),
        (AGENT + "evals:\n- {name: a, dataset: x.csv, evaluators: [e]}", "line 3: evals.0.dataset: there is no file"),
        ("agent:\n  name: ${NOT_SET}", "line 2: agent.name: the environment has no NOT_SET"),
        ("agent: {name: a}", "exactly one of python"),
        ("agent: [", "not YAML"),
        ("", "mapping"),
    ],
)
def test_errors_give_the_line(tmp_path, text, message):
    (tmp_path / "f").write_text(text)
    with pytest.raises(ShipworthyError, match=message):
        load(tmp_path / "f")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (nested("{}", "{{<<: [{}]}}", 30), "a million values"),
        (nested("x" * 20_000, "[{}]", 5), "32 MB"),
        (nested("1", "{{? " + "k" * 20_000 + ": [{}]}}", 5), "32 MB"),
        (nested("${LONG}", "[{}]", 4), "32 MB"),
        ("a: &a {<<: *a}", "contains itself"),
    ],
    ids=["merges", "a long text", "a long key", "a long variable", "itself"],
)
def test_aliases_that_stand_for_too_much_are_refused(tmp_path, text, cause):
    with pytest.raises(ShipworthyError, match=cause):
        Document(tmp_path / "f", text).values({"LONG": "x" * 20_000})


def test_aliases_and_merges_are_written_out(tmp_path):
    values = Document(tmp_path / "f", "a: &a {x: 1, y: 2}\nb: &b {<<: *a, y: 3}\nc: {<<: [*b, *a]}\nd: [*a]").values()
    assert (values["c"], values["d"]) == ({"x": 1, "y": 3}, [{"x": 1, "y": 2}])
