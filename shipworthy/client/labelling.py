"""End users' feedback, and labelling queues."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from shipworthy.client.transport import Resource

if TYPE_CHECKING:
    from shipworthy.client import schemas


class Feedback(Resource):
    def give(self, run: str, name: str = "feedback", **said: Any) -> schemas.FeedbackStored:
        """An end user's `passed`, `value`, `label` or `reason`, with their `user` and, for your own id, the `agent`.

        From an app's own process, use `shipworthy.Reporter.feedback`, which does not wait for the server.
        """
        return self.give_all([{"run": run, "name": name, **said}])

    def give_all(self, feedback: Sequence[Mapping[str, Any]]) -> schemas.FeedbackStored:
        return self._post("feedback", body={"feedback": feedback}, safe=True)

    def summary(self, **filters: Any) -> schemas.FeedbackSummary:
        return self._get("feedback", "summary", **filters)

    def list(self, **filters: Any) -> Iterator[schemas.FeedbackView]:
        """Newest first. Filter by `agent`, `name`, `passed` or `since`."""
        return self._list("feedback", **filters)


class LabelQueues(Resource):
    def create(self, name: str, **settings: Any) -> schemas.LabelQueueView:
        """Give `experiment`, or `agent` and perhaps `monitor`.

        The others are `size`, `filter`, `rubric`, `instructions`, `labels_per_run` and `seed`.
        """
        return self._post("label-queues", body={"name": name, **settings})

    def get(self, name: str) -> schemas.LabelQueueDetail:
        return self._get("label-queues", name)

    def delete(self, name: str) -> None:
        self._delete("label-queues", name)

    def draw_more(self, name: str, size: int) -> schemas.LabelQueueView:
        return self._post("label-queues", name, "runs", body={"size": size})

    def next(self, name: str, *, skipped: bool = False) -> schemas.NextRun:
        """The next run for you to label. With `skipped`, those that you skipped come up again."""
        return self._post("label-queues", name, "next", body={"skipped": skipped}, safe=True)

    def run(self, name: str, position: int) -> schemas.RunToLabel:
        return self._get("label-queues", name, "runs", position)

    def label(self, name: str, position: int, answers: Mapping[str, Any], **more: Any) -> schemas.PersonsLabel:
        """`answers` are by criterion. `more` takes `comment`, `expected` and `settles`."""
        return self._post("label-queues", name, "runs", position, "labels", body={"answers": answers, **more})

    def skip(self, name: str, position: int) -> None:
        self._post("label-queues", name, "runs", position, "skip", safe=True)

    def runs(self, name: str, status: str | None = None) -> Iterator[schemas.LabelledRun]:
        """`status` is open, agreed, disputed or settled."""
        return self._list("label-queues", name, "runs", status=status)

    def save_expected(self, name: str, **options: Any) -> schemas.SavedOutputs:
        """`options` are `dataset`, `new` and `overwrite`."""
        return self._post("label-queues", name, "save-expected", body=options)

    def corrected(self, experiment: str) -> Iterator[schemas.CorrectedRate]:
        """The rates of an experiment's judges, as people would have given them."""
        return self._list("experiments", experiment, "corrected")

    def corrected_of_monitor(self, agent: str, monitor: str) -> Iterator[schemas.CorrectedRate]:
        return self._list("agents", agent, "monitors", monitor, "corrected")

    def list(self) -> Iterator[schemas.LabelQueueView]:
        """Newest first."""
        return self._list("label-queues")
