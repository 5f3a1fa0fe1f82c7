"""Python that works in a script works in a hosted agent, and its values arrive as they print."""

import json
import os
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel

from shipworthy.hosting.agents import start_python
from shipworthy.hosting.processes import Place
from shipworthy.sdk.outputs import jsonable
from tests.shipworthy.hosting.calls import call
from tests.support.projects import write_files

AGENT = """
import asyncio
from collections.abc import AsyncIterator, Iterator
from shipworthy import Agent, Hold, report_usage

agent = Agent()

@agent.capability
def yields(pieces) -> Iterator[str]:
    yield from pieces
    report_usage("m", 1, 2)

@agent.capability
async def yields_later(pieces) -> AsyncIterator[str]:
    for piece in pieces:
        yield piece
    report_usage("m", 1, 2)

@agent.capability
def iterates(pieces):
    return iter(pieces)

@agent.capability
async def asks(_):
    yield "One moment."
    raise Hold("pay", "Pay?")

@agent.capability
def loops(text):
    loop = asyncio.get_event_loop()
    try:
        return loop.run_until_complete(asyncio.sleep(0, text))
    finally:
        loop.close()
"""
ORDERS = pd.DataFrame({"city": ["Oslo", "Rome"], "due": pd.to_datetime(["2024-03-15", None])})


class Holder(BaseModel):
    value: object


@contextmanager
def hosted(folder, files, reference="agent.py:agent"):
    write_files(folder, files)
    environment = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}
    process = start_python(reference, Place(folder, environment, folder / "agent.log"))
    try:
        process.declared = process.ready()
        yield process
    finally:
        process.stop()


@pytest.fixture(scope="module")
def process(tmp_path_factory):
    with hosted(tmp_path_factory.mktemp("agent"), {"agent.py": AGENT}) as started:
        yield started


@pytest.mark.parametrize("name", ["yields", "yields_later"])
def test_yielded_text_is_one_answer(process, name):
    reply = call(process, name, ["", "Par", None, "is"])[1]

    assert (reply["output"], len(reply["usage"])) == ("Paris", 1)
    assert reply["time_to_first_token"] > 0
    [declared] = [each for each in process.declared["capabilities"] if each["name"] == name]
    assert declared["output_schema"] == {"type": "string"}
    assert "may yield only text, not dict" in call(process, name, ["Par", {"text": "is"}])[1]["error"]


def test_an_iterator_is_joined_only_if_it_gives_text(process):
    outputs = [call(process, "iterates", pieces)[1]["output"] for pieces in (["Par", "is"], [1, 2], [])]
    assert outputs == ["Paris", [1, 2], []]


def test_a_stream_may_ask_a_person(process):
    assert call(process, "asks")[1]["hold"]["key"] == "pay"


def test_a_call_may_run_an_event_loop_of_its_own(process):
    assert call(process, "loops", "Paris")[1]["output"] == "Paris"


@pytest.mark.parametrize("reference", ["agent.py:agent", "agent:agent"])
def test_the_projects_module_wins_over_the_standard_librarys(tmp_path, reference):
    files = {
        "agent.py": "from calendar import slot\ndef agent(_):\n    from email.utils import to\n    return [slot, to]",
        "calendar.py": "slot = 'Monday'",
        "email/__init__.py": "",
        "email/utils.py": "to = 'Ada'",
        # Nothing of the agent's imports this, so libraries keep Python's own.
        "types.py": "raise SystemExit",
    }
    with hosted(tmp_path, files, reference) as process:
        assert call(process, process.declared["capabilities"][0]["name"])[1]["output"] == ["Monday", "Ada"]


@pytest.mark.parametrize(
    ("value", "sent"),
    [
        (pd.Series({"city": "Oslo"}), {"city": "Oslo"}),
        (ORDERS.city[ORDERS.city == "Rome"], ["Rome"]),
        (pd.Series([7], index=pd.to_datetime(["2024-03-15"])), {"2024-03-15T00:00:00": 7}),
        (ORDERS, [{"city": "Oslo", "due": "2024-03-15T00:00:00"}, {"city": "Rome", "due": None}]),
        (ORDERS.groupby("city").count(), [{"city": "Oslo", "due": 1}, {"city": "Rome", "due": 0}]),
        (ORDERS.due, ["2024-03-15T00:00:00", None]),
        ([pd.NaT, pd.NA, np.datetime64("NaT", "ns"), pd.Period("2024-03")], [None, None, None, "2024-03"]),
        (np.datetime64("2024-03-15T10:00:00", "ns"), "2024-03-15T10:00:00"),
        (np.array([90 * 10**9], "timedelta64[ns]"), ["PT1M30S"]),
        ([np.float32(0.1), np.int64(3), np.bool_(True), np.eye(2, dtype=int)], [0.1, 3, True, [[1, 0], [0, 1]]]),
        (Holder(value=np.array([1, 2])), {"value": [1, 2]}),
    ],
)
def test_values_of_pandas_and_numpy(value, sent):
    assert json.loads(json.dumps(value, default=jsonable)) == sent


def test_a_series_that_would_lose_values_is_refused():
    with pytest.raises(TypeError, match="same label twice"):
        jsonable(pd.Series([1, 2], index=["a", "a"]))
