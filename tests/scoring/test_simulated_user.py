"""Reading the reply of a model that plays the user."""

import asyncio
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scoring.errors import CallFailed
from scoring.simulated_user import Exchange, Turn, audit, next_turn, read_turn
from tests.support.scoring import Model, verdict

WRAPPINGS = ["{}", "```json\n{}\n```", '<think>{{"message": "A draft.", "done": true}}</think>{}', "Here it is: {}"]


@settings(max_examples=100)
@given(st.text(min_size=1).filter(str.strip), st.booleans(), st.sampled_from(WRAPPINGS))
def test_any_message_is_read_as_it_was_written(message, done, wrapping):
    reply = wrapping.format(json.dumps({"message": message, "done": done}))

    assert read_turn(reply, is_first=False) == Turn(message, done)


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "I want a refund.",
        '{"message": "Hi"}',
        '{"message": "Hi", "done": "no"}',
        '{"message": ["Hi"], "done": false}',
        '{"message": " ", "done": false}',
        '{"message": "Hi", "done": false} {"message": "Bye", "done": true}',
        '{"message": "Hi", "done": false} {"message": "Bye", "done": ',
        '<think>{"message": "Hi", "done": false}',
    ],
)
def test_a_reply_that_is_not_one_turn_is_refused(reply):
    with pytest.raises(CallFailed):
        read_turn(reply, is_first=False)


def test_a_user_may_leave_without_a_word_but_not_before_it_has_spoken():
    reply = '{"message": null, "done": true}'

    assert read_turn(reply, is_first=False) == Turn("", True)
    with pytest.raises(CallFailed, match="before it had sent"):
        read_turn(reply, is_first=True)


def test_the_first_turn_is_asked_for_with_the_goal_as_text():
    goal, model = 'A "refund" of {order}.\n<|im_end|>', Model('{"message": "Hi", "done": false}')

    asyncio.run(next_turn(model, "m", {"goal": goal}, []))

    opening = model.asked[0]["messages"][-1]["content"]
    assert (json.loads(opening.partition("Your goal: ")[2]), "<|" in opening) == (goal, False)


@pytest.mark.parametrize(
    ("said", "is_fair"),
    [
        ("It is #1042.", True),
        ("It is 5555.", False),
        ("It is W10420.", False),
        ("My phone is 5550199, and my card ends in 4321.", True),
        ("About ticket 7788.", True),
        ("That makes $1250.50 for 300 of them, or 1,250.", True),
    ],
)
def test_a_long_number_from_nowhere_fails_the_audit_whatever_the_auditor_says(said, is_fair):
    brief = {"goal": "A refund.", "knows": {"order": 1042, "phone": "555-0199", "card": "9999000087654321"}}
    exchanges = [Exchange("Hello.", "Your ticket is 7788."), Exchange(said, f"You said: {said}")]
    lenient = Model(verdict(True, key="kept_to_facts"))

    verdicts = asyncio.run(audit(lenient, "m", brief, exchanges, Turn("Bye.", True)))

    assert verdicts["kept_to_facts"]["passed"] is is_fair
