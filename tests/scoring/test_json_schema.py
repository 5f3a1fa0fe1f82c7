import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from scoring import json_schema, patterns
from scoring.errors import Malformed, Undecidable
from scoring.evaluators import build_evaluator
from scoring.json_schema import Schema
from scoring.patterns import Pattern
from tests.support.data import public_json
from tests.support.scoring import case, json_values, nested

SUITE = {
    "additionalProperties": 21,
    "const": 54,
    "enum": 51,
    "items": 29,
    "pattern": 12,
    "properties": 28,
    "ref": 79,
    "required": 18,
    "type": 80,
    "uniqueItems": 69,
}
DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
DRAFT_2019 = "https://json-schema.org/draft/2019-09/schema"
SLOW, BAIT = "^(a|aa)+$", "a" * 80 + "!"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(patterns, "MATCH_SECONDS", 0.02)
    monkeypatch.setattr(json_schema, "BASE_SECONDS", 0.2)


@pytest.mark.parametrize(
    ("schema", "fitting", "others"),
    [
        ({"type": "integer"}, [1, 1.0], [1.5, "1", True, None]),
        ({"type": ["object", "null"]}, [{}, None], [[], 0, ""]),
        ({"const": [0, {"a": 1, "b": 2}]}, [[0.0, {"b": 2, "a": 1}]], [[False, {"a": 1, "b": 2}], [0, {"a": 1}]]),
        ({"enum": [1, "a", None]}, [1.0, "a", None], [True, "A", 0]),
        ({"required": ["a"]}, [{"a": None}, []], [{}, {"A": 1}]),
        ({"properties": {"a": {"type": "string"}, "b": False}}, [{"a": ""}, {"c": 1}, 7], [{"a": 1}, {"b": 1}]),
        (
            {"properties": {"a": {}}, "patternProperties": {"^x": {}}, "additionalProperties": {"type": "null"}},
            [{"a": 1, "xy": 1, "b": None}],
            [{"b": 1}, {"yx": 1}],
        ),
        ({"prefixItems": [{"type": "string"}], "items": {"type": "null"}}, [[], ["a", None]], [[None], ["a", "b"]]),
        ({"pattern": "b+c"}, ["abbcd", 7], ["ac", "BC"]),
        ({"uniqueItems": True}, [[1, True], [[0], [False]]], [[1, 1.0], [{"a": 1, "b": 2}, {"b": 2, "a": 1}]]),
        ({"$defs": {"a/b": {"type": "integer"}}, "$ref": "#/$defs/a~1b", "maximum": 3}, [3], [4, "3"]),
        ({"$defs": {"a": {"$anchor": "text", "type": "string"}}, "items": {"$ref": "#text"}}, [["a"]], [[1]]),
        ({"$id": "urn:shop", "$defs": {"a": {"$id": "urn:cost", "minimum": 0}}, "$ref": "urn:cost"}, [0], [-1]),
        ({"$ref": "https://json-schema.org/draft/2020-12/schema"}, [{"minItems": 1}], [{"minItems": -1}]),
    ],
)
def test_keywords(schema, fitting, others):
    problems = Schema(schema).problems
    assert [value for value in fitting if problems(value)] == []
    assert [value for value in others if not problems(value)] == []


@pytest.mark.parametrize("keyword", SUITE)
def test_the_json_schema_test_suite(keyword):
    checked = 0
    for group in public_json(f"json-schema-test-suite/{keyword}.json"):
        schema = Schema(group["schema"])
        for test in group["tests"]:
            assert (not schema.problems(test["data"])) is test["valid"], (group["description"], test["description"])
            checked += 1
    assert checked == SUITE[keyword]


def test_the_suites_const_cases_through_equals():
    got, wanted = [], []
    for group in public_json("json-schema-test-suite/const.json"):
        check = {"name": "same", "op": "equals", "path": "output", "value": group["schema"]["const"]}
        evaluator = build_evaluator("assertion", {"checks": [check]})
        got += [evaluator.score(case(test["data"]))[0].passed for test in group["tests"]]
        wanted += [test["valid"] for test in group["tests"]]
    assert got == wanted
    assert len(got) == 54


def test_problems_name_the_path_and_are_few_and_short():
    schema = Schema({"properties": {"rows": {"items": {"type": "integer"}}}, "additionalProperties": False})
    assert schema.problems({"rows": [1, None], "extra": 1}) == [
        "rows.1: null is not of type 'integer'.",
        "extra: is not allowed here.",
    ]
    problems = schema.problems({"rows": ["x" * 9999] * 99})
    assert len(problems) == 5
    assert all(len(problem) < 300 and problem.endswith("'integer'.") for problem in problems)


@pytest.mark.parametrize(
    ("schema", "value", "fits"),
    [
        ({"multipleOf": 0.01}, 19.99, True),
        ({"multipleOf": 0.01}, 19.995, False),
        ({"multipleOf": 0.5}, 10**400, True),
        ({"pattern": "^[0-9]+$"}, "12\n", False),
        ({"pattern": r"^[$]\$$"}, "$$", True),
        ({"pattern": r"^\w+$"}, "ışık", True),
        (
            {"patternProperties": {"^.$": {"const": "\ud83d"}}, "additionalProperties": False},
            {"\ud83d": "\ud83d"},
            True,
        ),
        ({"enum": ["\ud83d"]}, "\ud83e", False),
        ({"$schema": DRAFT_7, "items": [{"type": "string"}], "additionalItems": False}, ["a", 1], False),
        ({"$schema": DRAFT_4, "maximum": 3, "exclusiveMaximum": True}, 3, False),
        ({"$schema": DRAFT_2019, "items": [{}], "unevaluatedItems": False}, [1], True),
        ({"$schema": DRAFT_2019, "items": [{}], "unevaluatedItems": False}, [1, 2], False),
        ({"const": {"$ref": "nowhere", "pattern": "("}}, {"$ref": "nowhere", "pattern": "("}, True),
        (
            {"$defs": {"a": {"properties": {"a": {}}}}, "$ref": "#/$defs/a", "unevaluatedProperties": False},
            {"a": 1},
            True,
        ),
        ({"items": {"$ref": "#"}}, nested(60), True),
    ],
)
def test_edges(schema, value, fits):
    assert (not Schema(schema).problems(value)) is fits


def combinations(inner):
    keys = st.sampled_from("ab")
    single = ["additionalProperties", "unevaluatedProperties", "unevaluatedItems", "items", "contains", "if", "else"]
    keywords = {
        **dict.fromkeys([*single, "then", "not"], inner),
        **dict.fromkeys(["allOf", "anyOf", "oneOf", "prefixItems"], st.lists(inner, min_size=1, max_size=2)),
        **dict.fromkeys(["properties", "patternProperties", "dependentSchemas"], st.dictionaries(keys, inner)),
    }
    entry = st.sampled_from(sorted(keywords)).flatmap(lambda key: st.tuples(st.just(key), keywords[key]))
    return st.lists(entry, max_size=3).map(dict)


@given(
    combinations(st.recursive(st.sampled_from([True, False, {"type": "integer"}]), combinations, max_leaves=5)),
)
def test_our_keywords_agree_with_the_librarys(schema):
    schema = {**schema, "unevaluatedProperties": False, "unevaluatedItems": False}
    ours, stock = Schema(schema), Draft202012Validator(schema)
    for value in ({}, {"a": 1}, {"a": "x", "b": 2}, {"c": 1}, [], [1], [1, "x"], ["x", 2, 3]):
        assert (not ours.problems(value)) == stock.is_valid(value)


@given(st.dictionaries(st.sampled_from(["$ref", "$id", "$schema", "type", "items", "pattern", "enum"]), json_values))
def test_any_json_is_refused_or_usable(schema):
    try:
        usable = Schema(schema)
    except Malformed as error:
        assert error.message.endswith(".")
    else:
        assert isinstance(usable.problems(["a"]), list)


@pytest.mark.parametrize(
    "schema",
    [
        None,
        {"type": "text"},
        {"pattern": "("},
        {"patternProperties": {"(?:a{1000}){1000}": {}}},
        {"allOf": [{"pattern": f"a{{{count}}}"} for count in range(9000, 9100)]},
        {"$ref": "#/$defs/absent"},
        {"$ref": "#/title", "title": "no schema"},
        {"$defs": {"unused": {"$ref": "other.json"}}},
        {"$ref": "#/aside", "aside": {"$ref": "other.json"}},
        {"$ref": "#/aside", "aside": {"type": 7}},
        {"$schema": "http://json-schema.org/draft-03/schema#"},
        {"const": nested(500)},
    ],
)
def test_refused(schema):
    with pytest.raises(Malformed):
        Schema(schema)


def test_a_file_is_not_read(tmp_path):
    file = tmp_path / "schema.json"
    file.write_text(json.dumps({"type": "string"}))
    with pytest.raises(Malformed, match="nothing is fetched"):
        Schema({"$ref": file.as_uri()})


def doubling(last, keyword="allOf"):
    steps = {str(n): {keyword: [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)}
    return {"$defs": {**steps, "40": last}, "$ref": "#/$defs/0"}


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"$ref": "#"}, 1),
        ({"unevaluatedProperties": False, "$ref": "#"}, {}),
        ({"not": {"if": {"$ref": "#"}}}, 1),
        ({"items": {"$ref": "#"}}, nested(900)),
        (doubling({}), 1),
        (doubling(False, "anyOf"), 1),
        (doubling(False, "oneOf"), 1),
        ({"unevaluatedItems": False, **doubling({})}, []),
        ({"pattern": SLOW}, BAIT),
        ({"propertyNames": {"pattern": SLOW}}, {BAIT: 1}),
        ({"patternProperties": {SLOW: {}}}, {BAIT: 1}),
        ({"additionalProperties": False, "patternProperties": {SLOW: {}}}, {BAIT: 1}),
        ({"unevaluatedProperties": False, "patternProperties": {SLOW: {}}}, {BAIT: 1}),
        ({"$schema": DRAFT_2019, "unevaluatedProperties": False, "patternProperties": {SLOW: {}}}, {BAIT: 1}),
        ({"$schema": DRAFT_4, "pattern": SLOW}, BAIT),
        ({"items": {"$schema": DRAFT_7, "pattern": SLOW}}, [BAIT]),
    ],
)
def test_endless_work_is_undecidable(schema, value, impatient):
    with pytest.raises(Undecidable):
        Schema(schema).problems(value)


@pytest.mark.parametrize("keyword", ["anyOf", "oneOf"])
def test_the_nearest_alternative_gives_the_problem(keyword):
    schema = Schema({keyword: [{"type": "null"}, {"type": "object", "properties": {"a": {"type": "string"}}}]})
    assert schema.problems({"a": 1}) == ["a: 1 is not of type 'string'."]
    assert schema.problems(1) == ["The value: 1 is of none of the allowed types."]


def test_many_unique_items_are_checked():
    rows = [{"id": n} for n in range(20_000)]
    schema = Schema({"uniqueItems": True})
    assert schema.problems(rows) == []
    assert schema.problems([*rows, {"id": 7.0}])


@pytest.mark.parametrize(
    "source",
    [
        "(",
        "a)",
        "a{99999999}",
        "(?:a{1000}){500}",
        "(?x)(a{1 000} ) {5 00}",
        "(" * 30 + "a" + ")+" * 30,
        "(" * 4000 + ")" * 4000,
        "(?fi)[\\x00-\\uffff]{5000}",
        "(?V0)(?V1)",
    ],
    ids=lambda source: source[:25],
)
def test_patterns_that_are_refused(source):
    with pytest.raises(Malformed):
        Pattern(source)


@pytest.mark.parametrize(
    ("source", "text"),
    [(r"(?i)(?=.*\d)\p{L}+\d", "ışık1"), ("([0-9a-f]{1,4}:){7}[0-9a-f]{1,4}", "1:2:3:4:5:6:7:8"), (".{1,100000}", "a")],
)
def test_patterns_that_people_write(source, text):
    assert Pattern(source).matches(text)
