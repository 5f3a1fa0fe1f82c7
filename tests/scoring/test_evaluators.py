import pytest
from hypothesis import given

from scoring import patterns
from scoring.errors import Malformed
from scoring.evaluators import build_evaluator
from scoring.json_schema import Schema
from scoring.scores import Case, Score, clashing, name_scores, outcome_of
from scoring.values import MISSING
from tests.support.data import public_json
from tests.support.scoring import case, json_values, nested


def checks(*entries):
    return {"checks": [{"name": f"check{index}", **entry} for index, entry in enumerate(entries)]}


def check(op, value, output):
    return build_evaluator("assertion", checks({"op": op, "path": "output.a", "value": value})).score(case(output))[0]


def reference(config, expected, output):
    return {score.name: score.passed for score in build_evaluator("reference", config).score(case(output, expected))}


@pytest.mark.parametrize(
    ("op", "value", "actual", "passed"),
    [
        *[("exists", None, falsy, True) for falsy in (0, "", False, [])],
        ("exists", None, None, False),
        ("equals", None, None, True),
        ("equals", 0, False, False),
        ("matches", "[0-9]{3}", "123", True),
        ("matches", "[0-9]{3}", "1234", False),
        ("matches", "[0-9]{3}", "123\n", False),
        ("matches", "[0-9]{3}", 123, False),
        ("contains", "ali  veli", "Dear ALİ\nVELİ,", True),
        ("contains", "cafe", "café", False),
        ("not_contains", "sorry", "Done.", True),
        ("not_contains", "sorry", "SORRY", False),
        *[("not_contains", "sorry", other, False) for other in (None, 5, ["sorry"], {})],
        ("max_words", 2, " one\n two ", True),
        ("max_words", 2, "one two three", False),
        ("max_words", 2, None, False),
    ],
)
def test_ops(op, value, actual, passed):
    assert check(op, value, {"a": actual}).passed is passed
    assert check(op, value, {}).passed is False


def test_a_reason_shows_expected_beside_actual():
    assert check("equals", 5, {"a": "5"}).reason == 'output.a: expected 5, got "5"'
    assert len(check("equals", "x" * 9999, {"a": "y" * 9999}).reason) < 500


def test_the_schema_op():
    score = build_evaluator("assertion", checks({"op": "schema"})).score
    assert [score(case(output, schema=Schema({"type": "string"})))[0].passed for output in ("a", 1)] == [True, False]
    assert [(each.passed, each.broke) for each in score(case(1))] == [(None, False)]
    assert [(each.passed, each.broke) for each in score(case(1, schema=Schema({"$ref": "#"})))] == [(None, True)]


def test_a_slow_pattern_leaves_the_run_incomplete(monkeypatch):
    monkeypatch.setattr(patterns, "MATCH_SECONDS", 0.02)
    evaluator = build_evaluator("assertion", checks({"op": "matches", "value": "(a|aa)+"}, {"op": "exists"}))
    assert outcome_of(evaluator.score(case("a" * 80 + "!"))) == "incomplete"


def test_a_bottomless_output_never_passes_or_raises():
    deep = case(nested(5000), nested(5000))
    for kind, config in [("assertion", checks({"op": "equals", "value": []})), ("reference", {})]:
        assert not build_evaluator(kind, config).score(deep)[0].passed


@pytest.mark.parametrize(
    ("expected", "actual", "tolerance", "passed"),
    [
        (1.0, 1.01, 0.01, True),
        (1.0, 1.0101, 0.01, False),
        (18, " 18.00 ", 0, True),
        ("1,250,000", 1.25e6, 0, True),
        (15, "1,5", 0, False),
        (125, "0,125", 0, False),
        (18, "18 eggs", 0, False),
        (1, True, 0, False),
        (0, None, 1, False),
        (0, "", 1, False),
        (0, "NaN", 1, False),
        (0, "1e999999999999", 1, False),
        (10**40, 10**40 + 1, 0.5, False),
        (10**400, 0.5, 1, False),
        ([1, 2], [1.001, "2"], 0.01, True),
    ],
)
def test_number_mode(expected, actual, tolerance, passed):
    assert reference({"mode": "number", "tolerance": tolerance}, expected, actual) == {"output": passed}


@pytest.mark.parametrize(
    ("config", "expected", "output", "scores"),
    [
        ({}, None, 1, {}),
        *[({}, falsy, falsy, {"output": True}) for falsy in (0, False, "", [])],
        ({}, [1, 2], [1, 2, 3], {"output": False}),
        ({}, {"a": 1, "b": None}, {"a": 1.0, "c": 3}, {"a": True, "b": False}),
        ({}, {"a": 1}, "text", {"a": False}),
        ({}, {"a": {"b": 1}}, {"a": {"b": 1, "c": 2}}, {"a": False}),
        ({"mode": {"a.b": "normalized"}}, {"a.b": "ALİ"}, {"a.b": "ali"}, {"a.b": True}),
        ({"fields": ["a.b"]}, {"a.b": 1}, {"a.b": 1}, {"a.b": True}),
        ({"fields": ["a.b", "c"]}, {"a": {"b": 1}}, {"a": {"b": 2}}, {"a.b": False, "c": None}),
        (
            {"mode": {"a.b": "normalized"}},
            {"a": {"b": "X"}, "c": "X"},
            {"a": {"b": "x"}, "c": "x"},
            {"a": True, "c": False},
        ),
        ({"fields": ["a.b"], "mode": {"a": "normalized"}}, {"a": {"b": "X"}}, {"a": {"b": "x"}}, {"a.b": True}),
        ({"mode": "number", "tolerance": {"a": 1}}, {"a": 1, "b": 1}, {"a": 2, "b": 2}, {"a": True, "b": False}),
        ({"tolerance": 5}, {"a": 1}, {"a": 2}, {"a": False}),
    ],
)
def test_fields(config, expected, output, scores):
    assert reference(config, expected, output) == scores
    assert build_evaluator("reference", config).score_names(expected) == list(scores)


def test_a_reference_reason_points_at_the_difference():
    score = build_evaluator("reference", {}).score
    assert score(case({"a": [1, 2]}, {"a": [1, 3]}))[0].reason == "a.1: expected 3, got 2"
    assert score(case(4, "4"))[0].reason == 'expected "4", got 4 (one is text; the mode `number` takes them as equal)'
    assert score(case(5, "4"))[0].reason == 'expected "4", got 5'
    assert score(Case("", 1, {"a": 1}, MISSING)) == [Score("output", False, "expected 1, got nothing")]


@given(json_values)
def test_every_value_matches_itself_in_every_mode(value):
    for mode in ("exact", "normalized", "number"):
        assert reference({"mode": mode}, {"a": value}, {"a": value}) == {"a": True}


@pytest.mark.parametrize("model", ["6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification"])
def test_number_mode_gives_gsm8ks_own_labels(model):
    score = build_evaluator("reference", {"mode": "number"}).score
    for row in public_json("gsm8k/example_model_solutions.jsonl"):
        answer, truth = (text.rpartition("A: ")[2] for text in (row[model]["solution"], row["ground_truth"]))
        assert score(case(answer, truth))[0].passed is row[model]["is_correct"]


@pytest.mark.parametrize(
    ("kind", "config", "field"),
    [
        ("other", {}, "kind"),
        ("assertion", [], ""),
        ("assertion", checks(), "checks"),
        ("assertion", checks(*[{"op": "exists"}] * 51), "checks"),
        ("assertion", checks({"op": "exists"}, {"op": "exists", "name": "check0"}), "checks.1.name"),
        ("assertion", checks({"op": ["exists"]}), "checks.0.op"),
        ("assertion", checks({"op": "exists", "paht": "output"}), "checks.0.paht"),
        ("assertion", checks({"op": "exists", "path": "input.a"}), "checks.0.path"),
        ("assertion", checks({"op": "exists", "path": "output..a"}), "checks.0.path"),
        ("assertion", checks({"op": "schema", "path": "output"}), "checks.0.path"),
        ("assertion", checks({"op": "equals"}), "checks.0.value"),
        ("assertion", checks({"op": "matches", "value": "("}), "checks.0.value"),
        ("assertion", checks({"op": "contains", "value": " "}), "checks.0.value"),
        ("assertion", checks({"op": "max_words", "value": True}), "checks.0.value"),
        ("reference", {"fields": "some"}, "fields"),
        ("reference", {"fields": ["a", "a"]}, "fields.1"),
        ("reference", {"mode": {"a": "fuzzy"}}, "mode.a"),
        ("reference", {"fields": ["a"], "mode": {"b": "number"}}, "mode.b"),
        ("reference", {"tolerance": -1}, "tolerance"),
        ("reference", {"tolerance": {"a": float("nan")}}, "tolerance.a"),
        ("ai_judge", {"criteria": [{"name": "a", "rubric": "b"}]}, "model"),
        ("ai_judge", {"model": "m", "criteria": [{"name": "a", "rubric": "b" * 2001}]}, "criteria.0.rubric"),
        ("ai_judge", {"model": "m", "criteria": [{"name": str(n), "rubric": "b"} for n in range(11)]}, "criteria"),
    ],
)
def test_a_malformed_config_names_its_field(kind, config, field):
    with pytest.raises(Malformed) as raised:
        build_evaluator(kind, config)
    assert raised.value.field == field


def test_no_score_is_lost_to_a_clash():
    def named(clashes, **names):
        results = [(evaluator, [Score(name, True, "") for name in given]) for evaluator, given in names.items()]
        return [name for name, _, _ in name_scores(results, clashes)]

    assert clashing({"a": ["x", "y", "y"], "b": ["x"]}) == {"x"}
    assert named({"x"}, a=["x", "y"]) == ["a.x", "y"]
    assert named(set(), a=["x"], b=["x", "a.x"]) == ["a.x#2", "b.x", "a.x"]


@pytest.mark.parametrize(
    ("results", "outcome"),
    [
        ([], "no_scores"),
        (["broke"], "no_scores"),
        ([True, None], "passed"),
        ([True, "broke"], "incomplete"),
        (["broke", True, False], "failed"),
    ],
)
def test_outcomes(results, outcome):
    scores = [Score("a", None, "", broke=True) if each == "broke" else Score("a", each, "") for each in results]
    assert outcome_of(scores) == outcome
