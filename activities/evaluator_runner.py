"""Runs evaluators on runs, an experiment's or production's, and makes the calls that they ask for."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from activities.contracts import run_id
from activities.model_spans import SpanRecorder
from activities.retry import Pause, RetryPolicy
from activities.setup import Setup
from activities.targets.http import HttpCode
from activities.targets.replies import NOT_FINITE, read_reply
from activities.targets.streams import Received
from models import jsontext
from models.tables.agents import Model
from scoring.errors import CallFailed
from scoring.evaluators import from_pinned
from scoring.evaluators.base import Evaluator, Message, ModelReply, PinnedEvaluator, Rule, UserCode, scores_of
from scoring.redaction import Redactor
from scoring.scores import Case, OwnMetric, Score
from scoring.traces.spans import Span
from services.agents import endpoints, versions
from services.agents.endpoints import Address
from services.core.database import Session
from services.core.secrets import redactor, without_secrets
from services.experiments.cases import case_of
from services.experiments.own_metrics import MOST_BYTES
from services.experiments.run_store import Answered, VerdictRow, verdict_row
from services.runs.answers import Answer, Usage
from services.runs.scores import ByEvaluator
from services.runs.traces import TraceKey, encoded

if TYPE_CHECKING:
    from activities.llm import ModelClient

REFUSED = {
    "temperature": " (The judge model refuses temperature 0, so it was called without it.)",
    "response_format": " (The judge model refuses a response format, so it was asked in words.)",
}
log = logging.getLogger(__name__)
FindAddresses = Callable[[Session, UserCode], Awaitable[list[Address]]]


class Scored(Protocol):
    """A run while it is being scored. Both are by evaluator."""

    scores: ByEvaluator
    judge_spans: dict[str, list[Span]]


class _CodeClient(HttpCode):
    """Calls a user's evaluator the way an agent is called."""

    noun = "evaluator"

    def __init__(self, find: FindAddresses, code: UserCode, pause: Pause) -> None:
        super().__init__(code.timeout, RetryPolicy(code.patience, pause, f"evaluator {code.evaluator}", None))
        self._find_addresses, self._code = find, code

    @property
    def secrets(self) -> list[str]:
        return [value for address in self._addresses for value in address.headers.values()]

    async def _find(self, db: Session) -> list[Address]:
        return await self._find_addresses(db, self._code)

    def _read(self, reply: Received) -> Answer:
        return read_reply(reply.body, None, [])


class Clients:
    """One for each model and each user's function, so that all runs wait out an outage together."""

    def __init__(
        self, models: Mapping[str, Model], find: FindAddresses, pause: Pause, drifted: Collection[str] = ()
    ) -> None:
        self._registered, self._find, self._pause, self._drifted = models, find, pause, drifted
        self._models: dict[str, ModelClient] = {}
        self._code: dict[UserCode, _CodeClient] = {}

    def of_model(self, name: str) -> "ModelClient":
        from activities.llm import ModelClient

        if name not in self._registered:
            raise CallFailed(f"There is no registered model {name!r}.")
        if name in self._drifted:
            raise CallFailed(f"The model {name} was pointed elsewhere after the experiment began.")
        if name not in self._models:
            self._models[name] = ModelClient(self._registered[name], self._pause)
        return self._models[name]

    def of_code(self, code: UserCode) -> _CodeClient:
        if code not in self._code:
            self._code[code] = _CodeClient(self._find, code, self._pause)
        return self._code[code]


class RunCalls:
    """The `Calls` of one evaluator or simulated user on one run, with what they used and the secrets that they sent."""

    def __init__(self, clients: Clients, recorder: SpanRecorder | None = None) -> None:
        self._clients, self._recorder = clients, recorder
        self.spans = recorder.spans if recorder else []
        self.usage: Usage = []
        self.secrets: list[str] = []

    async def ask_model(self, model: str, messages: list[Message], **options: Any) -> ModelReply:
        from activities.llm import ModelFailure

        client = self._clients.of_model(model)
        complete = partial(self._recorder.complete, client, model) if self._recorder else client.complete
        try:
            reply = await complete(messages, **options)
        except ModelFailure as failure:
            if failure.spent:
                self.usage.append(failure.spent.usage)
            raise CallFailed(str(failure)) from None
        self.usage.append(reply.usage)
        return ModelReply(reply.text, "".join(REFUSED[option] for option in sorted(reply.dropped)))

    async def embed(self, model: str, texts: list[str]) -> list[list[float]]:
        from activities.llm import ModelFailure

        try:
            vectors, usage = await self._clients.of_model(model).embed(texts)
        except ModelFailure as failure:
            raise CallFailed(str(failure)) from None
        self.usage.append(usage)
        return vectors

    async def call_code(self, code: UserCode, request: dict[str, Any]) -> Any:
        client = self._clients.of_code(code)
        answer = await client.send(jsontext.dumps(request).encode())
        self.secrets += client.secrets
        if answer.failure:
            raise CallFailed(answer.failure.message)
        if NOT_FINITE in answer.notes:
            # NaN was read as null, which would pass for "does not apply".
            raise CallFailed("The evaluator's reply holds NaN or Infinity.")
        return answer.output


class EvaluatorRunner:
    """An evaluator whose scores a run has brought along does not run again."""

    def __init__(self, pinned: Sequence[PinnedEvaluator], clients: Clients, redact: Redactor) -> None:
        self._clients, self._redactor = clients, redact
        self._evaluators = {each["name"]: from_pinned(each) for each in pinned}
        self.read_trace = any(each.reads_trace for each in self._evaluators.values())
        self.makes_calls = any(each.makes_calls for each in self._evaluators.values())
        self.calls_models = any(each.models() for each in self._evaluators.values())

    def lack_trace(self, case: Case) -> bool:
        return any(each.lacks_trace(case) for each in self._evaluators.values())

    def _due(self, run: Scored) -> dict[str, Evaluator[Any]]:
        return {name: each for name, each in self._evaluators.items() if name not in run.scores}

    def apply_rules(self, run: Scored, case: Case) -> None:
        """Add the scores that need no call. A user's pattern can take a while, so keep this off the event loop."""
        for name, evaluator in self._due(run).items():
            if isinstance(evaluator, Rule):
                try:
                    run.scores[name] = evaluator.apply(case)
                except Exception as problem:
                    run.scores[name] = _crashed(evaluator, case, problem)

    def needs_calls(self, run: Scored) -> bool:
        return bool(self._due(run))

    def skip_calls(self, run: Scored, case: Case, cause: str) -> None:
        run.scores |= {name: evaluator.broken(cause, case) for name, evaluator in self._due(run).items()}

    def skip_model_calls(self, run: Scored, case: Case, cause: str) -> None:
        """Other evaluators add nothing to the cost, so they still score the answers that were paid for."""
        run.scores |= {name: each.broken(cause, case) for name, each in self._due(run).items() if each.models()}

    async def make_calls(self, run: Scored, case: Case) -> Usage:
        due = self._due(run)
        calls = [self._calls_of(name) for name in due]
        graded = await asyncio.gather(*map(_grade, due.values(), [case] * len(due), calls))
        run.scores.update(zip(due, graded, strict=True))
        run.judge_spans = {name: own.spans for name, own in zip(due, calls, strict=True)}
        return [entry for own in calls for entry in own.usage]

    def _calls_of(self, evaluator: str) -> RunCalls:
        return RunCalls(self._clients, SpanRecorder(self._redactor, evaluator=evaluator))


def clients_of(setup: Setup, pause: Pause) -> Clients:
    experiment = setup.experiment
    find = partial(endpoints.evaluator_addresses, environment_id=experiment.environment_id, experiment=experiment)
    return Clients(setup.models, find, pause, setup.drifted_models)


class ExperimentEvaluators(EvaluatorRunner):
    """With what only an experiment has: items, figures of all its runs, and result codes."""

    def __init__(self, setup: Setup, clients: Clients) -> None:
        self._setup, experiment = setup, setup.experiment
        super().__init__(experiment.evaluators, clients, redactor(experiment.environment_id))
        capability = versions.capability_of(setup.version, experiment.capability)
        self._output_schema = versions.compiled(capability["output_schema"])
        self._declared_tools = {tool["name"] for tool in setup.version.tools}

    def case(self, run: Answered, tool_calls: Sequence[dict[str, Any]]) -> Case:
        case = case_of(self._setup.mapping, run.item, run.output, run.details)
        case.run_id, case.tool_calls = run_id(self._setup.experiment.id, run.seq), tool_calls
        case.output_schema, case.declared_tools = self._output_schema, self._declared_tools
        case.redactor, case.opponent, case.trace = self._redactor, run.opponent, run.trace
        return case

    def need_trace(self, run: Answered, tool_calls: Sequence[dict[str, Any]]) -> bool:
        case = self.case(run, tool_calls)
        return any(each.lacks_trace(case) for each in self._due(run).values())

    async def measure(self, runs: list[dict[str, Any]] | None) -> dict[str, OwnMetric]:
        """The figures of the evaluators that read all runs. `runs` is None if they are too large to send."""
        found: dict[str, OwnMetric] = {}
        for evaluator in (each for each in self._evaluators.values() if each.reads_all_runs):
            calls = self._calls_of(evaluator.name)
            try:
                if runs is None:
                    raise CallFailed(f"The runs come to more than {MOST_BYTES // 2**20} MB, which is too much to send.")
                given = await evaluator.measure(runs, calls)
            except CallFailed as failure:
                given = {evaluator.own_name: OwnMetric(problem=without_secrets(str(failure), calls.secrets))}
            found |= {f"{evaluator.name}.{name}" if name in found else name: each for name, each in given.items()}
        return found

    def verdict(self, run: Answered, usage: Usage | None = None) -> VerdictRow:
        scores = {name: run.scores[name] for name in self._evaluators}
        cost = self._setup.prices.cost(usage) if usage else 0
        row = verdict_row(run.seq, scores, self._setup.experiment.clashes, usage, cost)
        if run.judge_spans:
            own = partial(TraceKey, run_id(self._setup.experiment.id, run.seq), run.attempt)
            row["traces"] = {own(name): encoded(spans) for name, spans in run.judge_spans.items()}
        return row


async def _grade(evaluator: Evaluator[Any], case: Case, calls: RunCalls) -> list[Score]:
    try:
        scores = await scores_of(evaluator, case, calls)
    except Exception as problem:
        return _crashed(evaluator, case, problem)
    return [replace(score, reason=without_secrets(score.reason, calls.secrets)) for score in scores]


def _crashed(evaluator: Evaluator[Any], case: Case, problem: Exception) -> list[Score]:
    """A fault in one evaluator costs its own scores, and not the run's others."""
    log.error("The evaluator %s failed on %s", evaluator.name, case.run_id, exc_info=problem)
    return evaluator.broken(f"The evaluator failed ({type(problem).__name__}); the worker's log says why.", case)
