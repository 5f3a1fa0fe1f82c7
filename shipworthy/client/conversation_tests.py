"""Conversations, the tests of an agent, their runs, and Builder's proposals."""

from collections.abc import Iterator, Sequence
from typing import Any, TypedDict

from shipworthy.client.experiments import Experiment
from shipworthy.client.transport import Editable, Resource, path

Json = dict[str, Any]


class Conversation(TypedDict, total=False):
    id: int
    session_id: str | None
    opening: str
    length: int
    tool_calls: str
    messages: list[Json]


class CheckResult(TypedDict):
    id: str
    description: str
    result: str
    summary: str
    reason: str | None


class Result(TypedDict):
    test_id: int
    name: str
    experiment_id: str
    version: int
    result: str
    error: str | None
    checks: list[CheckResult]


class StoredTest(Editable, total=False):
    id: int
    name: str
    type: str | None
    held_out: bool
    says: list[str]
    tools: list[Json]
    ignore: list[str]
    checks: list[Json]
    conversation: int | None
    conversation_gone: bool
    changed: bool
    outdated: bool
    latest: Result | None
    recent: list[Result]


class RunOfTests(Experiment):
    result: str
    totals: dict[str, int]


class Report(RunOfTests):
    models: list[str]
    tests: list[Result]
    compared_with: str | None
    not_compared: int
    changes: list[Json]


class Readiness(TypedDict):
    required: bool
    ready: bool
    message: str
    tests: list[Json]


class Proposal(TypedDict, total=False):
    id: int
    kind: str
    status: str
    tests: list[Json]
    override: Json | None
    experiment_id: str | None
    message: str | None
    test_ids: list[int]


def _given(**values: Any) -> Json:
    return {name: value for name, value in values.items() if value is not None}


class Conversations(Resource):
    def add(self, agent: str, messages: Sequence[Json]) -> Conversation:
        """`messages` are OpenAI chat messages."""
        return self._call(Conversation, "POST", path("agents", agent, "conversations"), {"messages": messages})

    def get(self, agent: str, conversation: int) -> Conversation:
        return self._call(Conversation, "GET", path("agents", agent, "conversations", conversation))

    def delete(self, agent: str, conversation: int) -> None:
        self._http.request("DELETE", path("agents", agent, "conversations", conversation))

    def list(self, agent: str) -> Iterator[Conversation]:
        return self._http.pages(path("agents", agent, "conversations"))


class ConversationTests(Resource):
    def add(self, agent: str, **test: Any) -> StoredTest:
        """`name` and `type`, then `says`, `tools`, `conversation`, `ignore`, `checks` and `held_out` as they apply."""
        return self._call(StoredTest, "POST", path("agents", agent, "tests"), test)

    def get(self, agent: str, test: int) -> StoredTest:
        return self._call(StoredTest, "GET", path("agents", agent, "tests", test))

    def change(self, agent: str, test: int, *, etag: str | None = None, **changes: Any) -> StoredTest:
        return self._call(StoredTest, "PATCH", path("agents", agent, "tests", test), changes, etag=etag)

    def remove(self, agent: str, test: int, *, etag: str | None = None) -> None:
        """Erases its content everywhere."""
        self._http.request("DELETE", path("agents", agent, "tests", test), etag=etag)

    def add_check(self, agent: str, test: int, check: Json, *, etag: str | None = None) -> StoredTest:
        return self._call(StoredTest, "POST", path("agents", agent, "tests", test, "checks"), check, etag=etag)

    def change_check(self, agent: str, test: int, check: str, changes: Json, *, etag: str | None = None) -> StoredTest:
        return self._call(
            StoredTest, "PATCH", path("agents", agent, "tests", test, "checks", check), changes, etag=etag
        )

    def remove_check(self, agent: str, test: int, check: str, *, etag: str | None = None) -> None:
        self._http.request("DELETE", path("agents", agent, "tests", test, "checks", check), etag=etag)

    def start(self, agent: str, *, key: str | None = None, **options: Any) -> RunOfTests:
        """By default all tests, once, on the draft. Wait for it or cancel it through `client.experiments`."""
        route = path("agents", agent, "test-runs")
        return self._call(RunOfTests, "POST", route, _given(**options), key=key)

    def runs(self, agent: str) -> Iterator[RunOfTests]:
        return self._http.pages(path("agents", agent, "test-runs"))

    def report(self, agent: str, experiment: str, compared_with: str | None = None) -> Report:
        return self._call(Report, "GET", path("agents", agent, "test-runs", experiment), **{"with": compared_with})

    def readiness(self, agent: str, version: int | None = None) -> Readiness:
        """What the publish requirement says of the draft, or of a version."""
        return self._call(Readiness, "GET", path("agents", agent, "readiness"), version=version)

    def list(self, agent: str) -> Iterator[StoredTest]:
        return self._http.pages(path("agents", agent, "tests"))


class Builder(Resource):
    def propose_tests(self, agent: str, model: str | None = None) -> Proposal:
        """Returns once Builder has finished."""
        return self._ask(agent, "tests", _given(model=model))

    def propose_fix(self, agent: str, model: str | None = None, test_run: str | None = None) -> Proposal:
        """Returns once the fix is written; its trial may still be running."""
        return self._ask(agent, "fix", _given(model=model, test_run=test_run))

    def _ask(self, agent: str, what: str, body: Json) -> Proposal:
        proposal = self._call(Proposal, "POST", path("agents", agent, "builder", what), body)
        while proposal["status"] == "drafting":
            proposal = self.get(agent, proposal["id"], wait=30)
        return proposal

    def offer(self, agent: str, tests: Sequence[Json]) -> Proposal:
        """Propose tests of your own, as a token with the `builder` role may."""
        return self._call(Proposal, "POST", path("agents", agent, "proposals"), {"tests": tests})

    def get(self, agent: str, proposal: int, wait: float = 0) -> Proposal:
        return self._call(Proposal, "GET", path("agents", agent, "proposals", proposal), wait=wait)

    def accept(
        self, agent: str, proposal: int, only: Sequence[int] | None = None, *, etag: str | None = None
    ) -> Proposal:
        return self._call(
            Proposal, "POST", path("agents", agent, "proposals", proposal, "accept"), _given(only=only), etag=etag
        )

    def dismiss(self, agent: str, proposal: int) -> Proposal:
        return self._call(Proposal, "POST", path("agents", agent, "proposals", proposal, "dismiss"))

    def list(self, agent: str) -> Iterator[Proposal]:
        return self._http.pages(path("agents", agent, "proposals"))
