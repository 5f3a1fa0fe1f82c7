"""The user's side of a conversation: a script of messages, or a model that plays a part."""

from collections.abc import Sequence
from typing import Any, Protocol

from activities.evaluator_runner import Clients, RunCalls
from scoring import simulated_user
from scoring.errors import CallFailed
from scoring.simulated_user import Exchange, Turn, UserSettings, exchanges_in
from services.runs.answers import OUT_OF_TURNS, Answer, Failure


class User(Protocol):
    async def next_message(self, so_far: Sequence[Exchange]) -> str | None:
        """None ends the conversation."""

    async def conclude(self, answer: Answer) -> None:
        """Add to the run's answer what there is to say of this side."""


class ScriptedUser:
    def __init__(self, says: Sequence[str]) -> None:
        self._says = says

    async def next_message(self, so_far: Sequence[Exchange]) -> str | None:
        return self._says[len(so_far)] if len(so_far) < len(self._says) else None

    async def conclude(self, answer: Answer) -> None:
        pass


class ModelUser:
    """A user that breaks or cheats is our fault, so its run is missing evidence."""

    def __init__(self, clients: Clients, settings: UserSettings, brief: dict[str, Any]) -> None:
        self._calls, self._settings, self._brief = RunCalls(clients), settings, brief
        # The turn that ended the conversation, or why there was none.
        self._last: Turn | Failure | None = None

    async def next_message(self, so_far: Sequence[Exchange]) -> str | None:
        try:
            # It is asked after the last turn too, since only it can say whether that reply was enough.
            turn = await simulated_user.next_turn(self._calls, self._settings.model, self._brief, so_far)
        except CallFailed as problem:
            self._last = Failure("user_broke", "platform", f"The simulated user broke. {problem}")
            return None
        if turn.done or len(so_far) == self._settings.max_turns:
            self._last = turn
            return None
        return turn.message

    async def conclude(self, answer: Answer) -> None:
        so_far = exchanges_in(answer.transcript)
        answer.simulation = {"turns": len(so_far)}
        if isinstance(last := self._last, Turn):
            audit = await self._audit(so_far, last)
            answer.simulation |= {
                "ended": "done" if last.done else OUT_OF_TURNS,
                "unsent": last.message,
                "audit": audit,
            }
            answer.failure = _rejection(audit) or self._unfinished(last)
        elif last:
            answer.failure = last
        answer.user_usage = self._calls.usage

    async def _audit(self, so_far: Sequence[Exchange], last: Turn) -> dict[str, dict[str, Any]]:
        model = self._settings.auditor
        return await simulated_user.audit(self._calls, model, self._brief, so_far, last) if model else {}

    def _unfinished(self, last: Turn) -> Failure | None:
        if last.done or not self._settings.must_finish:
            return None
        return Failure(OUT_OF_TURNS, "agent", f"The user was not done after turn {self._settings.max_turns}, its last.")


def _rejection(audit: dict[str, dict[str, Any]]) -> Failure | None:
    if faults := [f"{name}: {each['reason']}" for name, each in audit.items() if each["passed"] is False]:
        return Failure("user_rejected", "platform", f"The audit rejected the simulated user. {' '.join(faults)}")
    if unread := next((each["reason"] for each in audit.values() if each["passed"] is None), None):
        return Failure("user_broke", "platform", f"The audit of the simulated user broke. {unread}")
    return None
