"""The production calls in flight. A process that they depend on lets them finish before it stops."""

from datetime import datetime

from services.database import Session, sql

# Each call's worker enforces its time-out. This is past the longest, for one whose worker died and was not replaced.
_LONGEST = "65 minutes"


async def in_flight(db: Session, sent_by: datetime, agent_id: int | None = None, code: str | None = None) -> int:
    """How many that were sent by then have not ended; with `agent_id`, only those to that `code` of the agent's.

    Later calls are left out, so that a busy installation cannot keep one of its processes for ever.
    """
    query = f"""
        SELECT count(*) FROM invocations JOIN agent_versions version ON version.id = version_id
        WHERE calling AND called_at BETWEEN now() - interval '{_LONGEST}' AND :sent_by + interval '1 second'
            AND (CAST(:agent AS bigint) IS NULL OR (version.agent_id = :agent AND 'image ' || version.image = :code))
            AND EXISTS (SELECT FROM workers WHERE expires_at > now())
    """
    return int((await sql(db, query, sent_by=sent_by, agent=agent_id, code=code)).scalar_one())
