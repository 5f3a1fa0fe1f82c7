import json
import unicodedata
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scoring.text import normalize
from scoring.values import MISSING, canonical, digest, json_equal, lookup, show
from tests.support.scoring import json_values, nested


@pytest.mark.parametrize(
    ("a", "b", "equal"),
    [
        (1, 1.0, True),
        (0, -0.0, True),
        (10**23, 1e23, True),
        ({"a": 1, "b": [2.0]}, {"b": [2], "a": 1}, True),
        (True, 1, False),
        ([False], [0], False),
        (None, "", False),
        ("1.0", "1", False),
        (2**53 + 1, float(2**53), False),
        (10**400, 10**400 + 1, False),
        ([1, 2], [2, 1], False),
        ("\ud800\0", "\ud800\0", True),
    ],
    ids=show,
)
def test_equality_is_jsons(a, b, equal):
    assert json_equal(a, b) is equal
    assert (digest(a) == digest(b)) is equal


def exactly(value):
    """An independent notion of identity: numbers as the decimals that they are written as."""
    tag = lambda text: ("number", Decimal(text))  # noqa: E731
    return json.loads(json.dumps(value), parse_int=tag, parse_float=tag)


@given(json_values, json_values)
def test_canonical_and_equality_agree_with_exact_decimals(a, b):
    assert json_equal(a, b) == (canonical(a) == canonical(b)) == (exactly(a) == exactly(b))


@given(json_values)
def test_canonical_is_ascii_json_of_the_same_value(value):
    text = canonical(value)
    assert text.isascii()
    assert exactly(json.loads(text)) == exactly(value)
    assert canonical(json.loads(text)) == text
    assert len(digest(value)) == 32


@pytest.mark.parametrize(
    ("path", "found"),
    [("a.0.b", None), ("a.1", MISSING), ("a.-1", MISSING), ("a.²", MISSING), ("x.y", 0), ("x.z", 1), ("s.0", MISSING)],
)
def test_lookup(path, found):
    assert lookup({"a": [{"b": None}], "x.y": 0, "x": {"z": 1}, "s": "text"}, path.split(".")) is found


@pytest.mark.parametrize("value", ["x" * 10**6, "\ud800\0" * 500, {"a": list(range(999))}, nested(5000)], ids=type)
def test_what_is_shown_is_short_and_storable(value):
    assert len(show(value)) <= 200
    assert b"\0" not in show(value).encode()


@pytest.mark.parametrize(
    "pair", ["ALİ/ali", "TITLE/title", "IŞIK/ışık", "MİLLÎ/millî", "STRASSE/straße", "ΟΔΟΣ/οδος", " a\xa0\n b/A B"]
)
def test_normalize_merges(pair):
    assert len({normalize(side) for side in pair.split("/")}) == 1


@pytest.mark.parametrize("pair", ["isik/ışık", "cam/çam", "x²/x2", "ab/a b"])
def test_normalize_keeps_apart(pair):
    assert len({normalize(side) for side in pair.split("/")}) == 2


@given(st.text() | st.text("iIıİ\u0307\u0301\u0323ßẞΣςé \t\x1c"))
def test_normalize_ignores_case_composition_and_itself(text):
    key = normalize(text)
    assert normalize(key) == normalize(text.lower()) == normalize(unicodedata.normalize("NFD", text)) == key
    assert normalize(f"é {text}") == f"é {key}".strip()


def test_a_pile_of_accents_does_not_hang():
    assert normalize("A" + "\u0301\u0323" * 300_000).startswith("ạ")
