"""One attempt of one run: the gateway token that names it, and the checkpoints that outlast it.

A token is signed rather than stored, and works for as long as its attempt is the current one.
"""

import hmac
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from models import jsontext
from models.agent_contract import AgentConfig, Context, EvalContext, Gateway
from models.tables.runs import Checkpoint
from runtime.settings import settings
from services.core.database import Session, sql
from services.core.errors import Conflict, Unauthenticated
from services.core.secrets import decrypt, encrypt, keyed_hash
from services.runs.ids import in_experiment

PATH = "/api/v1/gateway"


def _signed(claim: str) -> str:
    return f"{claim}.{keyed_hash('gateway', claim)}"


def context_of(
    run_id: str, attempt: int, config: AgentConfig, of_eval: EvalContext | None, holds: Sequence[dict[str, Any]] = ()
) -> Context:
    """The agent contract's `context` for one attempt, with its gateway token."""
    gateway = Gateway(url=settings().public_url.rstrip("/") + PATH, token=_signed(f"{run_id}.{attempt}"))
    return Context(run_id=run_id, config=config, eval=of_eval, holds=list(holds), gateway=gateway)


def read_token(token: str) -> tuple[str, int]:
    """The run id and attempt that a token was made for. Whether that attempt is still current is for the caller."""
    claim = token.rpartition(".")[0]
    if not hmac.compare_digest(token.encode(), _signed(claim).encode()):
        raise Unauthenticated("This is not a gateway token.")
    run_id, _, attempt = claim.rpartition(".")
    return run_id, int(attempt)


class Over(Conflict):
    """The token was good once, but its run has ended or a newer attempt has taken over."""

    def __init__(self) -> None:
        super().__init__("This token's attempt is over: its run has ended, was cancelled, or was started again.")


@dataclass(frozen=True)
class Attempt:
    db: Session
    run_id: str
    number: int
    environment_id: int
    agent_id: int
    version_id: int
    # "production", or the agent contract's `context.eval.mode`.
    mode: str
    live_tools: bool = False
    # These two are None in production. The item is its dataset's id, its own id and the revision that added it.
    experiment_id: str | None = None
    item: tuple[int, int, int] | None = None
    # The eval's. A test's is in its item.
    world: dict[str, Any] | None = None

    @property
    def has_real_tools(self) -> bool:
        return self.mode in ("production", "live") or self.live_tools


async def authenticate(db: Session, token: str) -> Attempt:
    return await current(db, *read_token(token))


async def current(db: Session, run_id: str, number: int) -> Attempt:
    """Raises Over. The run's row stays share-locked, so the attempt is current until the transaction ends."""
    place = in_experiment(run_id)
    attempt = await (_of_experiment(db, run_id, number, *place) if place else _of_production(db, run_id, number))
    if attempt is None:
        raise Over
    return attempt


_OF_EXPERIMENT = """
    SELECT e.environment_id, e.agent_id, e.version_id, e.live_tools, e.world, e.dataset_id, ei.item_id, ei.added_in,
        CASE WHEN e.kind = 'tests' THEN (
            SELECT meta FROM items WHERE dataset_id = e.dataset_id AND id = ei.item_id AND added_in = ei.added_in
        ) END AS meta
    FROM experiments e JOIN experiment_progress p ON p.experiment_id = e.id, runs, LATERAL (
        SELECT item_id, added_in FROM experiment_items
        WHERE experiment_id = :id AND position = :seq / e.repeats OFFSET 0
    ) ei
    WHERE e.id = :id AND p.status = 'running' AND p.stop_reason IS DISTINCT FROM 'cancelled'
        AND runs.experiment_id = :id AND runs.seq = :seq AND runs.attempt = :attempt AND runs.state = 'pending'
    FOR SHARE OF runs
"""


async def _of_experiment(db: Session, run_id: str, number: int, experiment_id: str, seq: int) -> Attempt | None:
    row = (await sql(db, _OF_EXPERIMENT, id=experiment_id, seq=seq, attempt=number)).first()
    if row is None:
        return None
    mode = (jsontext.stored(row.meta) or {}).get("mode", "dataset")
    owners, item = (row.environment_id, row.agent_id, row.version_id), (row.dataset_id, row.item_id, row.added_in)
    return Attempt(db, run_id, number, *owners, mode, row.live_tools, experiment_id, item, jsontext.stored(row.world))


async def _of_production(db: Session, run_id: str, number: int) -> Attempt | None:
    query = """
        SELECT environment_id, agent_id, version_id FROM invocations JOIN production_runs ON id = run_id
        WHERE run_id = :run AND attempt = :attempt FOR SHARE OF invocations
    """
    row = (await sql(db, query, run=run_id, attempt=number)).first()
    if row is None:
        return None
    return Attempt(db, run_id, number, row.environment_id, row.agent_id, row.version_id, "production")


async def load_checkpoint(db: Session, run_id: str, name: str) -> dict[str, Any]:
    row = await db.get(Checkpoint, (run_id, name))
    return decrypt(row.encrypted) if row else {}


async def store_checkpoint(attempt: Attempt, name: str, state: dict[str, Any]) -> None:
    row = Checkpoint(run_id=attempt.run_id, name=name, experiment_id=attempt.experiment_id, encrypted=encrypt(state))
    await attempt.db.merge(row)


async def forget_checkpoints(db: Session, run_id: str) -> None:
    """Delete the checkpoints of a run that has ended."""
    await sql(db, "DELETE FROM checkpoints WHERE run_id = :run", run=run_id)
