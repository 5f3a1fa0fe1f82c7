"""One running server, looked at from outside."""

import asyncio
import json
import os
import signal
import stat
import sys
from datetime import timedelta

import psutil
import psycopg
import pytest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes

from runtime.leftovers import alive
from shipworthy.launcher import server_folder
from tests.support.server import Server, all_gone, environment, error_line, eventually, launch, running


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """In a private folder, with a long and awkward path, started from a project that has modules named like ours."""
    project = tmp_path_factory.mktemp("project")
    project.chmod(0o700)
    for name in ("models", "api", "worker", "runtime", "shipworthy"):
        (project / f"{name}.py").write_text("raise SystemExit('the project shadowed the server')")
    home = project / ("a long name " * 12).strip() / "it's #1, ığ?"
    with Server(home, cwd=project, log_format="JSON", model_workers=1) as server:
        yield server
    assert stat.S_IMODE(project.stat().st_mode) == 0o700


def test_it_says_where_things_are(served):
    eventually(lambda: len(served.output()) >= 3)
    ready, temporal, token = served.output()[:3]
    assert ready.startswith("Shipworthy is ready at http://127.0.0.1:")
    assert served.info()["temporal_ui_url"] in temporal
    assert str(served.home / "token") in token
    assert served.info()["pid"] == served.process.pid


def test_nothing_in_the_home_is_open_to_other_users(served):
    assert {"server.json", "secret-key", "postgres-password", "token"} <= {file.name for file in served.home.iterdir()}
    assert [file.name for file in [served.home, *served.home.iterdir()] if file.stat().st_mode & 0o077] == []


def test_every_port_is_on_loopback(served):
    children = [psutil.Process(served.info()["children"][name]) for name in ("api", "temporal")]
    assert {c.laddr.ip for child in children for c in child.net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}


def test_temporal_has_no_port_on_this_machines_network(served):
    served.require_private_temporal()
    pid = served.info()["children"]["temporal"]
    assert os.readlink(f"/proc/{pid}/ns/net") != os.readlink("/proc/self/ns/net")
    assert psutil.Process(pid).net_connections() == []
    assert served.info()["temporal_address"] == f"unix:{served.home}/sockets/temporal"


def test_temporal_comes_back_if_only_its_relay_is_killed(served):
    served.require_private_temporal()
    before = served.info()["children"]["temporal"]
    [relay] = psutil.Process(before).children()
    relay.kill()
    eventually(lambda: served.info()["children"].get("temporal") not in (None, before))
    eventually(served.is_healthy)


def test_postgres_is_durable_and_sorts_by_bytes(served):
    with psycopg.connect(served.info()["database_url"]) as db:
        wanted = {"fsync": "on", "synchronous_commit": "on", "jit": "off", "listen_addresses": "127.0.0.1"}
        assert {name: db.execute(f"show {name}").fetchone()[0] for name in wanted} == wanted
        ours = "select pg_encoding_to_char(encoding), datcollate from pg_database where datname = current_database()"
        assert db.execute(ours).fetchone() == ("UTF8", "C")


@pytest.mark.parametrize("login", [{"password": "wrong"}, {"user": "postgres"}])
def test_postgres_admits_only_the_homes_login(served, login):
    with pytest.raises(psycopg.OperationalError, match=r"authentication failed|no pg_hba.conf entry"):
        psycopg.connect(served.info()["database_url"], **login)


def test_temporal_keeps_histories_a_week_and_finds_them_by_our_attributes(served):
    names = ["ShipworthyEnvironment", "ShipworthyAgent", "ShipworthyEval"]
    pairs = [SearchAttributePair(SearchAttributeKey.for_keyword(name), "probe") for name in names]
    query = " and ".join(f"{name} = 'probe'" for name in names)

    async def retention(client):
        await client.start_workflow("Probe", id="p", task_queue="none", search_attributes=TypedSearchAttributes(pairs))
        while True:
            if (await client.count_workflows(query)).count == 1:
                break
            await asyncio.sleep(0.05)
        described = await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace="default"))
        return described.config.workflow_execution_retention_ttl.ToTimedelta()

    assert served.temporal(retention) == timedelta(days=7)
    assert (served.home / "temporal/temporal.db-wal").exists()


def test_logs_are_json_on_request(served):
    for name in ("supervisor", "api"):
        first = json.loads((served.home / f"logs/{name}.log").read_text().splitlines()[0])
        assert {"time", "level", "logger", "message"} <= first.keys()


def test_a_second_serve_says_where_the_first_is(served):
    message = error_line(launch(served.home, "serve", "--port", 0))
    assert "already running" in message
    assert served.url in message
    eventually(served.is_healthy)


def test_a_busy_port_is_named(served, tmp_path):
    port = served.url.rpartition(":")[2]
    assert (
        error_line(launch(tmp_path, "serve", "--port", port)) == f"Port {port} is in use; choose another with --port."
    )


def test_worker_py_joins_the_homes_server(served):
    def engines():
        with psycopg.connect(served.info()["database_url"]) as db:
            return {row[0] for row in db.execute("select id from workers where role = 'engine'")}

    before = engines()
    with running([sys.executable, server_folder() / "worker.py"], environment(served.home)) as workers:
        eventually(lambda: engines() - before)
        family = psutil.Process(workers.pid).children(recursive=True)
    assert workers.returncode == 0
    assert all_gone(family)


@pytest.mark.parametrize("name", ["api", "engine", "temporal", "postgres"])
def test_a_killed_child_comes_back_at_the_same_address(served, name):
    before = served.info()
    os.kill(before["children"][name], signal.SIGKILL)
    eventually(lambda: served.info()["children"].get(name) not in (None, before["children"][name]))
    eventually(served.is_healthy)
    assert served.info() | {"children": {}} == before | {"children": {}}


def test_model_workers_wait_for_a_model(served):
    assert set(served.info()["children"]) == {"api", "engine", "temporal", "postgres"}
    served.admin.add_model(served.url)
    eventually(lambda: "model-1" in served.info()["children"])


def test_another_home_can_use_this_database_and_temporal(served, tmp_path):
    outside = {"database_url": served.info()["database_url"], **served.temporal_settings()}
    key = (served.home / "secret-key").read_text().strip()
    with Server(tmp_path, secret_key=key, model_workers=0, **outside) as second:
        assert set(second.info()["children"]) == {"api", "engine"}
        assert not {"postgres", "temporal", "secret-key"} & {file.name for file in tmp_path.iterdir()}
        assert served.info()["database_url"] not in (tmp_path / "server.json").read_text()


def test_a_copy_of_a_home_in_use_leaves_its_server_alone(served, tmp_path):
    for name in ("processes.json", "server.json"):
        (tmp_path / name).write_bytes((served.home / name).read_bytes())
    children = [psutil.Process(pid) for pid in served.info()["children"].values()]
    port = served.url.rpartition(":")[2]
    assert "in use" in error_line(launch(tmp_path, "serve", "--port", port))
    assert all(map(alive, children))
