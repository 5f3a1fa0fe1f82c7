"""Requests a minute, shared by all experiments and workers."""

from services.database import Session, sql


async def reserve(db: Session, key: str, per_minute: int) -> float:
    """Take the next free turn, and return how many seconds away it is. Turns are evenly spaced."""
    query = """
        INSERT INTO rate_limits VALUES (:key, clock_timestamp() + make_interval(secs => :gap))
        ON CONFLICT (key) DO UPDATE
        SET next_at = greatest(rate_limits.next_at, clock_timestamp()) + make_interval(secs => :gap)
        RETURNING extract(epoch FROM next_at - clock_timestamp())
    """
    gap = 60 / per_minute
    return max(0.0, float((await sql(db, query, key=key, gap=gap)).scalar_one()) - gap)
