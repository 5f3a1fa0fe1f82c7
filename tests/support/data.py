"""Public data sets. They are kept beside the checkout, and tests that read them skip where they are absent."""

import json
from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


def public(name):
    if not (DATA / name).exists():
        pytest.skip(f"the public data set {name} is not here")
    return DATA / name


def json_lines(name):
    return [json.loads(line) for line in public(name).read_text().splitlines()]
