"""What holds an experiment's calls back: `concurrency`, `max_cost`, `stop_early` and a race.

Each worker leases an expiring share of the concurrency. With any of the others, dispatch may run only a little
ahead of scoring.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from models.tables.experiments import Experiment, ExperimentProgress
from services.core.database import Session, lock, sql
from services.experiments import early_stopping

LEASE_SECONDS = 6
LEAD_PER_SLOT = 4
OUT_OF_MONEY = ("max_cost", "cost_unknown")
_STEP = 2000


@dataclass(frozen=True)
class Need:
    wanted: int
    # The most that this worker could be using until it hears back. Others may not have those slots yet.
    held: int
    waiting: str | None


def fair_share(total: int, wanted: int, others: Sequence[int]) -> int:
    """An even split of `total`, in which what one worker does not want goes to the rest."""
    sharing = len(others) + 1
    for theirs in sorted(others):
        if theirs * sharing >= total:
            break
        total, sharing = total - theirs, sharing - 1
    return min(wanted, -(-total // sharing))


def _pool(experiment: Experiment) -> str:
    """What its leases are kept under. The variants of a sweep share one concurrency."""
    return experiment.sweep_id or experiment.id


async def renew_lease(db: Session, experiment: Experiment, holder: str, need: Need) -> int:
    """How many calls this worker may have in flight from now on."""
    await lock(db, f"lease {_pool(experiment)}")
    keys = {"id": _pool(experiment), "holder": holder}
    query = "SELECT slots, wanted FROM leases WHERE experiment_id = :id AND holder <> :holder AND expires_at > now()"
    others = (await sql(db, query, **keys)).all()
    free = experiment.concurrency - sum(other.slots for other in others)
    granted = max(0, min(free, fair_share(experiment.concurrency, need.wanted, [other.wanted for other in others])))
    query = """
        INSERT INTO leases (experiment_id, holder, slots, wanted, waiting, expires_at)
        VALUES (:id, :holder, :slots, :wanted, :waiting, now() + make_interval(secs => :ttl))
        ON CONFLICT (experiment_id, holder) DO UPDATE
        SET slots = excluded.slots, wanted = excluded.wanted, waiting = excluded.waiting,
            expires_at = excluded.expires_at
    """
    slots = max(granted, need.held)
    await sql(db, query, **keys, slots=slots, wanted=need.wanted, waiting=need.waiting, ttl=LEASE_SECONDS)
    return granted


async def waiting_reason(db: Session, experiment: Experiment) -> str | None:
    query = "SELECT max(waiting) FROM leases WHERE experiment_id = :id AND expires_at > now()"
    return (await sql(db, query, id=_pool(experiment))).scalar()


async def drop_expired_leases(db: Session) -> None:
    await sql(db, "DELETE FROM leases WHERE expires_at < now() - interval '1 minute'")


def is_watched(experiment: Experiment) -> bool:
    return experiment.max_cost is not None or experiment.stop_early or experiment.progress.allowed is not None


async def spent_by_others(db: Session, experiment: Experiment) -> float:
    """What counts towards its `max_cost` beside its own spending: that of the other variants of its sweep."""
    if experiment.sweep_id is None or experiment.max_cost is None:
        return 0
    query = """
        SELECT sum(spent) FROM experiments JOIN experiment_progress ON experiment_id = id
        WHERE sweep_id = :sweep AND id <> :id
    """
    return (await sql(db, query, sweep=experiment.sweep_id, id=experiment.id)).scalar() or 0


def dispatch_bound(experiment: Experiment, frontier: int, allowed: int | None) -> int:
    """The first run that may not start yet."""
    bound = frontier + LEAD_PER_SLOT * experiment.concurrency if is_watched(experiment) else experiment.runs
    return bound if allowed is None else min(bound, allowed)


async def advance(db: Session, progress: ExperimentProgress, repeats: int) -> None:
    """Move the frontier over finished runs, and bet on the items behind it. The row must be locked."""
    position = progress.frontier // repeats
    progress.frontier = await _first_unfinished(db, progress)
    until = progress.frontier // repeats
    if progress.baseline_id is not None and until > position:
        await early_stopping.bet(db, progress.experiment_id, position, until)


async def _first_unfinished(db: Session, progress: ExperimentProgress) -> int:
    query = "SELECT seq FROM runs WHERE experiment_id = :id AND seq >= :first AND seq < :end AND state = 'done'"
    seq = end = progress.frontier
    while seq == end:
        end = seq + _STEP
        done = set((await sql(db, query, id=progress.experiment_id, first=seq, end=end)).scalars())
        while seq in done:
            seq += 1
    return seq
