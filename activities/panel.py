"""An experiment's evaluators, ready to score its runs."""

import asyncio
from typing import TYPE_CHECKING, Any

from activities.patience import Pause
from activities.setup import Setup
from scoring.evaluators import build_evaluator
from scoring.judge import Judge
from scoring.scores import Case, Score
from services import versions
from services.experiments.results import Usage, verdict_row
from services.experiments.work import Answered

if TYPE_CHECKING:
    from activities.llm import ModelClient

NO_TEMPERATURE = " (The judge model refuses temperature 0, so it was called without it.)"


class Panel:
    def __init__(self, setup: Setup, pause: Pause) -> None:
        experiment = setup.experiment
        evaluators = {each["name"]: build_evaluator(each["kind"], each["config"]) for each in experiment.evaluators}
        self._setup = setup
        self._pause = pause
        self._order = list(evaluators)
        self._rules = {name: each for name, each in evaluators.items() if not isinstance(each, Judge)}
        self._judges = {name: each for name, each in evaluators.items() if isinstance(each, Judge)}
        self._clients: dict[str, ModelClient] = {}
        capability = versions.capability_of(setup.version, experiment.capability)
        self._output_schema = versions.compiled(capability["output_schema"])

    def apply_rules(self, run: Answered) -> None:
        """Add the scores that need no call. A user's pattern can take a while, so keep this off the event loop."""
        case = self._case(run)
        for name, rule in self._rules.items():
            if name not in run.scores:
                run.scores[name] = rule.score(case)

    def needs_calls(self, run: Answered) -> bool:
        return any(name not in run.scores for name in self._judges)

    def skip_calls(self, run: Answered, cause: str) -> None:
        for name, judge in self._judges.items():
            run.scores.setdefault(name, judge.broken(cause))

    async def make_calls(self, run: Answered) -> Usage:
        usage: Usage = []
        case, due = self._case(run), [name for name in self._judges if name not in run.scores]
        graded = await asyncio.gather(*(self._grade(self._judges[name], case, usage) for name in due))
        run.scores.update(zip(due, graded, strict=True))
        return usage

    def verdict(self, run: Answered, usage: Usage | None = None) -> dict[str, Any]:
        scores = {name: run.scores[name] for name in self._order}
        cost = self._setup.prices.cost(usage) if usage else 0
        return verdict_row(run.seq, scores, self._setup.experiment.clashes, usage, cost)

    def _case(self, run: Answered) -> Case:
        item, mapping = run.item, self._setup.mapping
        sent = mapping.input_for(item.input, item.expected, item.metadata)
        return Case(sent, item.expected, run.output, mapping.compared(run.output), self._output_schema)

    async def _grade(self, judge: Judge, case: Case, usage: Usage) -> list[Score]:
        from activities.llm import ModelClient, ModelFailure

        if judge.model not in self._clients:
            self._clients[judge.model] = ModelClient(self._setup.models[judge.model], self._pause)
        try:
            reply = await self._clients[judge.model].complete(
                judge.messages(case), temperature=0, response_format=judge.response_format, max_tokens=judge.max_tokens
            )
        except ModelFailure as failure:
            return judge.broken(str(failure))
        usage.append(reply.usage)
        scores = judge.read(reply.text, case)
        if "temperature" in reply.dropped:
            for score in scores:
                score.reason += NO_TEMPERATURE
        return scores
