"""An experiment's evaluators, ready to score its runs."""

import asyncio
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from activities.code_evaluators import CodeEvaluator
from activities.contracts import run_id
from activities.patience import Pause
from activities.setup import Setup
from scoring import checks
from scoring.evaluators import Assertion, Code, Judge, Reference, build_evaluator
from scoring.scores import Case, Score
from services import versions
from services.agent_tests.scenario import CRITERIA, KIND, RULES, Scenario, judged_case
from services.experiments.cases import case_of
from services.experiments.results import Usage, verdict_row
from services.experiments.work import Answered
from services.secrets import hider

if TYPE_CHECKING:
    from activities.llm import ModelClient

REFUSED = {
    "temperature": " (The judge model refuses temperature 0, so it was called without it.)",
    "response_format": " (The judge model refuses a response format, so it was asked in words.)",
}
Called = Judge | CodeEvaluator


class Panel(ABC):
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


class _Evaluators(Panel):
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


class _Checks(Panel):
    """A test run's: each test brings its own, and they read its transcript."""

    def apply_rules(self, run: Answered) -> None:
        details = run.details
        evidence = checks.Evidence(
            details.get("transcript", []),
            details.get("rounds", 0),
            details.get("usage", []),
            {tool["name"] for tool in self._setup.version.tools},
            hider(self._setup.experiment.environment_id),
        )
        run.scores[RULES] = checks.apply_checks(Scenario.of(run.item).checks, evidence)

    def _due(self, run: Answered) -> list[tuple[str, Called]]:
        judges = [] if CRITERIA in run.scores else checks.judges_for(Scenario.of(run.item).checks)
        return [(CRITERIA, judge) for judge in judges]

    def _case(self, run: Answered) -> Case:
        return judged_case(run.item, run.details)


def panel_for(setup: Setup, pause: Pause) -> Panel:
    return (_Checks if setup.experiment.kind == KIND else _Evaluators)(setup, pause)
