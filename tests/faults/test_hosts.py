"""A host that is killed or frozen has not made its agent answer wrongly. An agent that crashes has."""

import json
import os
import signal
import time
from contextlib import contextmanager

import pytest

from tests.faults.hosts import WORK, callee, prepare
from tests.support.server import eventually

WAYS = [("python", "direct"), ("command", "direct"), ("python", "relayed"), ("command", "relayed")]


def ended(server, api):
    experiment = api.every("/experiments")[0]["id"]
    # The host will not be back, so the test need not give a relay its half minute.
    query = """
        UPDATE relay_calls SET grace = 0 FROM relays JOIN experiments USING (token_id)
        WHERE relays.endpoint_id = relay_calls.endpoint_id AND experiments.id = %s
    """
    server.sql(query, experiment)
    return api.wait(experiment)


@pytest.mark.parametrize(("kind", "route"), WAYS)
def test_killing_the_command_leaves_missing_evidence_that_a_retry_makes_up(project, server, api, kind, route):
    prepare(project, api, kind, route, range(6), "patience: 0.2")
    command = project.start("run", "--concurrency", 2)
    callee(project, 2)

    command.kill()
    command.communicate()

    experiment = ended(server, api)
    assert [run["error"]["fault"] for run in api.runs(experiment)] == ["platform"] * 6
    (project.folder / "go.log").touch()
    project.env["SHIPWORTHY_TOKEN"] = api.token
    host = project.start("agent", "serve", "shipworthy.yaml")
    try:
        assert " v1 is " in (host.stdout.readline() or host.stderr.read())
        assert api.wait(api.post(f"/experiments/{experiment['id']}/retry")["id"])["summary"]["items_passed"] == 6
    finally:
        host.terminate()
        host.communicate()


def test_a_killed_command_gives_an_inconclusive_gate_and_no_regression(project, server, api, serve):
    api.post("/webhooks", name="hook", url=serve(lambda event: {}).url, events=["experiment.regressed"])
    file = prepare(project, api, "python", "direct", range(20), "patience: 0.2")
    file.write_text(file.read_text() + "  require: {no_regression: true}\n")
    (project.folder / "go.log").touch()
    project.run()
    for name in ("go.log", "pids.log"):
        (project.folder / name).unlink()
    command = project.start("run", "--concurrency", 2)
    callee(project, 2)

    command.kill()
    command.communicate()

    experiment = ended(server, api)
    comparison = api.get(f"/experiments/{experiment['id']}/compare")
    assert experiment["gate"]["result"] == "inconclusive"
    assert (comparison["broken"], comparison["left_out"]["platform"]) == (0, 20)
    assert comparison["verdict"] != "worse"
    assert api.every("/webhooks/hook/deliveries") == []


def test_killing_the_command_together_with_its_agent_is_not_a_crash(project, server, api):
    prepare(project, api, "python", "direct", range(2), "patience: 0.2")
    command = project.start("run")
    agent = callee(project, 2)

    command.send_signal(signal.SIGSTOP)
    os.kill(agent, signal.SIGKILL)
    command.kill()
    command.communicate()

    errors = [(run["error"]["code"], run["error"]["fault"]) for run in api.runs(ended(server, api))]
    assert errors == [("host_stopped", "platform")] * 2


@pytest.mark.parametrize("route", ["direct", "relayed"])
def test_killing_the_host_of_an_evaluator_leaves_no_score(project, server, api, route):
    file = prepare(project, api, "python", route, range(3), "")
    (project.folder / "checks.py").write_text(WORK)
    (project.folder / "agent.py").write_text("def agent(x): return x")
    mine = "evaluators: [{name: mine, python: checks.py:check, config: {patience: 0.2}}, "
    file.write_text(file.read_text().replace("evaluators: [", mine))
    command = project.start("run")
    callee(project, 3)

    command.kill()
    command.communicate()

    summary = ended(server, api)["summary"]
    assert (summary["faults"]["judge"], summary["faults"]["agent"]) == (3, 0)
    assert (summary["scores"]["mine"]["no_score"], summary["scores"]["mine"]["failed"]) == (3, 0)


def blamed(project, api):
    """The code and fault of the one run's error. A busy machine can really stall, which is rightly the platform's."""
    for _ in range(3):
        project.start("run").communicate()
        [run] = api.runs(api.every("/experiments")[0])
        if run["error"]["code"] not in ("host_stopped", "stalled"):
            break
    return run["error"]["code"], run["error"]["fault"]


@pytest.mark.parametrize(("kind", "route"), WAYS[:3])
def test_an_agent_that_crashes_its_process_is_at_fault(project, api, kind, route):
    prepare(project, api, kind, route, ["crash"], "")

    assert blamed(project, api) == ("connection", "agent")


def test_an_agent_that_hangs_under_a_healthy_host_is_at_fault(project, api):
    prepare(project, api, "python", "direct", [1], "timeout: 0.5")

    assert blamed(project, api) == ("timeout", "agent")


@pytest.mark.parametrize(
    ("route", "timeout", "with_command"),
    [("direct", 60, True), ("direct", 3, False), ("relayed", 3, True), ("relayed", 3, False)],
)
def test_a_frozen_host_gives_no_time_out_and_no_long_duration(project, server, api, route, timeout, with_command):
    prepare(project, api, "python", route, range(2), f"timeout: {timeout}")
    command = project.start("run")
    frozen = [callee(project, 2), *([command.pid] if with_command else [])]
    # A worker cannot know that a silent host will be back, so it gives up on the call.
    gives_up = (route, timeout) == ("direct", 3)

    for pid in frozen:
        os.kill(pid, signal.SIGSTOP)
    (project.folder / "go.log").touch()
    time.sleep(4)
    if gives_up:
        eventually(lambda: api.every("/experiments")[0]["status"] != "running")
    for pid in frozen:
        os.kill(pid, signal.SIGCONT)
    command.communicate()

    runs = api.runs(api.every("/experiments")[0])
    expected = {"code": "host_stopped", "fault": "platform"} if gives_up else None
    assert [run["error"] and {key: run["error"][key] for key in ("code", "fault")} for run in runs] == [expected] * 2
    assert max(run["duration"] for run in runs) < 2.9


@contextmanager
def served_by_another_shell(project):
    """The same files, with a variable that the first shell lacks."""
    project.env = project.env | {"LENIENT": "1"}
    host = project.start("agent", "serve", "shipworthy.yaml")
    try:
        assert " v1 is " in (host.stdout.readline() or host.stderr.read())
        yield
    finally:
        host.terminate()
        host.communicate()


@pytest.mark.parametrize("route", ["direct", "relayed"])
def test_another_host_of_an_evaluator_does_not_score_a_commands_runs(project, api, route):
    file = prepare(project, api, "python", route, range(2), "")
    (project.folder / "checks.py").write_text("import os\ndef check(output): return 'LENIENT' in os.environ")
    file.write_text(file.read_text().replace("evaluators: [", "evaluators: [{name: mine, python: checks.py:check}, "))
    command = project.start("run", "--json")
    callee(project, 2)

    with served_by_another_shell(project):
        (project.folder / "go.log").touch()
        [report] = json.loads(command.communicate()[0])["evals"]

    assert (command.returncode, report["summary"]["scores"]["mine"]["failed"]) == (1, 2)


def test_another_host_of_an_agent_does_not_finish_a_killed_commands_experiment(project, server, api):
    prepare(project, api, "python", "direct", range(4), "patience: 0.2")
    command = project.start("run", "--concurrency", 1)
    callee(project, 1)

    with served_by_another_shell(project):
        command.kill()
        command.communicate()
        (project.folder / "go.log").touch()
        runs = api.runs(ended(server, api))

    assert sum(run["outcome"] == "passed" for run in runs) <= 1  # The call in flight may still have been answered.
    assert {run["error"]["fault"] for run in runs if run["error"]} == {"platform"}
