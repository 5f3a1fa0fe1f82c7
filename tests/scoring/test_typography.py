"""Typographic quotes, hyphens, minus signs and spaces equal their plain forms in text checks."""

import pytest

from scoring.evaluators import build_evaluator
from scoring.evaluators.checks import verdict_on
from tests.support.scoring import case, conversation

PAIRS = [
    ("I can’t", "I can't"),
    ("‘so’ “so” „so“ «so»", '\'so\' "so" "so" "so"'),
    ("e\u2011mail, 3\u20135, \u22124", "e-mail, 3-5, -4"),
    ("10\xa0kg, 5\u202f%", "10 kg, 5 %"),
]


def passes(op, value, output):
    evaluator = build_evaluator("assertion", {"checks": [{"name": "check", "op": op, "value": value}]})
    return evaluator.score(case(output))[0].passed


def agrees(mode, expected, output):
    return build_evaluator("reference", {"mode": mode}).score(case(output, expected=expected))[0].passed


@pytest.mark.parametrize(("said", "wanted"), [*PAIRS, *(pair[::-1] for pair in PAIRS)])
def test_either_side_may_be_typographic(said, wanted):
    run = conversation({"role": "assistant", "content": f"Well, {said}!"})
    assert [passes(op, wanted, f"Well, {said}!") for op in ("contains", "not_contains")] == [True, False]
    assert [verdict_on({"op": op, "value": wanted}, run)[0] for op in ("reply_contains", "reply_omits")] == [
        True,
        False,
    ]
    assert [agrees("normalized", wanted, said), agrees("exact", wanted, said)] == [True, False]


@pytest.mark.parametrize(
    ("pattern", "text", "passed"),
    [
        *((wanted, said, True) for said, wanted in PAIRS),
        ("(?!.*can't).*", "I can’t", False),
        ("[^’]*", "I can’t", False),
        ("can’t e-mail", "can’t e\u2011mail", True),
        (r"[^\u2019]*", "I can’t", False),
        (r"[\x00-\x7f]*", "I can’t", False),
        (r"\p{ASCII}*", "I can’t", False),
    ],
)
def test_a_pattern_reads_plain_text_unless_it_is_about_typography(pattern, text, passed):
    assert passes("matches", pattern, text) is passed


def test_a_number_may_have_a_minus_sign():
    assert [agrees("number", number, "\u22121,250.5\xa0") for number in (-1250.5, 1250.5)] == [True, False]
    assert agrees("number", "2e\u22123", 0.002)


def test_an_em_dash_is_no_hyphen():
    assert [passes("not_contains", "—", text) for text in ("an e-mail", "so—no")] == [True, False]
