"""Where tests find files: the checkout, and the public data sets that are kept beside it."""

import json
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT.parent / "shared" / "data"


def public(name):
    """The path of a public data set. The test is skipped where that is absent."""
    if not (DATA / name).exists():
        pytest.skip(f"the public data set {name} is not here")
    return DATA / name


def public_json(name):
    """The value in a public `.json` file, or the rows of a `.jsonl` file."""
    content = public(name).read_bytes()
    return [json.loads(line) for line in content.splitlines()] if name.endswith(".jsonl") else json.loads(content)
