"""A hosted Python agent, called as the platform calls it."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from shipworthy import ShipworthyError
from shipworthy.hosting.agents import start_python
from shipworthy.hosting.processes import Place
from tests.shipworthy.hosting.calls import call, send
from tests.support.server import eventually

AGENT = """
import asyncio, sys, threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict
from shipworthy import Agent, Context, Hold, current_context, report_usage

agent = Agent(prompts={"system": "a", "unused": "b"}, params={"x": 1, "y": 2})
pool, barrier = ThreadPoolExecutor(1), threading.Barrier(300)

@dataclass
class Point:
    x: int

class Sum(TypedDict):
    total: int

@agent.capability
def add(point: Point, more: int) -> Sum:
    return {"total": point.x + more}

@agent.capability
def reads(text: str, context: Context):
    pool.submit(report_usage, "m", 1, 2).result()
    return [text, context.config.prompts["system"], dict(**pool.submit(current_context).result().config.params)]

@agent.capability
def asks(_, context):
    return context.ask("pay", "Pay?", 5).decision

@agent.capability
async def exits(_):
    sys.exit("bye")

@agent.capability
def meets(_):
    return barrier.wait(60)

@agent.capability
async def hangs(_):
    Path("started").touch()
    try:
        await asyncio.sleep(600)
    finally:
        Path("cancelled").touch()
"""


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setenv("SHIPWORTHY_HOME", str(tmp_path / "home"))
    started = []

    def start(source=AGENT):
        (tmp_path / "agent.py").write_text(source)
        environment = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}
        started.append(start_python("agent.py:agent", Place(tmp_path, environment, tmp_path / "agent.log")))
        started[-1].declared = started[-1].ready()
        return started[-1]

    yield start
    for process in started:
        process.stop()


def test_hints_give_schemas_and_values(host):
    process = host()
    declared = process.declared["capabilities"][0]
    assert declared["input_schema"]["required"] == ["point", "more"]
    assert declared["output_schema"]["properties"]["total"]["type"] == "integer"
    assert call(process, "add", {"point": {"x": 1}, "more": 2})[1]["output"] == {"total": 3}


def test_each_run_reports_what_it_read_and_used_even_from_a_shared_pool(host):
    process = host()
    for value in ("hi", {"text": "hi"}):
        assert call(process, "reads", value, config={"params": {"y": 3}})[1] == {
            "output": ["hi", "a", {"x": 1, "y": 3}],
            "image": process.image,
            "read": ["params.x", "params.y", "prompts.system"],
            "usage": [{"model": "m", "input_tokens": 1, "output_tokens": 2}],
        }


def test_a_hold_is_asked_unless_its_decision_is_recorded(host):
    process = host()
    assert call(process, "asks")[1]["hold"] == {"key": "pay", "question": "Pay?", "item": 5}
    recorded = {"recorded_holds": [{"key": "pay", "decision": "approved"}]}
    assert call(process, "asks", eval=recorded)[1]["output"] == "approved"


def test_a_failure_is_that_calls_alone(host, tmp_path):
    process = host()
    status, reply = call(process, "exits")
    assert (status, reply["error"]) == (500, "SystemExit: bye")
    assert "Traceback" in (tmp_path / "agent.log").read_text()
    assert call(process, "exits")[0] == 500
    assert call(process, "asks", secret="wrong")[0] == 401


def test_stopping_the_host_tells_the_calls_in_flight(host, tmp_path):
    process = host()
    with closing(send(process, "hangs")) as connection:
        eventually((tmp_path / "started").exists)
        process.stop()
        assert json.load(connection.getresponse())["host_stopped"] is True


def test_sync_functions_run_all_at_once(host):
    process = host()
    with ThreadPoolExecutor(300) as pool:
        assert sorted(pool.map(lambda _: call(process, "meets")[1]["output"], range(300))) == list(range(300))


def test_hanging_up_cancels_an_async_function(host, tmp_path):
    with closing(send(host(), "hangs")):
        eventually((tmp_path / "started").exists)
    assert eventually((tmp_path / "cancelled").exists)


@pytest.mark.parametrize("bare", [True, False])
def test_the_projects_interpreter_and_modules_are_used(host, tmp_path, bare):
    if bare:
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / ".venv"], check=True)
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "mine.py").write_text("WORD = 'mine'")
    source = "import sys, shipworthy\nfrom models import mine\ndef agent(n: list[int]): return [mine.WORD, sys.prefix]"
    prefix = str(tmp_path / ".venv") if bare else sys.prefix
    assert call(host(source), "answer", [1])[1]["output"] == ["mine", prefix]


def test_a_failed_import_names_the_line_and_the_interpreter(host):
    with pytest.raises(ShipworthyError, match=r"No module named 'absent' \(agent.py, line 2\); install it for /"):
        host("\nimport absent")
