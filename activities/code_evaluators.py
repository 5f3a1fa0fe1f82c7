"""Calling a `code` evaluator, the way an agent is called."""

from typing import Any

from activities.agents.http import HttpCode
from activities.agents.replies import NOT_FINITE, read_reply
from activities.patience import Patience, Pause
from models import jsontext
from models.tables.experiments import Experiment
from scoring.code import Code
from scoring.scores import Case, Score
from services import endpoints
from services.database import Session
from services.endpoints import Address
from services.experiments.results import Answer
from services.secrets import without_secrets


class CodeEvaluator(HttpCode):
    noun = "evaluator"

    def __init__(self, experiment: Experiment, name: str, code: Code, pause: Pause) -> None:
        super().__init__(code.timeout, Patience(code.patience, pause, f"evaluator {name}", None))
        self._experiment = experiment
        self._name = name
        self._code = code
        # An eval file's evaluator is stored as NAME@... where NAME is taken. Its score keeps the name in the file.
        self._score_name = name.partition("@")[0]

    async def score(self, case: Case, metadata: Any, run_id: str) -> list[Score]:
        request = {"input": case.input, "output": case.output, "expected": case.expected, "metadata": metadata}
        request |= {"params": self._code.params, "run_id": run_id}
        answer = await self.send(jsontext.dumps(request).encode())
        if answer.failure:
            return self.broken(answer.failure.message)
        if NOT_FINITE in answer.notes:
            # NaN was read as null, which would pass for "does not apply".
            return self.broken("The evaluator's reply holds NaN or Infinity.")
        scores = self._code.read(answer.output, self._score_name)
        secrets = [value for address in self._addresses for value in address.headers.values()]
        for score in scores:
            score.reason = without_secrets(score.reason, secrets)
        return scores

    def broken(self, cause: str) -> list[Score]:
        return self._code.broken(cause, self._score_name)

    async def _find(self, db: Session) -> list[Address]:
        return await endpoints.evaluator_addresses(db, self._experiment, self._name, self._code)

    def _read(self, reply: bytes) -> Answer:
        return read_reply(reply, None, [])
