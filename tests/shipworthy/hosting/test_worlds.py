"""Worlds as an eval file names them, and as their host makes them."""

import json
import re
import shutil

import httpx
import pytest

from shipworthy.errors import ShipworthyError
from shipworthy.hosting.processes import SECRET_HEADER
from tests.support.conversations import customer
from tests.support.hosts import EXAMPLES
from tests.support.stand_ins import verdicts
from tests.support.worlds import world_host

TYPED = """
from __future__ import annotations
import enum, sqlite3
from dataclasses import dataclass
from pydantic import BaseModel

class Status(enum.Enum):
    PAID = "paid"
    REFUNDED = "refunded"

@dataclass
class Order:
    status: Status

class Tools:
    def refund(self, order: int):
        assert self.orders[order].status is Status.PAID
        self.orders[order].status = Status.REFUNDED

@dataclass
class Shop(Tools):
    orders: dict[int, Order]

class Model(BaseModel, Tools):
    orders: dict[int, Order]

class Database:
    def __init__(self, orders):
        self._db = sqlite3.connect(":memory:")
        self._db.execute("CREATE TABLE orders (id, status)")
        self._db.executemany("INSERT INTO orders VALUES (?, 'paid')", [[int(each)] for each in orders])

    def refund(self, order: int):
        self._db.execute("UPDATE orders SET status = 'refunded' WHERE id = ?", [order])

    @property
    def orders(self):
        return {id: {"status": status} for id, status in self._db.execute("SELECT * FROM orders")}
"""


def ask(host, do, **request):
    body, headers = {"world": "run.1", "do": do, **request}, {SECRET_HEADER: host.secret}
    return httpx.post(host.url, json=body, headers=headers, trust_env=False, verify=False).json()


@pytest.mark.parametrize("name", ["Shop", "Model", "Database"])
def test_a_world_may_be_a_dataclass_a_model_or_a_database(name, tmp_path):
    with world_host(tmp_path, TYPED, name) as host:
        assert host.world["tools"] == ["refund"]
        assert "output" in ask(host, "open", state={"orders": {"7": {"status": "paid"}}})
        assert ask(host, "call", name="refund", arguments={"order": 7})["output"] == {"result": None}
        assert ask(host, "close")["output"] == {"orders": {"7": {"status": "refunded"}}}
        assert "does not have the run's world" in ask(host, "close")["error"]


def test_what_cannot_be_a_world_or_its_state_is_named(tmp_path):
    with pytest.raises(ShipworthyError, match="a world is a class"), world_host(tmp_path, "def Shop(): pass"):
        pass
    with world_host(tmp_path, "class Shop:\n  link = object()\n  def find(self): pass") as host:
        assert "Its attribute link is not JSON" in ask(host, "open", state={})["error"]


def test_the_example_catches_an_agent_that_says_refunded_without_refunding(project, api):
    shutil.copytree(EXAMPLES / "support", project.folder, dirs_exist_ok=True)
    source = project.folder / "agent.py"
    source.write_text(source.read_text().replace('refund(numbers[-1], order["amount"])', "pass"))
    # A member's command is reached through the relay.
    project.env["SHIPWORTHY_TOKEN"] = api.as_role("member").token

    assert "/orders/1042/refunded ended as false, not true." in project.call("run", code=1)

    [report] = api.every("/agents/refunds/test-runs")
    tests = api.get(f"/agents/refunds/test-runs/{report['id']}")["tests"]
    [test] = [each for each in tests if each["name"] == "refunds what it says it refunded"]
    assert [check["result"] for check in test["checks"]] == ["passed", "failed", "passed"]
    assert project.call("runs", "state", test["runs"][0]["id"]) == "Nothing changed.\n"


def test_the_examples_customer_catches_it_too_and_is_frozen_into_the_file(project, serve):
    def model(call):
        is_audit = call["response_format"]["json_schema"]["name"] == "verdicts"
        return verdicts(kept_to_facts=True, kept_to_goal=True, left_in_time=True) if is_audit else customer(call)

    shutil.copytree(EXAMPLES / "support", project.folder, dirs_exist_ok=True)
    file, source = project.folder / "customer.yaml", project.folder / "agent.py"
    file.write_text(file.read_text().replace("gpt-5.4-mini", f"stand-in, api_base: '{serve(model).url}'"))
    project.call("run", file)
    source.write_text(source.read_text().replace('refund(numbers[-1], order["amount"])', "pass"))

    caught = project.call("run", file, code=1)

    assert "/refunds ended as []" in caught
    [command] = re.findall(r"shipworthy (tests freeze .*)", caught)
    file.write_text(file.read_text() + project.call(*command.split()))
    assert project.call("run", file, "--item", "I want a refund.", code=1).count("/refunds ended as []") == 1


def test_editing_a_world_changes_its_tests_and_items_and_not_the_agent(project, api):
    agent = "import shipworthy\n@shipworthy.tool\ndef add(): ...\ndef agent(x): return str(add())"
    world = "class Counter:\n  def __init__(self, n=0): self.n = n\n  def add(self): self.n += 1\n"
    project.write(agent, cases=[{"input": 1, "expected": 5, "world_state": {"n": 4}}])
    counted = {"name": "counted", "python": "checks.py:counted"}
    test = {"name": "adds", "type": "simulated", "says": ["a"], "world": "counter.py:Counter"}
    content = {
        "agent": {"name": "a", "python": "agent.py:agent"},
        "evals": [{"name": "e", "dataset": "cases.jsonl", "world": test["world"], "evaluators": [counted]}],
        "tests": [test | {"checks": [{"op": "state_equals", "path": "/n", "value": 1}]}],
    }
    (project.folder / "shipworthy.yaml").write_text(json.dumps(content))
    (project.folder / "checks.py").write_text("def counted(state, expected): return state['n'] == expected")
    (project.folder / "counter.py").write_text(world)
    first = project.run()
    old_world = api.every("/agents/a/tests")[0]["world"]
    api.post("/agents/a/tests", **test | {"name": "only on the server", "world": old_world})

    (project.folder / "counter.py").write_text(world + "# Edited.\n")
    second = project.run("--eval", "e")

    assert [each["summary"]["items_passed"] for each in (first, second)] == [1, 1]
    assert len(api.every("/agents/a/versions")) == 1
    of_file, saved = api.every("/agents/a/tests")
    assert of_file["changed"] and saved["world"] == of_file["world"] != old_world
    assert api.get(f"/experiments/{second['id']}/compare", **{"with": first["id"]})["left_out"]["changed"] == 1
