"""How values read, and how they differ."""

import json
from datetime import UTC, datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from web.formats import abridged, ago, diff, editable, percent

quick = settings(max_examples=200)
sentences = st.text("ab .\n", max_size=40)


@quick
@given(sentences, sentences)
def test_a_diff_holds_both_texts_and_marks_all_that_differs(before, after):
    pieces = diff(before, after)
    assert "".join(piece.before for piece in pieces) == before
    assert "".join(piece.after for piece in pieces) == after
    assert all(piece.changed or piece.before == piece.after for piece in pieces)


def test_the_order_of_keys_is_no_difference():
    assert not any(piece.changed for piece in diff({"a": 1, "b": {"c": 2, "d": 3}}, {"b": {"d": 3, "c": 2}, "a": 1}))


@quick
@given(st.text('12.e"[]true \r\x00', max_size=6) | st.integers() | st.booleans() | st.lists(st.text(max_size=3)))
def test_an_editable_value_reads_back_as_itself(value):
    text = editable(value)
    try:
        read = json.loads(text)
    except ValueError:
        read = text
    assert repr(read) == repr(value)
    assert text and "\r" not in text and "\x00" not in text


def test_a_rate_never_rounds_to_all_or_nothing():
    assert [percent(share) for share in (0, 1e-5, 0.5, 0.99999, 1)] == ["0%", "0.1%", "50%", "99.9%", "100%"]


def test_long_names_that_start_alike_stay_apart():
    names = ["address.billing.city", "address.billing.street", "short"]
    assert [abridged(name, 14) for name in names] == ["addres…ng.city", "addres….street", "short"]


def test_a_time_to_come_does_not_read_as_now():
    assert [ago(datetime.now(UTC) + timedelta(seconds=each)) for each in (-5, 40)] == ["just now", "in under a minute"]
