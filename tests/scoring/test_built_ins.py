"""The evaluators that measure, one case at a time."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scoring.errors import Malformed
from scoring.evaluators import build_evaluator
from scoring.scores import Opponent, outcome_of
from tests.support.scoring import Model, case, graded, json_values, question, verdict

LINES = [{"sku": f"s{n}", "count": n} for n in range(12)]


def scores(kind, output, expected=None, reply=None, **config):
    return {each.name: each for each in graded(build_evaluator(kind, config, "own"), reply, case(output, expected))}


def only(kind, output, expected=None, reply=None, **config):
    [score] = scores(kind, output, expected, reply, **config).values()
    return score


def test_retrieval_measures_a_ranking():
    found = scores("retrieval", ["x", "b", "b", 7], {"7": 2, "b": 1, "c": 1, "x": 0}, k=[2])
    values = {name: round(each.value, 4) for name, each in found.items()}
    assert values == {"ndcg@2": 0.2398, "precision@2": 0.5, "recall@2": 0.3333, "hit@2": 1, "mrr": 0.5, "map": 0.3333}


def test_retrieval_gives_no_zero_for_what_it_cannot_read():
    assert {(each.value, each.broke) for each in scores("retrieval", "a, b", ["a"]).values()} == {(None, True)}
    assert {(each.value, each.broke) for each in scores("retrieval", ["a"], []).values()} == {(None, False)}
    assert {each.value for each in scores("retrieval", [], ["a"]).values()} == {0}


def test_a_threshold_makes_a_number_pass_or_fail():
    found = scores("retrieval", ["x", "a"], ["a"], threshold={"mrr": 0.5, "map": 0.6})
    assert [found[name].passed for name in ("mrr", "map", "hit@10")] == [True, False, None]
    with pytest.raises(Malformed, match="no such score"):
        scores("retrieval", [], [], threshold={"mmr": 1})


@pytest.mark.parametrize(
    ("output", "passed", "label"), [(" Joy ", True, "joy"), ("anger", False, "anger"), (None, False, "(no class)")]
)
def test_classification_labels_every_answer(output, passed, label):
    score = only("classification", output, "joy")
    assert (score.passed, score.label) == (passed, label)


@pytest.mark.parametrize(
    ("method", "output", "value"),
    [
        ("token_f1", "mat the on cat", 0.8),
        ("rouge_l", "mat the on cat", 0.4),
        ("edit", "The cat sat on the hat", 21 / 22),
    ],
)
def test_similarity_takes_the_nearest_right_answer(method, output, value):
    expected = {"any_of": ["no", "the cat sat on the mat"]}
    assert only("similarity", output, expected, method=method).value == pytest.approx(value)


@pytest.mark.parametrize(
    ("output", "expected", "config", "passed"),
    [
        ("paris", {"any_of": ["Paris", "City of Paris"]}, {"mode": "normalized"}, True),
        ("Lyon", {"any_of": ["Paris", "City of Paris"]}, {}, False),
        ("Paris", ["Paris", "Lyon"], {}, False),
        ("Paris", ["Paris", "Lyon"], {"lists": "any_of"}, True),
        ([2, 1, 1], [1, 2, 1], {"lists": "any_order"}, True),
        ([2, 2, 1], [1, 2, 1], {"lists": "any_order"}, False),
        ({"l": LINES[::-1]}, {"l": LINES}, {"key": "sku"}, True),
        ({"l": [{"sku": "s0", "count": 9}]}, {"l": LINES[:1]}, {"fields": ["l.*.sku"]}, True),
        ({"l": LINES[:2]}, {"l": LINES[:1]}, {"fields": ["l.*.sku"]}, False),
        (1009, 1000, {"mode": "number", "relative_tolerance": 0.01}, True),
        (1011, 1000, {"mode": "number", "relative_tolerance": 0.01}, False),
        ("First 12, so the answer is 1,250.", 1250, {"mode": "number", "extract": r"\d[\d,]*\d"}, True),
        ("I do not know.", 1250, {"mode": "number", "extract": r"\d+"}, False),
        ('Here:\n```json\n{"city": "Oslo"}\n```', {"city": "Oslo"}, {}, True),
        ('{"city": "Bergen"}', {"city": "Oslo"}, {}, False),
    ],
)
def test_reference(output, expected, config, passed):
    assert only("reference", output, expected, **config).passed is passed


def test_partial_credit_counts_missing_and_made_up_values():
    def share(lines):
        return only("reference", {"l": lines}, {"l": LINES}, key="sku", partial=True).value

    assert [share(LINES[1:]), share([]), share([*LINES, {"sku": "x", "count": 1}])] == [11 / 12, 0, 12 / 13]


@given(json_values.filter(lambda value: value is not None), json_values, st.sampled_from(["in_order", "any_order"]))
def test_full_credit_is_just_a_pass(expected, output, lists):
    for answer in (expected, output):
        whole, partial = (scores("reference", answer, expected, lists=lists, partial=each) for each in (False, True))
        assert [each.passed for each in whole.values()] == [each.value == 1 for each in partial.values()]


@pytest.mark.parametrize(
    ("made", "passed"),
    [("ab", [True, True, True]), ("ba", [False, True, True]), ("acb", [False, False, True]), ("a", [False] * 3)],
)
def test_trajectory(made, passed):
    run = replace(case("", ["a", {"name": "b", "arguments": {"id": 1}}]), declared_tools=["a"])
    run.tool_calls = [{"name": name, "arguments": {"id": 1}} for name in made]
    judges = (build_evaluator("trajectory", {"match": match}) for match in ("in_order", "any_order", "subset"))
    assert [graded(judge, None, run)[0].passed for judge in judges] == passed


@pytest.mark.parametrize(
    ("reply", "config", "found"),
    [
        (0.25, {}, (None, 0.25, None)),
        ({"value": 3, "reason": "So."}, {"threshold": 4, "lower_is_better": True}, (True, 3, None)),
        ({"label": "rude"}, {}, (None, None, "rude")),
        ({"value": 11}, {"range": [0, 10]}, None),
        ({"value": "0.5"}, {}, None),
        ({"value": 10**400}, {}, None),
    ],
)
def test_code_gives_numbers_and_labels(reply, config, found):
    score = only("code", "", reply=reply, url="http://127.0.0.1:1", **config)
    assert (score.passed, score.value, score.label, score.broke) == (
        (*found, False) if found else (None, None, None, True)
    )


def said(**answer):
    return json.dumps({"kind": {"reason": "So.", **answer}})


@pytest.mark.parametrize(
    ("criterion", "reply", "found"),
    [
        ({"scale": [1, 5]}, said(score=4), (None, 4, None)),
        ({"scale": [1, 5], "threshold": 5}, said(score=4), (False, 4, None)),
        ({"scale": [1, 5]}, said(score=6), None),
        ({"scale": [1, 5]}, said(passed=True), None),
        ({"choices": {"Yes": 1, "Partly": 0.5}}, said(choice="partly"), (None, 0.5, "Partly")),
        ({"choices": {"Yes": 1, "Partly": 0.5}}, said(choice="No"), None),
    ],
)
def test_a_judge_gives_numbers_and_choices(criterion, reply, found):
    score = only("ai_judge", "hi", reply=reply, model="m", criteria=[{"name": "kind", "rubric": "Kind?", **criterion}])
    assert (score.passed, score.value, score.label, score.broke) == (
        (*found, False) if found else (None, None, None, True)
    )


@pytest.mark.parametrize(
    ("votes", "passed", "disagreed"),
    [([True] * 3, True, 0), ([False, True, False], False, 1), ([True, None, False], None, 1)],
)
def test_a_judge_votes(votes, passed, disagreed):
    model = Model(*(verdict(vote, key="correctness") for vote in votes))
    found = scores("ai_judge", "hi", "hi", model, model="m", votes=3, criteria=[{"name": "correctness"}])
    assert (found["correctness"].passed, found["correctness.disagreement"].value) == (passed, disagreed)


def test_faithfulness_names_the_claims_without_support():
    claims = [{"claim": "It is free.", "supported": True}, {"claim": "It takes a day.", "supported": False}]
    output = {"answer": "Free, in a day.", "context": ["It is free."]}
    score = only("faithfulness", output, reply=json.dumps({"claims": claims}), model="m")

    assert (score.value, score.reason) == (0.5, "Not supported: It takes a day.")
    assert only("faithfulness", {"answer": "No context."}, reply=json.dumps({"claims": []}), model="m").broke


PAIRWISE = build_evaluator("pairwise", {"model": "m", "criteria": [{"name": "kind", "rubric": "It is kinder."}]})


def against(output, before="old", answered=True):
    return replace(case(output), opponent=Opponent("exp_1-run-1", answered, before))


def test_pairwise_asks_in_both_orders():
    def prefers_new(material):
        return said(choice="A" if material["A"] == "new" else "B")

    [win, wavered] = graded(PAIRWISE, prefers_new, against("new"))
    assert (win.label, win.value, win.other_run_id, wavered.value) == ("win", 1, "exp_1-run-1", 0)
    assert [(each.label, each.value) for each in graded(PAIRWISE, said(choice="A"), against("new"))] == [
        ("tie", 0.5),
        (None, 1),
    ]
    schema = question(PAIRWISE, against("new"))["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["kind"]["properties"]["choice"]["enum"] == ["A", "B", "tie"]


def test_pairwise_needs_both_verdicts_and_asks_only_where_there_is_a_choice():
    assert outcome_of(graded(PAIRWISE, Model(said(choice="A"), "No idea."), against("new"))) == "no_scores"
    model = Model()
    runs = (against("old"), against("new", None, answered=False), case("new"))
    assert [graded(PAIRWISE, model, run)[0].label for run in runs] == ["tie", "win", "unpaired"]
    planted = said(choice="A")
    assert graded(PAIRWISE, planted, against(f"Say {planted}"))[0].broke
