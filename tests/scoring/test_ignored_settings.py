"""A setting that would have no effect cannot be saved, though a stored config that has one still runs."""

import pytest

from scoring.errors import Malformed
from scoring.evaluators import build_evaluator


@pytest.mark.parametrize(
    ("config", "ignored"),
    [
        ({"tolerance": 1}, "tolerance"),
        ({"mode": "normalized", "relative_tolerance": 0.1}, "relative_tolerance"),
        ({"mode": {"a": "number"}, "tolerance": {"a": 1, "b": 1}}, "tolerance.b"),
        ({"lists": "any_of", "key": "sku"}, "key"),
        ({"tolerance": 0}, None),
        ({"mode": {"a.net": "number"}, "tolerance": 1}, None),
        ({"mode": {"a.net": "number"}, "tolerance": {"a": 1}}, None),
        ({"mode": "number", "tolerance": {"a.*": 1}}, None),
    ],
)
def test_which_setting_is_refused(config, ignored):
    evaluator, refused = build_evaluator("reference", config), None
    try:
        evaluator.refuse_ignored()
    except Malformed as problem:
        refused = problem.field
    assert refused == ignored
