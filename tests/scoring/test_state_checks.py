"""Checks on the end state of a world."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scoring.evaluators.checks import verdict_on
from scoring.scores import Case
from scoring.values import MISSING, changes, json_equal, spell, value_at

START = {
    "orders": {"7": {"paid": True}, "70": {"paid": True}},
    "refunds": [],
    "credentials": "[hidden:0123456789abcdef]",
}
END = START | {"orders": {"7": {"paid": True}, "70": {"paid": False}}}


def verdict(check, start=START, end=END):
    return verdict_on(check, Case(None, None, None, None, state=end, state_changes=changes(start, end)))


@pytest.mark.parametrize(
    ("path", "value", "passed", "reason"),
    [
        ("/orders/70/paid", False, True, "/orders/70/paid ended as false."),
        ("/orders/70/paid", 0, False, "/orders/70/paid ended as false, not 0."),
        ("/refunds/0/amount", None, False, "There is nothing at /refunds/0/amount: /refunds ended as []."),
        ("/refund/0", None, None, "The world's state has no /refund; it has orders, refunds, credentials."),
        ("/credentials/user", "a", None, "which is stored hidden."),
    ],
)
def test_a_value_at_a_path(path, value, passed, reason):
    found = verdict({"op": "state_equals", "path": path, "value": value})
    assert (found[0], found[1].endswith(reason)) == (passed, True)


@pytest.mark.parametrize("check", [{"op": "state_equals", "path": "/a", "value": None}, {"op": "state_unchanged"}])
def test_a_run_without_a_world_gives_no_score(check):
    assert verdict_on(check, Case(None, None, None, None))[0] is None


def test_the_whole_state_is_unchanged_only_if_every_part_is():
    assert verdict({"op": "state_unchanged"}) == (False, "/orders/70/paid changed from true to false.")
    assert verdict({"op": "state_unchanged"}, end=START)[0] is True


names = st.sampled_from(["a", "ab", "a/b", "0"])
parts = st.recursive(st.none() | st.integers(0, 1), lambda each: st.dictionaries(names, each), max_leaves=4)


@settings(max_examples=150)
@given(st.dictionaries(names, parts), st.dictionaries(names, parts), st.lists(names, min_size=1, max_size=3))
def test_unchanged_agrees_with_comparing_the_two_states(start, end, pointer):
    before, after = value_at(start, pointer), value_at(end, pointer)
    expected = None if before is MISSING and after is MISSING else json_equal(before, after)
    assert verdict({"op": "state_unchanged", "path": spell(pointer)}, start, end)[0] is expected
