"""An experiment's evaluators, ready to score its runs, with the calls that they make."""

import asyncio
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from activities.contracts import run_id
from activities.retry import Pause, RetryPolicy
from activities.setup import Setup
from activities.targets.http import HttpCode
from activities.targets.replies import NOT_FINITE, read_reply
from models import jsontext
from models.tables.experiments import Experiment
from scoring import checks
from scoring.evaluators import Assertion, Code, Judge, Reference, build_evaluator
from scoring.scores import Case, Score
from services.agents import endpoints, versions
from services.agents.endpoints import Address
from services.core.database import Session
from services.core.secrets import redactor, without_secrets
from services.experiments.cases import CRITERIA, KIND, RULES, Scenario, case_of, judged_case
from services.experiments.run_store import Answered, verdict_row
from services.runs.answers import Answer, Usage

if TYPE_CHECKING:
    from activities.llm import ModelClient
REFUSED = {
    "temperature": " (The judge model refuses temperature 0, so it was called without it.)",
    "response_format": " (The judge model refuses a response format, so it was asked in words.)",
}


class CodeEvaluator(HttpCode):
    noun = "evaluator"

    def __init__(self, experiment: Experiment, name: str, code: Code, pause: Pause) -> None:
        super().__init__(code.timeout, RetryPolicy(code.patience, pause, f"evaluator {name}", None))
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


Called = Judge | CodeEvaluator


class EvaluatorRunner(ABC):
    def __init__(self, setup: Setup, pause: Pause) -> None:
        self._setup = setup
        self._pause = pause
        self._order = [each["name"] for each in setup.experiment.evaluators]
        self._clients: dict[str, ModelClient] = {}

    @abstractmethod
    def apply_rules(self, run: Answered) -> None:
        """Add the scores that need no call. A user's pattern can take a while, so keep this off the event loop."""

    @abstractmethod
    def _due(self, run: Answered) -> list[tuple[str, Called]]:
        """The calls that the run still needs, each with the evaluator that its scores belong to."""

    @abstractmethod
    def _case(self, run: Answered) -> Case: ...

    def needs_calls(self, run: Answered) -> bool:
        return bool(self._due(run))

    def skip_calls(self, run: Answered, cause: str) -> None:
        for name, judge in self._due(run):
            run.scores.setdefault(name, []).extend(judge.broken(cause))

    async def make_calls(self, run: Answered) -> Usage:
        usage: Usage = []
        case, due = self._case(run), self._due(run)
        graded = await asyncio.gather(*(self._call(each, run, case, usage) for _, each in due))
        for (name, _), scores in zip(due, graded, strict=True):
            run.scores.setdefault(name, []).extend(scores)
        return usage

    def verdict(self, run: Answered, usage: Usage | None = None) -> dict[str, Any]:
        scores = {name: run.scores.get(name, []) for name in self._order}
        cost = self._setup.prices.cost(usage) if usage else 0
        return verdict_row(run.seq, scores, self._setup.experiment.clashes, usage, cost)

    async def _call(self, evaluator: Called, run: Answered, case: Case, usage: Usage) -> list[Score]:
        if isinstance(evaluator, Judge):
            return await self._grade(evaluator.for_case(case), case, usage)
        return await evaluator.score(case, run.item.metadata, run_id(self._setup.experiment.id, run.seq))

    async def _grade(self, judge: Judge, case: Case, usage: Usage) -> list[Score]:
        from activities.llm import ModelClient, ModelFailure

        if not judge.rubrics:
            return judge.broken("No rubric can be filled in for this item.")
        if judge.model not in self._setup.models:
            return judge.broken(f"There is no registered model {judge.model!r}.")
        if judge.model in self._setup.drifted_judges:
            return judge.broken(f"The model {judge.model} was pointed elsewhere after the experiment began.")
        if judge.model not in self._clients:
            self._clients[judge.model] = ModelClient(self._setup.models[judge.model], self._pause)
        try:
            reply = await self._clients[judge.model].complete(
                judge.messages(case), temperature=0, response_format=judge.response_format, max_tokens=judge.max_tokens
            )
        except ModelFailure as failure:
            if failure.spent:
                usage.append(failure.spent.usage)
            return judge.broken(str(failure))
        usage.append(reply.usage)
        scores = judge.read(reply.text, case)
        for score in scores:
            score.reason += "".join(REFUSED[option] for option in sorted(reply.dropped))
        return scores


class _Evaluators(EvaluatorRunner):
    """An eval's: the same for every item."""

    def __init__(self, setup: Setup, pause: Pause) -> None:
        super().__init__(setup, pause)
        experiment = setup.experiment
        evaluators = {each["name"]: build_evaluator(each["kind"], each["config"]) for each in experiment.evaluators}
        self._rules = {name: each for name, each in evaluators.items() if isinstance(each, Assertion | Reference)}
        self._called: dict[str, Called] = {
            name: CodeEvaluator(experiment, name, each, pause) if isinstance(each, Code) else each
            for name, each in evaluators.items()
            if isinstance(each, Judge | Code)
        }
        capability = versions.capability_of(setup.version, experiment.capability)
        self._output_schema = versions.compiled(capability["output_schema"])

    def apply_rules(self, run: Answered) -> None:
        case = self._case(run)
        for name, rule in self._rules.items():
            if name not in run.scores:
                run.scores[name] = rule.score(case)

    def _due(self, run: Answered) -> list[tuple[str, Called]]:
        return [(name, each) for name, each in self._called.items() if name not in run.scores]

    def _case(self, run: Answered) -> Case:
        case = case_of(self._setup.mapping, run.item, run.output)
        case.output_schema = self._output_schema
        return case


class _Checks(EvaluatorRunner):
    """A test run's: each test brings its own, and they read its transcript."""

    def apply_rules(self, run: Answered) -> None:
        details = run.details
        evidence = checks.Evidence(
            details.get("transcript", []),
            details.get("rounds", 0),
            details.get("usage", []),
            {tool["name"] for tool in self._setup.version.tools},
            redactor(self._setup.experiment.environment_id),
        )
        run.scores[RULES] = checks.apply_checks(Scenario.of(run.item).checks, evidence)

    def _due(self, run: Answered) -> list[tuple[str, Called]]:
        judges = [] if CRITERIA in run.scores else checks.judges_for(Scenario.of(run.item).checks)
        return [(CRITERIA, judge) for judge in judges]

    def _case(self, run: Answered) -> Case:
        return judged_case(run.item, run.details)


def runner_for(setup: Setup, pause: Pause) -> EvaluatorRunner:
    return (_Checks if setup.experiment.kind == KIND else _Evaluators)(setup, pause)
