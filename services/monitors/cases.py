"""What a monitor's evaluators are given of a production run, or of a whole session."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import chain
from typing import Any

from sqlalchemy import select
from sqlmodel import col

from models import jsontext
from models.tables.agents import AgentVersion
from models.tables.base import now
from models.tables.monitors import Monitor
from models.tables.production import UNFINISHED
from scoring.json_schema import Schema
from scoring.mapping import item_values
from scoring.scores import Case
from scoring.search import Query
from scoring.traces.spans import Span
from scoring.transcripts import said_by, transcript_of
from services.agents import versions
from services.core.database import Session, sql
from services.core.secrets import redactor
from services.core.sizes import PART_BYTES, bytes_in, first_part
from services.experiments.run_traces import production_traces
from services.production import conversations, runs, sampling
from services.runs import traces
from services.runs.reply_spans import as_evidence

_COLUMNS = """
    id, number, started_at, finished_at, version, capability, source, key, session, "user", status,
    conversation_deleted, input, output, error, meta
"""
_BYTES = bytes_in("input", "output", "error", "meta")
_RUNS = f"""
    SELECT id AS wanted, {_COLUMNS} FROM production_runs
    WHERE id = ANY(ARRAY(SELECT json_array_elements_text(CAST(:keys AS json))))
"""
_SESSIONS = f"""
    SELECT wanted, turn.* FROM json_array_elements_text(CAST(:keys AS json)) wanted, LATERAL (
        SELECT {_COLUMNS} FROM production_runs WHERE session = wanted AND agent_id = :agent AND status <> 'cancelled'
        ORDER BY started_at DESC, number DESC LIMIT {conversations.MOST_TURNS}
    ) turn ORDER BY started_at, number
"""


@dataclass(slots=True)
class Sampled:
    """A run, or a session's runs in order. Each is a row whose JSON is still text."""

    turns: list[Any]
    # By run id.
    tool_calls: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    # As `Case.trace`, if an evaluator reads it.
    trace: list[Span] | None = None

    @property
    def answered(self) -> list[Any]:
        return [turn for turn in self.turns if turn.status == "completed" and not turn.conversation_deleted]

    @property
    def run(self) -> Any:
        """The one that gets the scores: the last that has an answer or, failing that, the last."""
        return self.turns[0] if len(self.turns) == 1 else (self.answered or self.turns)[-1]

    @property
    def goes_on(self) -> bool:
        return any(turn.status in UNFINISHED for turn in self.turns)


class CaseReader:
    """Reads the runs of one monitor."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor, self._redactor = monitor, redactor(monitor.environment_id)
        self._runs = _SESSIONS if monitor.unit == "session" else _RUNS
        self._query = Query(monitor.filter.get("q"), monitor.filter.get("metadata", ()))
        self._schemas: dict[tuple[int, str], Schema | None] = {}
        self._tools: dict[int, set[str]] = {}

    async def first_keys(self, db: Session, keys: Sequence[str]) -> list[str]:
        """As many of the keys as can be loaded together, however large their runs are."""
        query = f"SELECT wanted, sum({_BYTES}) FROM ({self._runs}) run GROUP BY wanted"
        sizes: dict[str, int] = dict((await sql(db, query, **self._of(keys))).tuples().all())
        return first_part(((key, sizes.get(key, 0)) for key in keys), PART_BYTES)

    def _of(self, keys: Sequence[str]) -> dict[str, Any]:
        return {"keys": jsontext.dumps(keys), "agent": self._monitor.agent_id}

    async def load(self, db: Session, keys: Sequence[str], *, with_traces: bool = False) -> dict[str, Sampled]:
        """By key. One whose runs are gone is left out."""
        rows, turns = (await sql(db, self._runs, **self._of(keys))).all(), defaultdict(list)
        # An evaluator that reads tool calls reads the trace too, since they may be in either.
        has_steps = with_traces or self._monitor.unit == "session"
        calls = await runs.calls_of(db, [row.id for row in rows]) if has_steps else {}
        for row in rows:
            turns[row[0]].append(row)
        await self._load_versions(db, {row.version for row in rows} - {None} - self._tools.keys())
        found = {key: Sampled(own, calls) for key, own in turns.items()}
        if with_traces:
            await self._load_traces(db, found.values())
        return found

    async def _load_versions(self, db: Session, numbers: Collection[int]) -> None:
        query = select(AgentVersion).filter_by(agent_id=self._monitor.agent_id)
        for version in await db.scalars(query.where(col(AgentVersion.number).in_(numbers))) if numbers else ():
            self._tools[version.number] = {tool["name"] for tool in version.tools}
            for capability in version.capabilities:
                self._schemas[version.number, capability["name"]] = versions.compiled(capability["output_schema"])

    async def _load_traces(self, db: Session, sampled: Collection[Sampled]) -> None:
        ids = [turn.id for each in sampled for turn in each.answered if turn.source != "reported"]
        spans = await production_traces(db, self._monitor.environment_id, ids) if ids else {}
        for each in sampled:
            parts = [(turn, spans.get(turn.id, [])) for turn in each.answered]
            if any(traces.has_agents_spans(part) for _, part in parts):
                is_whole = all(_is_whole(turn, part) for turn, part in parts)
                each.trace = list(chain.from_iterable(part for _, part in parts)) if is_whole else []

    def matches(self, sampled: Sampled) -> bool:
        """Whether the monitor's filter lets it through."""
        return not self._monitor.filter or any(map(self._matches, sampled.turns))

    def _matches(self, turn: Any) -> bool:
        if not sampling.has_columns(turn, self._monitor.filter):
            return False
        content = [*self._content(turn).values(), jsontext.stored(turn.error), turn.key] if self._query.words else []
        return self._query.matches(content, jsontext.stored(turn.meta))

    def _content(self, turn: Any) -> dict[str, Any]:
        content = {"input": jsontext.stored(turn.input), "output": jsontext.stored(turn.output)}
        # See `runs.redacted_content`.
        return dict(self._redactor(content)) if turn.source == "invoked" else content

    def case(self, sampled: Sampled) -> Case:
        """Of one that has an answer."""
        run = sampled.run
        case = self._of_session(sampled) if self._monitor.unit == "session" else self._of_run(run)
        case.run_id, case.metadata, case.redactor = run.id, jsontext.stored(run.meta), self._redactor
        case.values = item_values(case.input, None, case.metadata) | {"input": case.input}
        case.tool_calls = [call for turn in sampled.turns for call in sampled.tool_calls.get(turn.id, ())]
        case.trace = sampled.trace
        # Only an invoked run's tools must have gone through the gateway.
        case.declared_tools = self._tools.get(run.version) if run.source == "invoked" else None
        return case

    def _of_run(self, run: Any) -> Case:
        given, output = self._content(run).values()
        return Case(given, None, output, output, self._schemas.get((run.version, run.capability)))

    def _of_session(self, sampled: Sampled) -> Case:
        """The input is the whole conversation, and the output all that the agent said in it."""
        exchanges: Iterable[list[conversations.Message]] = (
            conversations.exchange(self._content(turn), sampled.tool_calls.get(turn.id, ()))
            for turn in sampled.answered
        )
        steps = transcript_of(list(chain.from_iterable(exchanges)))
        said = "\n\n".join(said_by("assistant", steps))
        return Case({"conversation": steps}, None, said, said, transcript=steps, rounds=len(sampled.answered))


def may_get_spans(run: Any) -> bool:
    """Whether its agent may still be exporting the spans of our call."""
    return bool(run.source == "invoked" and now() - run.finished_at < timedelta(seconds=traces.WAIT_SECONDS))


def _is_whole(run: Any, spans: list[Span]) -> bool:
    """A trace that became a run had gone quiet by then."""
    has_come = run.source == "trace" or traces.is_whole(spans, at_last=not may_get_spans(run))
    return has_come and bool(as_evidence(spans))
