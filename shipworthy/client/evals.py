"""Evals, evaluators, and how often a judge agrees with people."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from shipworthy.client.catalog import Catalog
from shipworthy.client.transport import Resource, path

if TYPE_CHECKING:
    from shipworthy.client import schemas


class Evals(Catalog["schemas.EvalView"]):
    _route = "evals"

    def create(
        self, name: str, agent: str, dataset: str, evaluators: Sequence[str], **settings: Any
    ) -> schemas.EvalView:
        """`settings` are `capability`, `mapping`, `repeats`, `title`, `live_tools`, `user`, `world` and `require`."""
        body = {"name": name, "agent": agent, "dataset": dataset, "evaluators": evaluators, **settings}
        return self._post("evals", body=body)

    def change(self, name: str, *, etag: str | None = None, **changes: Any) -> schemas.EvalView:
        return self._patch("evals", name, body=changes, etag=etag)

    def fit(self, name: str, version: int | None = None) -> schemas.Fit:
        return self._get("evals", name, "fit", version=version)


class Evaluators(Catalog["schemas.EvaluatorView"]):
    _route = "evaluators"

    def create(self, name: str, kind: str, config: dict[str, Any]) -> schemas.EvaluatorView:
        return self._post("evaluators", body={"name": name, "kind": kind, "config": config})

    def change(self, name: str, config: dict[str, Any], *, etag: str | None = None) -> schemas.EvaluatorView:
        return self._patch("evaluators", name, body={"config": config}, etag=etag)

    def versions(self, name: str) -> Iterator[schemas.EvaluatorVersionView]:
        """Newest first."""
        return self._list("evaluators", name, "versions")

    def version(self, name: str, version: int) -> schemas.EvaluatorVersionView:
        return self._get("evaluators", name, "versions", version)

    def announce(
        self, name: str, image: str, url: str, headers: dict[str, str], ttl: int, stalled: float | None = None
    ) -> schemas.EndpointView:
        """Say where a `code` evaluator's image answers for the next `ttl` seconds."""
        body = {"image": image, "url": url, "headers": headers, "ttl": ttl, "stalled": stalled}
        return self._put("evaluators", name, "endpoints", body=body)

    def withdraw(self, name: str, endpoint: int) -> None:
        self._http.try_once("DELETE", path("evaluators", name, "endpoints", endpoint))


class Agreement(Resource):
    """Name an `evaluator`, or an `agent` for the judged checks of its conversation tests."""

    def get(self, evaluator: str | None = None, *, agent: str | None = None) -> list[schemas.CriterionAgreement]:
        return list(self._get("agreement", evaluator=evaluator, agent=agent)["criteria"])

    def sample(
        self, evaluator: str | None = None, *, agent: str | None = None, size: int = 20, seed: int = 0
    ) -> list[schemas.JudgedScore]:
        return list(self._get("agreement", "sample", evaluator=evaluator, agent=agent, size=size, seed=seed)["items"])

    def mark(
        self,
        run: str,
        score: str,
        *,
        right: bool,
        sampled: bool = False,
        settles: bool = False,
        etag: str | None = None,
    ) -> schemas.JudgedScore:
        """Pass `sampled` for a score that came from `sample`, and `settles` to decide a dispute."""
        body = {"run": run, "score": score, "right": right, "sampled": sampled, "settles": settles}
        return self._put("marks", body=body, etag=etag)

    def unmark(self, mark: int, *, etag: str | None = None) -> None:
        self._delete("marks", mark, etag=etag)

    def marks(self, evaluator: str | None = None, **filters: Any) -> Iterator[schemas.JudgedScore]:
        """`filters` are `agent`, `criterion`, `version` and `right`; `right=False` gives the disagreements."""
        return self._list("marks", evaluator=evaluator, **filters)

    def start_trial(self, evaluator: str, config: dict[str, Any] | None = None, **options: Any) -> schemas.Trial:
        """`options` are `concurrency` and `max_cost`."""
        body = {"evaluator": evaluator, "config": config, **options}
        return self._post("agreement", "trials", body=body)

    def trial(self, trial: str, wait: float = 0) -> schemas.Trial:
        return self._get("agreement", "trials", trial, wait=wait)
