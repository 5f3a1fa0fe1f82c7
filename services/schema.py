"""Bringing the database up to date when a process starts."""

from models import migrations
from services.database import Session, patiently


async def migrate() -> None:
    """Waits for Postgres if it is not up yet."""

    async def upgrade(db: Session) -> None:
        await (await db.connection()).run_sync(migrations.upgrade)

    await patiently(upgrade)
