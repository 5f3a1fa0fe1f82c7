"""How much work one validation may do."""

import json
import sys
import time
from contextvars import ContextVar
from typing import Any

from scoring.errors import Undecidable

BASE_SECONDS = 1.0
SECONDS_PER_CHARACTER = 20e-6
MAX_SECONDS = 30.0
STEPS_BETWEEN_LOOKS = 8


class Budget:
    """Counts this thread's processor time, so a busy machine does not change a result."""

    def __init__(self, value: Any) -> None:
        self._value = value
        self._steps = 0
        self._started: float | None = None
        self._seconds: float | None = None

    def spend(self) -> None:
        self._steps += 1
        if self._steps % STEPS_BETWEEN_LOOKS == 0:
            self.look()

    def look(self) -> None:
        _refuse_deep_stack()
        now = time.thread_time()
        if self._started is None:
            self._started = now
        if now - self._started > BASE_SECONDS and now - self._started > self._allowed_seconds():
            raise Undecidable("The schema took too long on this value; simplify it.")

    def _allowed_seconds(self) -> float:
        """A large value earns more time. Few checks get this far, so few pay for measuring it."""
        if self._seconds is None:
            self._seconds = min(BASE_SECONDS + SECONDS_PER_CHARACTER * len(json.dumps(self._value)), MAX_SECONDS)
        return self._seconds


current_budget: ContextVar[Budget] = ContextVar("current_budget")


def _refuse_deep_stack() -> None:
    # Stop well before Python does: a RecursionError inside the reference resolver's Rust code becomes a panic.
    try:
        sys._getframe(sys.getrecursionlimit() * 2 // 3)
    except ValueError:
        return
    raise Undecidable("The schema refers to itself without end, or the value is nested too deeply.")
