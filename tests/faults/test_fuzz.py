"""No request that the OpenAPI schema suggests gets a 500. FUZZ_EXAMPLES=100 makes the long version."""

import os
import shutil
import subprocess
import sys

import pytest

from runtime import programs
from tests.support.data import ROOT


@pytest.mark.timeout(3600)
def test_no_generated_request_gets_a_server_error(tmp_path):
    if not (shutil.which("ip") and shutil.which("unshare")) or subprocess.run(["unshare", "--net", "true"]).returncode:
        pytest.skip("this user cannot make a network namespace")
    # They cannot be downloaded from inside it.
    programs.postgres("postgres")
    programs.temporal()

    amount = [os.environ.get("FUZZ_EXAMPLES", "8"), os.environ.get("FUZZ_SEED", "1")]
    command = ["unshare", "--net", sys.executable, "-m", "tests.faults.fuzz", tmp_path, *amount]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
