"""A Python agent in the SDK's own host, without the command line, and the environment that has real frameworks."""

import os
from contextlib import contextmanager

import pytest

from shipworthy.hosting.agents import start_python
from shipworthy.hosting.processes import Place
from tests.support.data import ROOT
from tests.support.projects import write_files

EXAMPLES = ROOT / "examples"


def with_frameworks():
    """The variables under which an agent runs in the examples' virtualenv."""
    if not (EXAMPLES / ".venv/.installed").exists():
        pytest.skip("needs `make examples/.venv/.installed`, which `make test` includes")
    return {"VIRTUAL_ENV": str(EXAMPLES / ".venv"), "LANGSMITH_TRACING": "false"}


@contextmanager
def hosting(folder, files):
    write_files(folder, files)
    environment = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}
    place = Place(folder, environment | {"PYTHONPATH": str(folder / "site")}, folder / "log")
    host = start_python("agent.py:agent", place)
    try:
        host.ready()
        yield host
    finally:
        host.stop()
