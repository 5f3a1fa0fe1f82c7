"""Reading the reply of a model that plays the user."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scoring.errors import CallFailed
from scoring.simulated_user import Turn, read_turn

WRAPPINGS = ["{}", "```json\n{}\n```", '<think>{{"message": "A draft.", "done": true}}</think>{}', "Here it is: {}"]


@settings(derandomize=True, max_examples=100)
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
