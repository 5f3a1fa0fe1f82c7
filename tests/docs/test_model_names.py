"""Whoever copies a model's name from the manual, an example or a page gets one that is still served."""

import re

from services.agents.prices import listed_models
from tests.support.data import ROOT

SHOWN = ("README.md", "docs/*.md", "examples/*/*.*", "shipworthy/**/*.*", "web/templates/**/*.html", "models/schemas/*")
NAME = re.compile(r"\b(?:gpt|claude|gemini|text-embedding)-[a-z0-9.-]*[a-z0-9]")


def test_every_model_that_we_name_has_a_price_and_no_end_date():
    files = [file for pattern in SHOWN for file in ROOT.glob(pattern) if file.is_file() and file.suffix != ".pyc"]
    names = {name for file in files for name in NAME.findall(file.read_text(errors="replace"))}

    assert names
    assert {name for name in names if "input_cost_per_token" not in listed_models().get(name, {})} == set()
    assert {name for name in names if "deprecation_date" in listed_models()[name]} == set()
