"""A run's conversation, a line for each step."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from shipworthy.reports.results import brief


def conversation(run: Mapping[str, Any]) -> Iterator[str]:
    yield from map(_said, run["transcript"])
    simulation = run["simulation"] or {}
    if ended := simulation.get("ended"):
        how = "the user left" if ended == "done" else "the user ran out of turns"
        yield f"({how}; not sent: {simulation['unsent']})" if simulation["unsent"] else f"({how})"


def _said(step: dict[str, Any]) -> str:
    if step["role"] != "tool":
        return f"{step['role']}: {step['content']}"
    answer = f"error {step['error']}" if step.get("error") else brief(step.get("result"), 120)
    return f"tool: {step['name']}({brief(step['arguments'], 120)}) -> {answer}"
