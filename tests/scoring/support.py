import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from scoring.aggregate import result_code
from scoring.scores import Case

DATA = Path(__file__).parents[3] / "shared" / "data"

seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)

PASS = result_code("passed", None, {"right": True})
FAIL = result_code("failed", None, {"right": False})
CRASH = result_code("error", "agent", {})
ASKED = result_code("asked", None, {})
CANCELLED = result_code("error", "platform", {})
UNJUDGED = result_code("incomplete", "judge", {"right": True, "tone": None})
UNSCORED = result_code("no_scores", None, {})


def public_data(name):
    path = DATA / name
    if not path.exists():
        pytest.skip(f"{name} is not here")
    text = path.read_text(encoding="utf-8")
    return [json.loads(line) for line in text.splitlines()] if path.suffix == ".jsonl" else json.loads(text)


def case(output, expected=None, schema=None):
    return Case("the question", expected, output, output, schema)


def rollup(*marks):
    return f"[{','.join(sorted(marks))}]"


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value
