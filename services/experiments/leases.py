"""`concurrency` across workers: each leases an expiring share of an experiment's slots."""

from collections.abc import Sequence
from dataclasses import dataclass

from models.tables.experiments import Experiment
from services.database import Session, lock, sql

LEASE_SECONDS = 6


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


async def renew(db: Session, experiment: Experiment, holder: str, need: Need) -> int:
    """How many calls this worker may have in flight from now on."""
    await lock(db, f"lease {experiment.id}")
    keys = {"id": experiment.id, "holder": holder}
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


async def waiting_reason(db: Session, experiment_id: str) -> str | None:
    query = "SELECT max(waiting) FROM leases WHERE experiment_id = :id AND expires_at > now()"
    return (await sql(db, query, id=experiment_id)).scalar()


async def drop_expired(db: Session) -> None:
    await sql(db, "DELETE FROM leases WHERE expires_at < now() - interval '1 minute'")
