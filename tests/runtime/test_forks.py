"""The supervisor forks the API and the workers."""

import os
import subprocess
import sys

import psutil
import pytest

from runtime import forks
from tests.support.data import ROOT

pytestmark = pytest.mark.skipif(not forks.POSSIBLE, reason="children are started afresh here")
LOAD = """
import psutil
me = psutil.Process()
before = me.num_fds()
import worker, activities.llm
print(me.num_fds() - before, me.num_threads())
"""


def test_what_is_preloaded_opens_no_file_and_starts_no_thread():
    assert subprocess.check_output([sys.executable, "-c", LOAD], cwd=ROOT, text=True).split() == ["0", "1"]


def test_a_child_has_its_own_name_and_session_and_none_of_the_supervisors_files(server):
    engine = psutil.Process(server.info()["children"]["engine"])

    assert " ".join(engine.cmdline()).strip() == "shipworthy engine"
    assert os.getsid(engine.pid) == engine.pid
    assert {file.path for file in engine.open_files() if file.path.startswith(str(server.home))} == {
        str(server.home / "logs" / "engine.log")
    }
