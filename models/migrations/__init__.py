"""Alembic migrations. `python -m models.migrations "what changed"` drafts one against SHIPWORTHY_DATABASE_URL."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection, text

if TYPE_CHECKING:  # Most starts have nothing to migrate, and so need not import Alembic.
    from alembic.config import Config

# An operator's limits would cut a long migration short at every try. Older versions of Postgres lack the last one.
_NO_TIME_LIMITS = text("""
    SELECT set_config(name, '0', true) FROM pg_settings
    WHERE name IN ('statement_timeout', 'lock_timeout', 'idle_in_transaction_session_timeout', 'transaction_timeout')
""")


def configured(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def upgrade(connection: Connection, announce: Callable[[], None] = lambda: None) -> None:
    """Bring the schema up to date in the caller's one transaction, so that an interrupted upgrade changes nothing.

    Of processes that start together, one does it and the others wait. Each first calls `announce`, unless the
    database is new or up to date.
    """
    current = _revision_of(connection)
    if current == newest_revision():
        return
    from alembic import command

    if current is not None:
        announce()
    connection.execute(_NO_TIME_LIMITS)
    connection.execute(text("SELECT pg_advisory_xact_lock(hashtext('shipworthy migrations'))"))
    command.upgrade(configured(connection), "head")


def newest_revision() -> str:
    """Each migration's file is named after its revision."""
    return max(file.name[:4] for file in (Path(__file__).parent / "versions").glob("[0-9]*.py"))


def _revision_of(connection: Connection) -> str | None:
    if connection.scalar(text("SELECT to_regclass('alembic_version')")) is None:
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return revision
