"""Which kinds of worker are up."""

from services.database import Session, sql

BEAT_SECONDS = 2
# The role of a worker that takes no more work, and finishes what it has.
STOPPING = "stopping"


async def beat(db: Session, worker_id: str, role: str) -> None:
    query = """
        INSERT INTO workers VALUES (:id, :role, now() + make_interval(secs => :ttl))
        ON CONFLICT (id) DO UPDATE SET role = excluded.role, expires_at = excluded.expires_at
    """
    await sql(db, query, id=worker_id, role=role, ttl=3 * BEAT_SECONDS)


async def leave(db: Session, worker_id: str) -> None:
    await sql(db, "DELETE FROM workers WHERE id = :id OR expires_at < now()", id=worker_id)


async def roles_present(db: Session) -> set[str]:
    return set((await sql(db, "SELECT role FROM workers WHERE expires_at > now()")).scalars())
