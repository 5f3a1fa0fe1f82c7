"""Production runs, their metrics and holds, and agents' memory."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from shipworthy.client.transport import Resource

if TYPE_CHECKING:
    from shipworthy.client import schemas


class Runs(Resource):
    def invoke(
        self, agent: str, given: Any, /, *, wait: float = 300, key: str | None = None, **options: Any
    ) -> schemas.ProductionRunView:
        """Run the live version on the input `given`. `options`: `capability`, `session`, `user`,
        `metadata` and `idempotent`.
        """
        return self._post("agents", agent, "runs", body={"input": given, **options}, key=key, wait=wait)

    def report(self, runs: Sequence[Mapping[str, Any]]) -> list[str | None]:
        """Store runs now, and return their ids. From an agent's own process, use `shipworthy.Reporter`."""
        return list(self._post("runs", body={"runs": runs}, safe=True)["ids"])

    def get(self, run_id: str, wait: float = 0) -> schemas.ProductionRunView | schemas.ExperimentRunView:
        """A production run or an experiment's."""
        return self._get("runs", run_id, wait=wait)

    def cancel(self, run_id: str) -> schemas.ProductionRunView:
        return self._post("runs", run_id, "cancel", safe=True)

    def scores(self, run_id: str) -> Iterator[schemas.GivenScore]:
        """Evaluators', people's and end users', with who gave each."""
        return self._list("runs", run_id, "scores")

    def label(self, run_id: str, name: str, **said: Any) -> schemas.GivenScore:
        """Your own `passed`, `value`, `label` or `reason`. For an end user's, use `client.feedback`."""
        return self._post("runs", run_id, "scores", body={"name": name, "source": "person", **said})

    def remove_score(self, run_id: str, score: int) -> None:
        """A label or feedback."""
        self._delete("runs", run_id, "scores", score)

    def spans(self, run_id: str) -> Iterator[schemas.SpanView]:
        """Each step of the run's trace in full, by its start."""
        return self._list("runs", run_id, "spans")

    def span(self, run_id: str, span_id: str) -> schemas.SpanView:
        return self._get("runs", run_id, "spans", span_id)

    def trace(self, run_id: str) -> schemas.TraceView:
        """Each step in short, with its time, tokens and cost."""
        return self._get("runs", run_id, "trace")

    def compare_traces(self, run_id: str, other: str | None = None) -> schemas.TraceComparison:
        """The run's steps beside those of `other`, a run or an experiment. By default that is the baseline."""
        query: dict[str, Any] = {"with": other}
        return self._get("runs", run_id, "trace", "compare", **query)

    def metrics(self, **period: str | None) -> schemas.Metrics:
        """Takes `since`, `until`, `interval` and `agent`."""
        return self._get("metrics", **period)

    def dataframe(self, *, most: int | None = None, **filters: Any) -> Any:
        """The runs of `list`, or the first `most`, as a pandas DataFrame with a column for each score."""
        from shipworthy.client.frames import frame_of

        named = ("started_at", "agent", "version", "status", "session", "user", "input", "output", "duration", "cost")
        return frame_of(islice(self.list(**filters), most), (*named, "input_tokens", "output_tokens"))

    def items(self, run_id: str) -> Iterator[schemas.ItemSource]:
        """The items that were made from a run."""
        return self._list("runs", run_id, "items")

    def list(self, **filters: Any) -> Iterator[schemas.ProductionRunView]:
        """The last to start comes first. `q` searches their text.

        Filter by `agent`, `capability`, `status`, `source`, `session`, `user`, `since`, `until`, `error`, or
        `metadata`, which is `"KEY=VALUE"` or a list of those. With `agent`, also by `version`, and by `monitor` with
        `monitor_score` and `monitor_result`. `feedback` is bad, good or any.
        """
        return self._list("runs", **filters)


class Memory(Resource):
    def erase(self, agent: str, key: str) -> None:
        self._delete("agents", agent, "memory", key, safe=True)

    def list(self, agent: str) -> Iterator[schemas.MemoryView]:
        return self._list("agents", agent, "memory")


class Holds(Resource):
    def get(self, hold: int) -> schemas.HoldView:
        return self._get("holds", hold)

    def approve(self, hold: int, note: str | None = None) -> schemas.HoldView:
        return self._decide(hold, decision="approve", note=note)

    def reject(self, hold: int, note: str | None = None) -> schemas.HoldView:
        return self._decide(hold, decision="reject", note=note)

    def edit(self, hold: int, item: Any, note: str | None = None) -> schemas.HoldView:
        """Let the run go on with `item` in place of the one that it proposed."""
        return self._decide(hold, decision="edit", item=item, note=note)

    def _decide(self, hold: int, **decision: Any) -> schemas.HoldView:
        return self._post("holds", hold, "decide", body=decision)

    def list(self, **filters: str | None) -> Iterator[schemas.HoldView]:
        """Oldest first. Filter by `agent`, `run` or `status`: pending (the default), decided, cancelled or all."""
        return self._list("holds", **filters)
