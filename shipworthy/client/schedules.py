"""Scheduled re-runs."""

from collections.abc import Iterator
from typing import Any

from shipworthy.client.experiments import Experiment, Gate
from shipworthy.client.transport import Editable, Resource, path


class Schedule(Editable):
    name: str
    agent: str
    eval: str | None
    cron: str
    time_zone: str
    paused: bool
    options: dict[str, Any]
    next_run: str | None
    last_experiment: str | None
    last_gate: Gate | None
    last_verdict: str | None
    problem: str | None


class Schedules(Resource):
    def create(
        self,
        name: str,
        cron: str,
        *,
        eval_name: str | None = None,
        tests_of: str | None = None,
        time_zone: str = "UTC",
        **options: Any,
    ) -> Schedule:
        """Of an eval, or of an agent's tests. `options` are what each experiment is started with."""
        subject = {"eval": eval_name, "tests_of": tests_of}
        body = {"name": name, **subject, "cron": cron, "time_zone": time_zone, "options": options}
        return self._call(Schedule, "POST", "/schedules", body)

    def get(self, name: str) -> Schedule:
        return self._call(Schedule, "GET", path("schedules", name))

    def change(self, name: str, *, etag: str | None = None, **changes: Any) -> Schedule:
        return self._call(Schedule, "PATCH", path("schedules", name), changes, etag=etag)

    def pause(self, name: str) -> Schedule:
        return self._call(Schedule, "POST", path("schedules", name, "pause"), safe=True)

    def resume(self, name: str) -> Schedule:
        return self._call(Schedule, "POST", path("schedules", name, "resume"), safe=True)

    def run_now(self, name: str) -> Experiment:
        return self._call(Experiment, "POST", path("schedules", name, "run"))

    def delete(self, name: str, *, etag: str | None = None) -> None:
        self._http.request("DELETE", path("schedules", name), etag=etag)

    def experiments(self, name: str) -> Iterator[Experiment]:
        return self._http.pages(path("schedules", name, "experiments"))

    def list(self) -> Iterator[Schedule]:
        return self._http.pages("/schedules")
