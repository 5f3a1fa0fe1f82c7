"""Two API processes and three workers, on a Postgres and a Temporal that they did not start."""

import os
import signal
import subprocess
from contextlib import ExitStack

from google.protobuf.duration_pb2 import Duration
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest

from shipworthy import launcher
from tests.support.api import Api, numbered
from tests.support.faults import assert_whole, ended, repeated_calls
from tests.support.server import Server, eventually
from tests.support.stand_ins import after

ITEMS, CONCURRENCY = 600, 12


def outside_services(server):
    """A database and a namespace of their own, on the shared server's Postgres and Temporal."""
    server.sql("CREATE DATABASE cluster")
    request = RegisterNamespaceRequest(namespace="cluster", workflow_execution_retention_period=Duration(seconds=86400))
    server.temporal(lambda client: client.workflow_service.register_namespace(request))
    return {
        "database_url": server.info()["database_url"].replace("/shipworthy?", "/cluster?"),
        **server.temporal_settings(),
        "temporal_namespace": "cluster",
        "secret_key": "one key that the whole cluster shares",
    }


def test_a_cluster_shares_the_work_and_survives_losing_an_api_and_a_worker(server, serve, tmp_path):
    settings, agent = outside_services(server), serve(after(0.1))
    with ExitStack() as stack:
        kept = stack.enter_context(Server(tmp_path / "kept", **settings))
        lost = stack.enter_context(Server(tmp_path / "lost", public_url=kept.url, **settings))
        env = Server(tmp_path / "worker", public_url=kept.url, **settings).env
        third = stack.enter_context(subprocess.Popen(launcher.command("worker"), env=env, stderr=subprocess.DEVNULL))
        stack.callback(third.terminate)
        database = settings["database_url"]
        eventually(lambda: server.sql("SELECT count(*) FROM workers", url=database) == [(3,)])
        lost.admin.add_eval(agent.url, numbered(ITEMS), version={"target": {"headers": {"X-Key": "sealed by one"}}})
        started = lost.admin.start(concurrency=CONCURRENCY, pack_size=10)
        eventually(lambda: len(agent.calls) > 100)
        holders = server.sql("SELECT holder FROM leases", url=database)

        for pid in [lost.process.pid, *lost.info()["children"].values()]:
            os.kill(pid, signal.SIGKILL)

        api = Api(kept.url, lost.token)
        experiment = ended(api, started)
        assert_whole(api, experiment, ITEMS, 1)
    assert experiment["summary"]["items_passed"] == ITEMS
    assert len(holders) > 1
    assert agent.most_in_flight == CONCURRENCY
    assert repeated_calls(agent) <= CONCURRENCY
    assert {headers["X-Key"] for headers in agent.headers} == {"sealed by one"}
