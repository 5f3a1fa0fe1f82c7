"""A Python agent in the SDK's own host, without the command line."""

import os
from contextlib import contextmanager

from shipworthy.hosting.agents import start_python
from shipworthy.hosting.processes import Place
from tests.support.projects import write_files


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
