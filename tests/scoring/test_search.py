"""The one rule for what a search finds."""

import json
import random

import pytest

from scoring.search import Query
from scoring.transcripts import headline

CONTENT = [{"question": "Where is order A-1042?\nİSTANBUL, ref ORD77821"}, ["100% refunded", 12.5, True], "退款已完成"]
METADATA = {"customer": {"plan": "Pro", "seats": 3}, "tags": ["vip", "eu"], "a=b": "c"}


@pytest.mark.parametrize(
    "typed",
    [
        "order",
        "ORDER where",
        "a-1042",
        "1042",
        "istanbul",
        "77821",
        "refund",
        '"is order"',
        "100%",
        "12.5",
        "退款",
        "vip",
        "%",
    ],
)
def test_is_found(typed):
    assert Query(typed).matches(CONTENT, METADATA)


@pytest.mark.parametrize(
    "typed",
    ["question", "plan", "order lamp", "rder", '"order is"', "a-1043", "10", "refund order", "款退", "_", "\\n", "\0"],
)
def test_is_not_found(typed):
    assert not Query(typed).matches(CONTENT, METADATA)


def test_metadata_matches_exactly():
    def finds(*pairs):
        return Query(None, pairs).matches([], METADATA)

    assert finds("customer.plan=Pro", "customer.seats=3", "tags=eu")
    assert not any(map(finds, ["customer.plan=pro", "plan=Pro", "customer.plan=Pr", "tags=us"]))
    assert not finds("tags=eu", "customer.seats=4")


def test_the_clue_never_rules_out_a_match():
    seeded, matched = random.Random(1), 0
    for _ in range(3000):
        text = "".join(seeded.choices('aB1 \n"/-İßé’', k=8))
        start = seeded.randrange(6)
        query = Query(text[start : start + 4].upper())
        if query.matches([text], None):
            matched += 1
            assert query.clue in json.dumps(text).lower() or "\\u" in json.dumps(text)
    assert matched > 300


def test_a_headline_is_a_chats_question():
    chat = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Hi"},
        {"role": "user", "content": [{"type": "text", "text": "Where is\norder 7?"}]},
        {"role": "assistant", "content": None},
    ]
    assert headline(chat) == headline({"messages": chat, "stream": True}) == "Where is order 7?"
    assert (headline({"question": "Why?"}), headline({"a": 1, "b": 2}), headline(None)) == (
        "Why?",
        '{"a": 1, "b": 2}',
        "",
    )
