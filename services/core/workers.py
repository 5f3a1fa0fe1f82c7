"""What all workers share through Postgres: their heartbeats, and rate limits."""

from services.core.database import Session, sql

BEAT_SECONDS = 2
# The role of a worker that takes no more work, and finishes what it has.
STOPPING = "stopping"


async def heartbeat(db: Session, worker_id: str, role: str) -> None:
    query = """
        INSERT INTO workers VALUES (:id, :role, now() + make_interval(secs => :ttl))
        ON CONFLICT (id) DO UPDATE SET role = excluded.role, expires_at = excluded.expires_at
    """
    await sql(db, query, id=worker_id, role=role, ttl=3 * BEAT_SECONDS)


async def leave(db: Session, worker_id: str) -> None:
    await sql(db, "DELETE FROM workers WHERE id = :id OR expires_at < now()", id=worker_id)


async def roles_present(db: Session) -> set[str]:
    return set((await sql(db, "SELECT role FROM workers WHERE expires_at > now()")).scalars())


async def reserve_request(db: Session, key: str, per_minute: int) -> float:
    """Reserve the next request that a rate limit allows, and return how many seconds away it is."""
    query = """
        INSERT INTO rate_limits VALUES (:key, clock_timestamp() + make_interval(secs => :gap))
        ON CONFLICT (key) DO UPDATE
        SET next_at = greatest(rate_limits.next_at, clock_timestamp()) + make_interval(secs => :gap)
        RETURNING extract(epoch FROM next_at - clock_timestamp())
    """
    gap = 60 / per_minute
    return max(0.0, float((await sql(db, query, key=key, gap=gap)).scalar_one()) - gap)
