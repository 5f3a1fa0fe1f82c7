"""Grouping failures by cause, and reading a model's themes."""

import json
import random
import tracemalloc

import pytest

from scoring import themes
from scoring.errors import CallFailed
from scoring.failures import Cause, grouped, outliers


def groups_of(*messages, kind="error", name="crashed"):
    found = grouped({run: [Cause(kind, name, message)] for run, message in enumerate(messages)})
    return [(group.message, len(group.runs)) for group in found]


def test_messages_of_one_shape_keep_what_they_share():
    assert groups_of(*(f"No order A-{n} after 30 s" for n in range(80))) == [("No order … after 30 s", 80)]
    reasons = [
        f'expected "refund", got {json.dumps(got)}' for got in ("a", 'b "c"', 7.5, None, [1, "x"], {"a": {"b": 1}})
    ]
    assert groups_of(*reasons, 'expected "refund", got "a long te…') == [('expected "refund", got …', 7)]


def test_a_frequent_message_has_a_group_of_its_own():
    messages = (
        ["It answered 429"] * 5 + ["It answered 500"] * 4 + ["It answered 502", "It answered 503", "KeyError: 'a'"]
    )
    assert groups_of(*messages) == [
        ("It answered 429", 5),
        ("It answered 500", 4),
        ("It answered …", 2),
        ("KeyError: 'a'", 1),
    ]


def test_reasons_in_free_words_share_one_group():
    assert groups_of("It is rude.", "Too curt.", "It scolds.", "It is rude.", "It sighs.") == [
        (None, 3),
        ("It is rude.", 2),
    ]


def test_every_cause_of_every_run_is_in_exactly_one_group():
    seeded = random.Random(1)
    for _ in range(200):
        pieces = ["a", "b", " ", "1", '"', "'", "{", "}", "[", "]", "…", "\\", "-", "\0", "\ud800"]
        causes = {
            run: [
                Cause("score", name, "".join(seeded.choices(pieces, k=4))) for name in seeded.sample("xy", 2)[: run % 3]
            ]
            for run in range(40)
        }
        found = sorted((run, group.name) for group in grouped(causes) for run in group.runs)
        assert found == sorted((run, cause.name) for run, own in causes.items() for cause in own)


def test_a_value_that_fails_far_more_is_found():
    counts = [({"language": "tr", "tags": ["a"]}, 9, 10), ({"language": "en", "tags": ["a"]}, 4, 40), (None, 1, 10)]
    [found] = outliers(counts)
    assert vars(found) == {"key": "language", "value": "tr", "failed": 9, "items": 10, "others_failed": 5, "others": 50}


def test_failures_at_random_seldom_show_a_value():
    seeded, alarms = random.Random(1), 0
    for _ in range(200):
        items = [({key: seeded.randrange(5) for key in "abcd"}, int(seeded.random() < 0.2), 1) for _ in range(60)]
        alarms += bool(outliers(items))
    assert alarms <= 10


def test_a_reply_puts_each_run_into_one_theme():
    so_far = [{"name": "Wrong unit", "description": "It mixes units.", "runs": [1]}]
    given = [
        {"name": "wrong  UNIT", "description": "Again.", "failures": [2, 2, 9, True, "3"]},
        {"name": "Rude", "description": "It scolds.", "failures": [1, 2]},
        {"name": "Empty", "failures": []},
        "nonsense",
    ]
    found = themes.with_reply(so_far, [10, 20, 30], f"```json\n{json.dumps({'themes': given})}\n```", {})
    assert [(theme["name"], theme["runs"]) for theme in found] == [("Wrong unit", [1, 20]), ("Rude", [10])]
    assert so_far[0]["runs"] == [1]
    for reply in (None, "I cannot.", '{"themes": []}', '{"themes": 3}'):
        with pytest.raises(CallFailed):
            themes.with_reply([], [10], reply, {})


def test_a_cause_holds_little_of_a_long_message():
    tracemalloc.start()
    causes = [Cause("error", "crashed", f"Order {number}: {'long … ' * 1000}") for number in range(1000)]
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held / len(causes) < 700


def test_half_a_character_is_spelled_out():
    assert groups_of("Cut at \ud83d", "Cut at \ud83d") == [(r"Cut at \ud83d", 2)]
