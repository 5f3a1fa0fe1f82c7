"""Hiding, matching and reading transcripts, without a server."""

import hashlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scoring.evaluators.checks import verdict_on
from scoring.redaction import Redactor, is_secret
from scoring.transcripts import Divergence, answered_part, match_recording, match_script, transcript_of
from scoring.values import differences, json_equal, parse_pointer, spell, value_at
from tests.support.conversations import tool_call
from tests.support.scoring import conversation

hide = Redactor(lambda text: hashlib.sha256(text.encode()).hexdigest())
names = st.sampled_from(["a", "b/c", "~", "password", "apiKey"])
values = st.recursive(
    st.none() | st.booleans() | st.integers(0, 3) | st.sampled_from(["", "x", '{"token": "t"}']),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=8,
)
quick = settings(max_examples=200)


SECRETS = """password newPassword PASSWORD db_passwd api_key apiKey APIKey X-Api-Key apikey secret client_secret
    access_token token Authorization aws_secret_access_key private_key password2"""
PLAIN = "max_tokens keyword keywords monkey keyboard token_count sort_key next_page_token secretary passenger s3_key"


@pytest.mark.parametrize(
    ("name", "secret"), [(name, names is SECRETS) for names in (SECRETS, PLAIN) for name in names.split()]
)
def test_a_secret_is_known_by_its_name(name, secret):
    assert is_secret(name, "hunter2") == secret


@pytest.mark.parametrize(
    "record",
    [
        *(
            {"key": key}
            for key in ("PROJ-1042", "reports/2024/q1.pdf", "user:42", "internationalization", 7, {"id": 1})
        ),
        {"token": "USDC"},
        {"key": "colour", "value": "red"},
        {"name": "The Secret Garden", "value": 12},
    ],
)
def test_an_ordinary_key_or_token_stays(record):
    assert hide(record) == record


@pytest.mark.parametrize(
    ("record", "field"),
    [
        *(({"Key": key}, "Key") for key in ("sk-1", "9f86d081884c7d65", "123e4567-e89b-12d3-a456-426614174000")),
        *(({"token": token}, "token") for token in ("abc123", "123456", 123456, "correcthorse", {"value": "x"})),
        ({"name": "Authorization", "value": "x"}, "value"),
        ({"key": "DB_PASSWORD", "value": "x"}, "value"),
    ],
)
def test_a_credential_is_hidden_under_a_plain_name(record, field):
    assert hide(record) == hide(hide(record)) == record | {field: hide.placeholder(record[field])}
    assert hide.restored(hide(record), record) == record


def test_a_check_may_read_an_ordinary_key():
    calls = [{"role": "tool", "name": "close", "arguments": hide({"key": "PROJ-1", "token": "abc123"})}]
    run, check = conversation(*calls), {"op": "tool_sent", "tool": "close"}
    assert verdict_on(check | {"path": "/key", "value": "PROJ-1"}, run)[0] is True
    for value in ("abc123", "USDC"):
        passed, reason = verdict_on(check | {"path": "/token", "value": value}, run)
        assert (passed, "stored hidden" in reason) == (False, True)


@quick
@given(values, values)
def test_hiding_is_stable_reversible_and_keeps_values_apart(one, other):
    assert hide(hide(one)) == hide(one)
    assert json_equal(hide.restored(hide(one), one), one)
    assert json_equal(hide(one), hide(other)) == json_equal(one, other)


@quick
@given(values, values)
def test_differences_name_exactly_where_values_differ(one, other):
    found = [each.at for each in differences(one, other)]
    assert bool(found) != json_equal(one, other)
    assert not any(json_equal(value_at(one, pointer), value_at(other, pointer)) for pointer in found)
    assert all(parse_pointer(spell(pointer), "path") == pointer for pointer in found if pointer)
    assert not list(differences(one, other, found))


@quick
@given(st.lists(values, min_size=1, max_size=6))
def test_a_recording_answers_each_call_once_in_order(calls):
    recording, used = [{"name": "tool", "arguments": each} for each in calls], set()
    for index, arguments in enumerate(calls):
        assert match_recording(recording, used, "tool", arguments) == index
        used.add(index)
    assert "more often" in match_recording(recording, used, "tool", calls[0]).reason


def test_a_script_tells_true_from_one():
    script = [{"name": "tool", "when": {"on": True}}, {"name": "tool", "when": {"on": 1}}]
    assert match_script(script, (), "tool", {"on": 1.0, "more": 2}) == 1
    assert isinstance(match_script(script, (), "tool", {}), Divergence)


def test_a_refusal_shows_the_nearest_entry_and_how_it_differs():
    entries = [{"id": "7", "all": True}, {"id": "2077"}, {"id": "1042"}]
    script = [{"name": "find", "when": each} for each in entries]
    recording = [{"name": "find", "arguments": each} for each in entries]
    for match, known in ((match_script, script), (match_recording, recording)):
        refusal = match(known, (), "find", {"id": 1042})
        assert refusal.reason.endswith(' has "1042" at /id, where this call has 1042.')
        assert (refusal.nearest["arguments"], refusal.paths) == ({"id": "1042"}, ["/id"])
        assert match(known, (), "fnid", {}).reason.endswith("fnid. It has find.")


def test_parallel_calls_find_their_answers_and_parts_become_text():
    calls = [tool_call("find", json.dumps({"id": number}), f"id{number}") for number in (1, 2)]
    messages = [
        {"role": "assistant", "content": "Welcome"},
        {"role": "user", "content": [{"type": "text", "text": "Hi"}, {"type": "image_url"}]},
        {"role": "assistant", "tool_calls": calls},
        *({"role": "tool", "tool_call_id": f"id{number}", "content": f"found {number}"} for number in (2, 1)),
        {"role": "user", "content": "Anyone?"},
    ]
    steps = answered_part(transcript_of(messages))
    assert [step.get("content") or step["result"] for step in steps] == ["Hi", "found 1", "found 2"]
