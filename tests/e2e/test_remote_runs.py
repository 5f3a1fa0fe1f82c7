"""`shipworthy run` and `agent serve` where the server cannot, or may not, call the agent."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.support.server import Server, eventually
from tests.support.stand_ins import echo
from tests.support.wire import Wire

COUNTING_AGENT = """
import json, os, time, urllib.request

def agent(x, context):
    with open("calls.log", "a") as log:
        print(x, file=log)
    while x >= 10 and not os.path.exists("go.log"):
        time.sleep(0.02)
    headers = {"Authorization": f"Bearer {context.gateway.token}"}
    json.load(urllib.request.urlopen(urllib.request.Request(context.gateway.url + "/memory", headers=headers)))
    return x
"""


@pytest.fixture
def member(project, api):
    project.env["SHIPWORTHY_TOKEN"] = api.as_role("member").token
    return project


def write_url(project, url, more=""):
    file = project.write().folder / "shipworthy.yaml"
    file.write_text(file.read_text().replace("python: agent.py:agent,", f"url: '{url}', {more}"))


def test_a_member_runs_a_file_and_no_version_goes_live(member, api):
    assert member.write().run()["summary"]["items_passed"] == 2
    assert [version["status"] for version in api.every("/agents/a/versions")] == ["candidate"]
    assert api.get("/agents/a")["live"] is None


@pytest.mark.parametrize("where", [[], ["--branch", "idea"]])
def test_a_members_python_evaluator_is_relayed_too(member, where):
    file = member.write().folder / "shipworthy.yaml"
    (member.folder / "checks.py").write_text("def is_one(output): return output == 1")
    file.write_text(file.read_text().replace("evaluators: [", "evaluators: [{name: one, python: checks.py:is_one}, "))
    scores = member.run(*where, code=1)["summary"]["scores"]["one"]
    assert (scores["passed"], scores["failed"], scores["no_score"]) == (1, 1, 0)


def test_a_url_on_the_laptop_is_relayed_and_neither_it_nor_its_key_reaches_the_server(member, api, server, serve):
    agent = serve(echo)
    url = f"{agent.url}/only-on-the-laptop"
    write_url(member, url, "headers: {X-Key: laptop-only}")

    assert member.run()["summary"]["items_passed"] == 2
    (member.folder / "agent.py").write_text("# Other code behind the same address.")
    assert member.run()["version"] == 2

    assert {headers["X-Key"] for headers in agent.headers} == {"laptop-only"}
    assert [version["target"]["url"] for version in api.every("/agents/a/versions")] == [None, None]
    assert server.tables_holding(url) == []


@pytest.mark.parametrize(
    ("agent", "more", "field"),
    [
        ({"target": {"kind": "http", "url": "http://127.0.0.1:9"}}, {}, "agent.url"),
        ({"target": {"kind": "http", "headers": {"X-Key": "k"}}}, {}, "agent.headers"),
        ({"tools": [{"name": "t", "url": "http://127.0.0.1:9"}]}, {}, "agent.tools.0"),
        ({}, {"models": [{"name": "m", "model": "openai/x"}]}, "models"),
    ],
)
def test_a_members_file_names_no_url_or_key(api, agent, more, field):
    body = {"origin": "file", "agent": {"name": "a", "image": "i", "target": {"kind": "http"}} | agent, **more}
    assert api.as_role("member").refused(403, "POST", "/apply", body)["errors"][0]["field"] == field
    api.as_role("builder").refused(403, "POST", "/apply", body)
    assert api.every("/agents") == []


def test_agent_serve_relays_until_its_token_is_revoked(member, api):
    hosting = member.write().start("agent", "serve", "shipworthy.yaml")
    try:
        endpoint = int(hosting.stdout.readline().partition("endpoint ")[2].partition(",")[0])
        assert api.run(version=1, endpoint=endpoint)["summary"]["items_passed"] == 2
        api.delete(f"/tokens/{api.every('/tokens')[-1]['id']}")
        assert "revoked" in hosting.communicate(timeout=30)[1]
        assert hosting.returncode == 2
    finally:
        hosting.terminate()


@pytest.fixture
def laptop():
    """A command prefix for a network namespace of its own, and our address on the one cable that leads to it."""
    if not all(map(shutil.which, ("ip", "unshare", "nsenter"))):
        pytest.skip("needs ip, unshare and nsenter")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    # The namespace and its cable go when this process does.
    with subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; read _"], **pipes) as holder:
        inside, cable = ["nsenter", "--net", "--target", str(holder.pid)], f"sw{os.getpid()}"
        make = ["ip", "link", "add", cable, "type", "veth", "peer", "name", "eth0", "netns", str(holder.pid)]
        if not holder.stdout.readline() or subprocess.run(make).returncode:
            pytest.skip("may not make network namespaces here")
        # From the range that is set aside for testing networks.
        network = f"198.19.{os.getpid() % 256}"
        for prefix, device, address in (([], cable, f"{network}.1/30"), (inside, "eth0", f"{network}.2/30")):
            subprocess.run([*prefix, "ip", "address", "add", address, "dev", device], check=True)
            subprocess.run([*prefix, "ip", "link", "set", device, "up"], check=True)
        subprocess.run([*inside, "ip", "link", "set", "lo", "up"], check=True)
        yield inside, f"{network}.1"


def test_a_run_from_another_network_survives_a_drop_and_a_change_of_api_process(laptop, member, server, tmp_path):
    inside, our_address = laptop
    log = member.write(COUNTING_AGENT, range(40)).folder / "calls.log"
    cluster = {"database_url": server.info()["database_url"], **server.temporal_settings()}
    cluster |= {"secret_key": (server.home / "secret-key").read_text().strip(), "public_url": server.url}
    with ExitStack() as stack:
        second = stack.enter_context(Server(tmp_path / "second", model_workers=0, **cluster))
        wire = stack.enter_context(Wire(server.url, second.url, host=our_address))
        command = [*inside, sys.executable, "-m", "shipworthy", "run", "--json", "--concurrency", "6"]
        env = member.env | {"SHIPWORTHY_URL": wire.url}
        run = stack.enter_context(subprocess.Popen(command, cwd=member.folder, env=env, stdout=subprocess.PIPE))
        stack.callback(run.terminate)

        eventually(lambda: log.exists() and sum(int(line) >= 10 for line in log.read_text().split()) == 6)
        wire.cut(stay_down=True)
        (member.folder / "go.log").touch()
        eventually(lambda: server.sql("SELECT connected_until <= now() FROM relays ORDER BY endpoint_id")[-1][0])
        wire.blocked = False
        report = json.loads(run.communicate()[0])

    assert (run.returncode, report["evals"][0]["summary"]["items_passed"]) == (0, 40)
    assert sorted(map(int, log.read_text().split())) == list(range(40))
    assert len(set(wire.relay_ports)) == 2
