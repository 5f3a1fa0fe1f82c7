"""Conversations, the tests of an agent, their runs, and Builder's proposals."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from shipworthy.client.transport import Resource, given

if TYPE_CHECKING:
    from shipworthy.client import schemas


Json = dict[str, Any]


class Conversations(Resource):
    def add(self, agent: str, messages: Sequence[Json]) -> schemas.ConversationSummary:
        """`messages` are OpenAI chat messages."""
        return self._post("agents", agent, "conversations", body={"messages": messages})

    def get(self, agent: str, conversation: int) -> schemas.ConversationView:
        return self._get("agents", agent, "conversations", conversation)

    def delete(self, agent: str, conversation: int) -> None:
        self._delete("agents", agent, "conversations", conversation)

    def list(self, agent: str) -> Iterator[schemas.ListedConversation]:
        return self._list("agents", agent, "conversations")


class ConversationTests(Resource):
    def add(self, agent: str, **test: Any) -> schemas.TestDetail:
        """`name` and `type`, then as they apply `says` or `user`, `tools`, `conversation`, `checks` and the rest."""
        return self._post("agents", agent, "tests", body=test)

    def freeze(self, run: str, name: str | None = None, *, save: bool = True) -> schemas.FrozenTest:
        """Make a scripted test that says what a run's simulated user said."""
        return self._post("runs", run, "freeze", body=given(name=name, save=save))

    def get(self, agent: str, test: int) -> schemas.TestDetail:
        return self._get("agents", agent, "tests", test)

    def change(self, agent: str, test: int, *, etag: str | None = None, **changes: Any) -> schemas.TestDetail:
        return self._patch("agents", agent, "tests", test, body=changes, etag=etag)

    def remove(self, agent: str, test: int, *, etag: str | None = None) -> None:
        """Erases its content everywhere."""
        self._delete("agents", agent, "tests", test, etag=etag)

    def add_check(self, agent: str, test: int, check: Json, *, etag: str | None = None) -> schemas.TestDetail:
        return self._post("agents", agent, "tests", test, "checks", body=check, etag=etag)

    def change_check(
        self, agent: str, test: int, check: str, changes: Json, *, etag: str | None = None
    ) -> schemas.TestDetail:
        return self._patch("agents", agent, "tests", test, "checks", check, body=changes, etag=etag)

    def remove_check(self, agent: str, test: int, check: str, *, etag: str | None = None) -> None:
        self._delete("agents", agent, "tests", test, "checks", check, etag=etag)

    def start(self, agent: str, *, key: str | None = None, **options: Any) -> schemas.TestRunView:
        """By default all tests, once, on the draft. Wait for it or cancel it through `client.experiments`."""
        return self._post("agents", agent, "test-runs", body=given(**options), key=key)

    def runs(self, agent: str) -> Iterator[schemas.TestRunView]:
        return self._list("agents", agent, "test-runs")

    def report(self, agent: str, experiment: str, compared_with: str | None = None) -> schemas.TestReport:
        return self._get("agents", agent, "test-runs", experiment, **{"with": compared_with})

    def readiness(self, agent: str, version: int | None = None) -> schemas.Readiness:
        """Whether the tests would let the draft, or a version, be published."""
        return self._get("agents", agent, "readiness", version=version)

    def list(self, agent: str) -> Iterator[schemas.TestView]:
        return self._list("agents", agent, "tests")


class Builder(Resource):
    def propose_tests(self, agent: str, model: str | None = None) -> schemas.ProposalView:
        """Returns once Builder has finished."""
        return self._ask(agent, "tests", given(model=model))

    def propose_fix(self, agent: str, model: str | None = None, test_run: str | None = None) -> schemas.ProposalView:
        """Returns once the fix is written; its trial may still be running."""
        return self._ask(agent, "fix", given(model=model, test_run=test_run))

    def _ask(self, agent: str, what: str, body: Json) -> schemas.ProposalView:
        proposal = self._post("agents", agent, "builder", what, body=body)
        while proposal["status"] == "drafting":
            proposal = self.get(agent, proposal["id"], wait=30)
        return proposal

    def offer(self, agent: str, tests: Sequence[Json]) -> schemas.ProposalView:
        """Propose tests of your own, as a token with the `builder` role may."""
        return self._post("agents", agent, "proposals", body={"tests": tests})

    def get(self, agent: str, proposal: int, wait: float = 0) -> schemas.ProposalView:
        return self._get("agents", agent, "proposals", proposal, wait=wait)

    def accept(
        self, agent: str, proposal: int, only: Sequence[int] | None = None, *, etag: str | None = None
    ) -> schemas.Accepted:
        return self._post("agents", agent, "proposals", proposal, "accept", body=given(only=only), etag=etag)

    def dismiss(self, agent: str, proposal: int) -> schemas.ProposalView:
        return self._post("agents", agent, "proposals", proposal, "dismiss")

    def list(self, agent: str) -> Iterator[schemas.ProposalView]:
        return self._list("agents", agent, "proposals")
