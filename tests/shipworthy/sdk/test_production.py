"""The SDK and the commands, as a user's own process meets them."""

import asyncio
import subprocess
import sys

import pytest
from aiohttp import web

import shipworthy
from shipworthy.hosting.agents import start_python
from shipworthy.hosting.processes import Place
from shipworthy.sdk.server import SECRET_HEADER
from tests.support.api import EXACT
from tests.support.production import decide, deliveries, invoke, report, run
from tests.support.server import eventually
from tests.support.traces import INSTRUMENTED


@pytest.fixture
def reporter(api):
    return shipworthy.Reporter("agent", url=api.url, token=api.token)


def test_watched_calls_are_reported_and_otherwise_untouched(api, reporter):
    @reporter.watch
    def answer(messages):
        messages.append("changed")
        shipworthy.report_usage("m", 7, 3)
        return {"score": float("nan"), "rest": (each for each in [1])}

    @reporter.watch
    async def fails(a, b):
        raise KeyError(a + b)

    assert list(answer(["hi"])["rest"]) == [1]
    with pytest.raises(KeyError):
        asyncio.run(fails(1, b=2))
    circular = []
    circular.append(circular)
    with reporter.run("Refund?", session=7) as watched:
        watched.tool_call("find", {"id": 7}, result=circular)
        watched.hold("refund", "May I?", 5, decision="edit")
        watched.output = "Done."

    assert reporter.flush(60)
    first, second, third = api.every("/runs")[::-1]
    assert (first["input"], first["output"]["score"], first["input_tokens"]) == (["hi"], None, 7)
    assert (second["input"], second["error"]["message"]) == ({"a": 1, "b": 2}, "KeyError: 3")
    assert (third["session"], third["holds"][0]["item"], third["tool_calls"][0]["name"]) == ("7", 5, "find")


def test_one_bad_run_does_not_take_its_batch_along(api, reporter, caplog):
    for number in range(7):
        with reporter.run(number, session="" if number == 3 else None):
            pass
    assert reporter.flush(60)
    assert (sorted(each["input"] for each in api.every("/runs")), reporter.dropped) == ([0, 1, 2, 4, 5, 6], 1)
    assert "session" in caplog.text


def test_the_queue_is_bounded_while_the_server_is_away(serve, monkeypatch):
    monkeypatch.setattr("shipworthy.sdk.reporter.MOST_RUNS", 3)
    server = serve(lambda batch: web.Response(status=503))
    reporter = shipworthy.Reporter("agent", url=server.url, token="t")
    assert [reporter.watch(lambda x: x)(number) for number in range(5)] == [0, 1, 2, 3, 4]
    eventually(lambda: server.calls)
    assert (reporter.flush(0), reporter.dropped) == (False, 2)

    server.behave = lambda batch: {}

    assert reporter.flush(60)
    assert [each["input"] for each in server.calls[-1]["runs"]] == [0, 1, 2]
    assert server.calls[0]["runs"][0]["id"] == server.calls[-1]["runs"][0]["id"]


FORKS = """
import multiprocessing, os, shipworthy

answer = shipworthy.Reporter("agent").watch(lambda who: who)
answer("parent")
worker = multiprocessing.get_context("fork").Process(target=answer, args=["worker"])
worker.start()
worker.join()
if child := os.fork():
    os.waitpid(child, 0)
answer("last" if child else "child")
"""


def test_runs_are_sent_at_exit_and_after_a_fork(api, project):
    subprocess.run([sys.executable, "-c", FORKS], env=project.env, check=True)
    assert sorted(each["input"] for each in api.every("/runs")) == ["child", "last", "parent", "worker"]


def test_each_decision_answers_one_question():
    recorded = [{"key": "pay", "decision": "approve", "item": 5}, {"key": "pay", "decision": "edit", "item": 1}]
    context = shipworthy.Agent().context({"context": {"eval": {"recorded_holds": recorded}}})
    assert [context.ask("pay", "Pay?", 500).item for _ in range(2)] == [500, 1]
    with pytest.raises(shipworthy.Hold):
        context.ask("pay", "Pay?", 500)


def test_an_sdk_agent_goes_from_production_to_an_experiment_and_is_counted_once(api, project):
    (project.folder / "agent.py").write_text(INSTRUMENTED)
    (project.folder / "card.txt").write_text("Ann Smyth")
    environment = project.env | {"URL": api.url, "TOKEN": api.token}
    environment.pop("VIRTUAL_ENV", None)
    host = start_python("agent.py:agent", Place(project.folder, environment, project.folder.parent / "agent.log"))
    try:
        host.ready()
        api.add_eval(host.url, [], [EXACT], version={"target": {"headers": {SECRET_HEADER: host.secret}}})
        [file] = project.json("files", "add", "card.txt")
        project.call("collect", "set", "cases", "--agent", "agent")
        done = decide(api, project.json("runs", "invoke", "agent", file["id"]), "edit", item="Ann Smith")
        [candidate] = project.json("collect", "candidates", "cases")
        project.call("collect", "accept", "cases", candidate["id"])

        assert done["output"] == {"text": "Ann Smith", "memory": {"a/b?": 1}}
        assert api.run()["summary"]["items_passed"] == 1
        assert decide(api, invoke(api, file["id"]), "approve")["output"]["memory"] == {"a/b?": 2}
    finally:
        host.stop()
    assert [each["source"] for each in api.every("/runs")] == ["invoked"] * 2
    assert api.get("/metrics")["total"]["runs"] == 2
    assert all(api.get(f"/runs/{each['id']}/spans") for each in api.every("/runs"))


def test_the_commands(api, serve, project):
    assert "whsec_" in project.call("webhooks", "create", "hook", serve(lambda event: {}).url, "--event", "run.failed")
    usage = [{"model": "gpt-4o", "input_tokens": 1000, "output_tokens": 0}]
    good, _ = report(api, run(1, duration=2, usage=usage), run(2, error="boom"))
    deliveries(api, "hook", 1)
    api.post("/datasets", name="cases")
    (project.folder / "scan.bin").write_bytes(b"\x00\xff")

    assert "delivered" in project.call("webhooks", "deliveries", "hook")
    assert "$0.0025 + 1 unpriced" in project.call("metrics")
    assert [each["key"] for each in project.json("runs", "list", "--status", "failed")] == ["r2"]
    assert project.json("runs", "add", good, "cases", "--expected", "A better one")["expected"] == "A better one"
    assert "not JSON" in project.call("runs", "add", good, "cases", "--expected", "{oops", code=2)
    [item] = project.json("files", "add", "scan.bin", "--dataset", "cases", "--field", "scan")
    project.call("files", "download", item["input"]["scan"], "copy.bin")
    assert (project.folder / "copy.bin").read_bytes() == b"\x00\xff"


def test_the_review_queue_from_the_command_line(api, serve, project):
    def behave(call):
        decided = call["context"]["holds"]
        return {"output": decided[0]} if decided else {"hold": {"key": "pay", "question": "Pay?", "item": 5}}

    api.add_agent(serve(behave).url)
    runs = [invoke(api, number)["id"] for number in range(3)]
    first, second, third = (hold["id"] for hold in project.json("holds", "list"))

    project.call("holds", "approve", first)
    project.call("holds", "reject", second, "--note", "Too much.")
    project.call("holds", "edit", third, "null")

    outputs = [api.get(f"/runs/{each}", wait=60)["output"] for each in runs]
    assert [(each["decision"], each["item"], each["note"]) for each in outputs] == [
        ("approve", 5, None),
        ("reject", 5, "Too much."),
        ("edit", None, None),
    ]
    assert project.json("holds", "show", first)["status"] == "decided"


def test_a_reported_runs_secrets_are_stored_nowhere(api, server, reporter):
    given = {"question": "Why?", "api_key": "reported-in-clear"}
    with reporter.run(given, session="s", metadata=given) as watched:
        watched.output = given
    assert reporter.flush(60)
    assert api.every("/runs")[0]["input"]["question"] == "Why?"
    assert not server.tables_holding("reported-in-clear")
