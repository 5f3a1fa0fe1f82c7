"""Turning outputs into expected answers."""

from collections.abc import Iterator
from typing import Any, TypedDict

from shipworthy.client.experiments import Experiment
from shipworthy.client.transport import Resource, path


class ProposedAnswer(TypedDict):
    item_id: int
    input: Any
    expected: Any
    problem: str | None


class SavedOutputs(TypedDict):
    dataset: str
    added: int
    updated: int
    kept: int
    no_answer: int
    changed_since: int


class Labelling(Resource):
    def fill(self, agent: str, **options: Any) -> Experiment:
        """Start on the empty answers of `rows` or a `dataset`. Also `model`, `mapping` and an experiment's options."""
        return self._call(Experiment, "POST", path("agents", agent, "fills"), options)

    def answers(self, experiment: str) -> Iterator[ProposedAnswer]:
        return self._http.pages(path("experiments", experiment, "answers"))

    def save(self, experiment: str, **options: Any) -> SavedOutputs:
        """`options` are `dataset`, `new`, `overwrite` and `items`."""
        return self._call(SavedOutputs, "POST", path("experiments", experiment, "save-outputs"), options)
