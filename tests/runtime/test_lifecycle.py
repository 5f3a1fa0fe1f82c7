"""Starting, stopping and being killed."""

import signal
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runtime import leftovers, processes
from tests.support.server import Server, all_gone, error_line, eventually, launch, running

IDLE = [sys.executable, "-c", "import time; time.sleep(600)"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


def test_sigterm_stops_everything_in_order(home):
    with Server(home) as server:
        family = server.family()
    assert server.process.returncode == 0
    assert all_gone(family)
    assert not (home / "server.json").exists()
    log = (home / "logs/supervisor.log").read_text().splitlines()
    assert [line.split()[-1] for line in log if "Stopped" in line][-4:] == ["api.", "engine.", "temporal.", "postgres."]


def test_children_do_not_outlive_a_killed_supervisor(home):
    with Server(home) as server:
        family = server.family()
        server.process.kill()
        eventually(lambda: all_gone(family), seconds=30)


def test_the_next_start_clears_up_when_the_guard_was_killed_too(home):
    with Server(home) as server:
        server.admin.post("/datasets", name="kept")
        family = server.family()
        [guard] = [process for process in family if leftovers.__file__ in process.cmdline()]
        server.process.send_signal(signal.SIGSTOP)
        guard.kill()
        server.process.kill()
    assert not all_gone(family)
    with Server(home) as server:
        assert all_gone(family)
        assert [dataset["name"] for dataset in server.admin.every("/datasets")] == ["kept"]


def test_it_stops_with_the_process_that_it_was_tied_to(home):
    with running(IDLE) as parent, Server(home, exit_with=parent.pid) as server:
        family = server.family()
        parent.kill()
        assert server.process.wait(60) == 0
        assert all_gone(family)


def test_a_reused_pid_is_left_alone():
    with running(IDLE) as other:
        record = leftovers.identify(other.pid) | {"signal": signal.SIGTERM}
        leftovers.stop([record | {"started": record["started"] - 60}])
        assert other.poll() is None
        leftovers.stop([record])
        assert other.poll() == -signal.SIGTERM


def test_a_child_that_cannot_start_ends_the_start_with_its_last_words(tmp_path):
    broken = tmp_path / "temporal"
    broken.write_text("#!/bin/sh\necho 'no room left' >&2\nexit 1\n")
    broken.chmod(0o700)
    done = launch(tmp_path / "home", "serve", "--port", 0, temporal_binary=broken)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith("Could not start temporal.")
    assert done.stderr.endswith("no room left\n")


@pytest.mark.parametrize(
    ("args", "settings", "named"),
    [
        (["serve"], {"database_url": "postgresql:///x", "temporal_address": "x:1"}, "SHIPWORTHY_SECRET_KEY"),
        (["serve"], {"database_url": "mysql://user:hunter2@db/x"}, "SHIPWORTHY_DATABASE_URL"),
        (["serve"], {"database_url": "postgresql://user:hunter2%@db/x"}, "SHIPWORTHY_DATABASE_URL"),
        (["serve"], {"temporal_address": "http://x:1"}, "SHIPWORTHY_TEMPORAL_ADDRESS"),
        (["serve"], {"model_workers": "many"}, "SHIPWORTHY_MODEL_WORKERS"),
        (["serve"], {"temporal_tls_cert": __file__}, "SHIPWORTHY_TEMPORAL_TLS_KEY"),
        (["serve", "--port", 0], {"postgres_bin_dir": Path(__file__).parent}, "SHIPWORTHY_POSTGRES_BIN_DIR"),
        (["worker"], {}, "shipworthy serve"),
    ],
)
def test_a_bad_setting_is_one_line_that_names_it(tmp_path, args, settings, named):
    message = error_line(launch(tmp_path, *args, **settings))
    assert named in message
    assert "hunter2" not in message


@given(st.integers(min_value=1, max_value=10**9))
def test_back_off_grows_to_a_limit(failures):
    assert 0 < processes.back_off(failures) <= processes.back_off(failures + 1) <= 5


def test_a_large_log_is_rotated(tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "MAX_LOG_BYTES", 5)
    (tmp_path / "api.log").write_text("too long")
    (tmp_path / "engine.log").write_text("fine")
    with processes.Group(logs=tmp_path, holds_home=False) as group:
        group.trim_logs()
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {
        "api.log": "",
        "api.log.1": "too long",
        "engine.log": "fine",
    }
