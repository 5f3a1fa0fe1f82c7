"""Workflows that are in flight during an upgrade must go on: saved histories replay on today's code."""

import asyncio
import json
import re

import pytest
from temporalio import workflow
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

import worker
from tests.support.data import ROOT
from tests.workflows.record_histories import HISTORIES


def replay(saved):
    replayer = Replayer(workflows=worker.WORKFLOWS, workflow_runner=worker.workflow_runner())
    history = WorkflowHistory.from_json(saved["workflow_id"], saved["history"])
    return asyncio.run(replayer.replay_workflow(history, raise_on_replay_failure=False)).replay_failure


@pytest.mark.parametrize("path", sorted(HISTORIES.glob("*.json")), ids=lambda path: path.stem)
def test_a_saved_history_replays(path):
    assert replay(json.loads(path.read_text())) is None


def test_every_workflow_has_a_saved_history():
    first_events = [json.loads(path.read_text())["history"]["events"][0] for path in HISTORIES.glob("*.json")]
    saved = {event["workflowExecutionStartedEventAttributes"]["workflowType"]["name"] for event in first_events}

    assert saved == {each.__name__ for each in worker.WORKFLOWS}


@pytest.mark.parametrize(
    ("package", "decorator", "listed"),
    [("workflows", "@workflow.defn", worker.WORKFLOWS), ("activities", "@define", worker.ACTIVITIES)],
)
def test_the_worker_lists_all_that_is_defined(package, decorator, listed):
    source = "".join(path.read_text() for path in (ROOT / package).rglob("*.py"))
    defined = re.findall(rf"^{decorator}.*\n(?:class|async def) (\w+)", source, re.MULTILINE)

    assert sorted(each.__name__ for each in listed) == sorted(defined)


def test_a_history_of_other_steps_does_not():
    text = (HISTORIES / "experiment.json").read_text().replace('"publish"', '"renamed"')

    assert isinstance(replay(json.loads(text)), workflow.NondeterminismError)
