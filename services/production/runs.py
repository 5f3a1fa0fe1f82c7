"""Production runs: their ids, how they are stored with their secret fields redacted, and how they are shown."""

import hashlib
import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from sqlmodel import col, select
from sqlmodel.sql.expression import SelectOfScalar

from models import jsontext
from models.schemas.base import name_from
from models.schemas.production import ProductionRunView, RunError
from models.tables.agents import Agent
from models.tables.base import now
from models.tables.production import ProductionRun
from scoring.transcripts import headline
from services.agents import registry
from services.agents.prices import Prices
from services.core import held_out
from services.core.caller import Caller
from services.core.database import Session, copy_rows, int_array, lock, sql
from services.core.errors import Invalid, NotFound
from services.core.secrets import decrypt, encrypt, redactor
from services.runs import scores, tool_calls
from services.runs.answers import Usage, tokens
from services.runs.erasure import erase_records

PREFIX = "run_"
ID_LENGTH = len(PREFIX) + 32
UNNAMED_MODEL = "unknown"
_JSON = ("usage", "input", "output", "error", "traceback", "meta", "holds")
_PLAIN = tuple(name for name in ProductionRun.model_fields if name not in (*_JSON, "number"))
_SHOWN_AS_STORED = ProductionRun.model_fields.keys() - {"error", "traceback", "input", "output"}


def new_run_id(stem: str = PREFIX) -> str:
    """An id for an invoked run. It ends at random, since it proves that a call was ours and must not be guessed."""
    return (stem + secrets.token_hex(16))[:ID_LENGTH]


def id_stem(environment_id: int, agent: str, idempotency_key: str) -> str:
    """How the id of the run that was invoked with this key begins, so that the primary key finds it again."""
    return run_id_for(environment_id, "invoked", agent, idempotency_key)[: len(PREFIX) + 16]


def run_id_for(environment_id: int, source: str, *key: str) -> str:
    """An id that is the same for every resend of one run, so the primary key stores it once."""
    return PREFIX + hashlib.sha256(jsontext.dumps([environment_id, source, *key]).encode()).hexdigest()[:32]


def as_label(value: Any) -> str | None:
    """For a name that we cannot refuse: one short line that Postgres can hold."""
    return None if value is None else re.sub(r"[\x00-\x1f\x7f\ud800-\udfff]", "?", str(value))[:200] or None


def as_name(value: Any) -> str | None:
    """For an agent's or a capability's name that we cannot refuse."""
    return name_from(str(value or "")) or None


async def agent_ids(db: Session, environment_id: int, names: Iterable[str]) -> dict[str, int]:
    """Unknown agents are created: traffic that is sent in the background has nobody to hear a refusal."""
    caller, ids = Caller(db, environment_id, "member", "production"), {}
    for name in sorted(set(names)):
        if (agent := await caller.lookup(Agent, name)) is None:
            await lock(db, f"new agents {environment_id}")
            agent = await caller.lookup(Agent, name) or await caller.create(Agent, name)
        ids[name] = agent.id
    return ids


async def agent_names(db: Session, ids: Iterable[int]) -> dict[int, str]:
    return dict((await db.exec(select(Agent.id, Agent.name).where(col(Agent.id).in_(set(ids))))).all())


async def prices_of(db: Session, environment_id: int) -> Prices:
    return Prices((await registry.models_of(db, environment_id)).values())


def by_model(usage: Usage, prices: Prices) -> Usage:
    """One entry for each model, with its cost if that is known, and `failed_calls` if a trace shows any."""
    grouped: dict[str, Usage] = {}
    for entry in usage:
        grouped.setdefault(as_label(entry.get("model")) or UNNAMED_MODEL, []).append(entry)
    return [
        {
            "model": model,
            "input_tokens": tokens(entries, "input_tokens"),
            "output_tokens": tokens(entries, "output_tokens"),
            "cost": prices.cost(entries),
            **({"failed_calls": failed} if (failed := tokens(entries, "failed_calls")) else {}),
        }
        for model, entries in grouped.items()
    ]


def cost_of(usage: Usage) -> float | None:
    costs = [entry["cost"] for entry in usage]
    return sum(costs) if costs and None not in costs else None


def set_content(run: ProductionRun, side: Literal["input", "output"], value: Any) -> None:
    """For an invoked run, whose agent and caller need the value as it is. All other readers find it redacted."""
    redacted = redactor(run.environment_id)(value)
    setattr(run, side, redacted)
    if redacted != value:
        run.encrypted = encrypt(decrypt(run.encrypted) | {side: value})


def original_content(run: ProductionRun) -> dict[str, Any]:
    """`input` and `output` with their secret fields. Only for the run's agent, and for whoever invoked it."""
    return {"input": run.input, "output": run.output} | decrypt(run.encrypted)


def redacted_content(run: ProductionRun) -> dict[str, Any]:
    """`input` and `output` for anyone else."""
    content = {"input": run.input, "output": run.output}
    # The first release stored an invoked run's as they came, and a migration has no key to redact them with.
    return dict(redactor(run.environment_id)(content)) if run.source == "invoked" else content


_FORGET_USERS = """
    UPDATE monitored_runs done SET "user" = NULL FROM production_runs run JOIN monitors USING (agent_id)
    WHERE run.id = ANY(:ids) AND done.monitor_id = monitors.id AND done.run_id = run.id
        AND done.key = CASE monitors.unit WHEN 'session' THEN run.session ELSE run.id END
"""


async def erase_content(db: Session, run_ids: Sequence[str]) -> None:
    """Erase all that was said and done in these finished runs. What the metrics count stays."""
    query = """
        UPDATE production_runs SET input = NULL, output = NULL, encrypted = NULL, error = NULL, meta = NULL,
            traceback = NULL, "user" = NULL, holds = '[]'
        WHERE id = ANY(:ids)
    """
    await sql(db, query, ids=list(run_ids))
    await sql(db, _FORGET_USERS, ids=list(run_ids))
    await unindex(db, run_ids)
    await erase_records(db, run_ids, "The conversation was deleted.")


_UNINDEX = """
    INSERT INTO unindexed_runs (number, environment_id, started_at)
    SELECT number, environment_id, started_at FROM production_runs WHERE id = ANY(:ids) ORDER BY number
    ON CONFLICT (number) DO UPDATE SET started_at = excluded.started_at RETURNING number
"""


async def unindex(db: Session, run_ids: Sequence[str]) -> None:
    """Drop these new or changed runs' words from the search index. It takes them in again after the commit."""
    if run_ids:
        await db.flush()
        # The first statement waits for whoever is indexing these runs, so the second finds what they wrote.
        numbers = int_array((await sql(db, _UNINDEX, ids=list(run_ids))).scalars())
        await sql(db, "DELETE FROM run_terms WHERE number = ANY(CAST(:numbers AS bigint[]))", numbers=numbers)


async def insert_runs(db: Session, runs: Sequence[ProductionRun]) -> None:
    rows = (
        [*(getattr(run, name) for name in _PLAIN), *(jsontext.to_store(getattr(run, name)) for name in _JSON)]
        for run in runs
    )
    columns = ", ".join(f'"{name}"' for name in _PLAIN + _JSON)
    await copy_rows(db, f"production_runs ({columns})", rows)


async def insert_tool_calls(db: Session, environment_id: int, calls: Mapping[str, Sequence[dict[str, Any]]]) -> None:
    """`calls` is by run id. They join the gateway's record: redacted as that is, and purged with it."""
    moment, redact = now(), redactor(environment_id)
    rows = (
        (run_id, 0, number, moment, jsontext.dumps(redact(call)), True, False)
        for run_id, made in calls.items()
        for number, call in enumerate(made, 1)
    )
    await copy_rows(db, "tool_calls (run_id, attempt, number, created_at, call, lasting, resumable)", rows)


async def calls_of(db: Session, run_ids: Iterable[str]) -> dict[str, list[dict[str, Any]]]:
    """Every call in production is a real one, and counts whichever attempt made it."""
    return await tool_calls.calls_of(db, dict.fromkeys(run_ids, 0))


def own_runs(caller: Caller) -> SelectOfScalar[ProductionRun]:
    query = select(ProductionRun).where(ProductionRun.environment_id == caller.environment_id)
    return query.where(held_out.run_is_open(caller, ProductionRun.id)).execution_options(populate_existing=True)


async def find_run(caller: Caller, run_id: str, *, field: str = "") -> ProductionRun:
    run = (await caller.db.exec(own_runs(caller).where(ProductionRun.id == run_id))).first()
    if run is None:
        message = f"There is no production run with id {run_id!r}."
        raise Invalid(message, field) if field else NotFound(message)
    return run


async def view(db: Session, run: ProductionRun) -> ProductionRunView:
    return (await views(db, [run]))[0]


async def view_for(caller: Caller, run: ProductionRun) -> ProductionRunView:
    """The API's reply about one run. Whoever invoked it gets its input and output as they are, secret fields too."""
    shown = await view(caller.db, run)
    invoker = (run.token_id, run.account_id)
    is_invoker = any(invoker) and invoker == (caller.token_id, caller.account_id)
    return shown.model_copy(update=original_content(run)) if is_invoker else shown


async def views(db: Session, runs: Sequence[ProductionRun]) -> list[ProductionRunView]:
    names = await agent_names(db, (run.agent_id for run in runs))
    calls = await calls_of(db, (run.id for run in runs))
    given = await scores.of_runs(db, (run.id for run in runs))
    return [
        ProductionRunView(
            **{name: getattr(run, name) for name in _SHOWN_AS_STORED},
            **content,
            question=headline(content["input"]),
            agent=names[run.agent_id],
            error=RunError(code=run.error_code, message=run.error or "", traceback=run.traceback)
            if run.error_code
            else None,
            input_tokens=tokens(run.usage, "input_tokens"),
            output_tokens=tokens(run.usage, "output_tokens"),
            cost=cost_of(run.usage),
            tool_calls=calls.get(run.id, []),
            scores=scores.views(given[run.id]),
            metadata=run.meta,
        )
        for run, content in zip(runs, map(redacted_content, runs), strict=True)
    ]
