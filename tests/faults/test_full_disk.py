"""A home on a small disk of its own, which is then filled."""

import errno
import os
import subprocess

import pytest

from tests.support.api import numbered
from tests.support.faults import assert_whole, ended, until_served
from tests.support.server import Server, eventually
from tests.support.stand_ins import after


@pytest.fixture
def small_disk(tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=300m", "tmpfs", tmp_path], capture_output=True).returncode:
        pytest.skip("this user cannot mount a disk")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def fill(path):
    with pytest.raises(OSError, check=lambda error: error.errno == errno.ENOSPC), path.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(2**20))


def test_a_full_disk_gives_a_clear_error_and_corrupts_nothing(small_disk, serve):
    agent = serve(after(0.05))
    with Server(small_disk / "home") as server:
        api = server.admin
        api.add_eval(agent.url, numbered(300))
        started = api.start(concurrency=4, pack_size=50)
        eventually(lambda: len(agent.calls) > 20)
        fill(small_disk / "filler")

        items = [{"input": os.urandom(5000).hex()} for _ in range(1000)]
        problem = api.refused(507, "POST", "/datasets/cases/items", {"items": items})
        (small_disk / "filler").unlink()

        experiment = ended(api, started)
        assert_whole(api, experiment, 300, 1)
        assert "disk is full" in problem["detail"]
        assert experiment["summary"]["items_passed"] == 300
        assert until_served(lambda: api.send("GET", "/datasets/cases"))["items"] == 300
