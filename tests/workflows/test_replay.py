"""Workflows that are in flight during an upgrade must go on: saved histories replay on today's code."""

import asyncio
import json

import pytest
from temporalio import workflow
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

import worker
from tests.workflows.record_histories import HISTORIES


def replay(saved):
    replayer = Replayer(workflows=worker.workflow_classes(), workflow_runner=worker.workflow_runner())
    history = WorkflowHistory.from_json(saved["workflow_id"], saved["history"])
    return asyncio.run(replayer.replay_workflow(history, raise_on_replay_failure=False)).replay_failure


@pytest.mark.parametrize("path", sorted(HISTORIES.glob("*.json")), ids=lambda path: path.stem)
def test_a_saved_history_replays(path):
    assert replay(json.loads(path.read_text())) is None


def test_a_history_of_other_steps_does_not():
    text = (HISTORIES / "experiment.json").read_text().replace('"publish"', '"renamed"')

    assert isinstance(replay(json.loads(text)), workflow.NondeterminismError)
