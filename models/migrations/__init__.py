"""Alembic migrations. `python -m models.migrations "what changed"` drafts one against SHIPWORTHY_DATABASE_URL."""

from collections.abc import Callable
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, text

# An operator's limits would cut a long migration short at every try. Older versions of Postgres lack the last one.
_NO_TIME_LIMITS = text("""
    SELECT set_config(name, '0', true) FROM pg_settings
    WHERE name IN ('statement_timeout', 'lock_timeout', 'idle_in_transaction_session_timeout', 'transaction_timeout')
""")


def configured(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def upgrade(connection: Connection, announce: Callable[[], None] = lambda: None) -> None:
    """Bring the schema up to date in the caller's one transaction, so that an interrupted upgrade changes nothing.

    Of processes that start together, one does it and the others wait. Each first calls `announce`, unless the
    database is new or up to date.
    """
    config = configured(connection)
    connection.execute(_NO_TIME_LIMITS)
    current = MigrationContext.configure(connection).get_current_revision()
    if current is not None and current != ScriptDirectory.from_config(config).get_current_head():
        announce()
    connection.execute(text("SELECT pg_advisory_xact_lock(hashtext('shipworthy migrations'))"))
    command.upgrade(config, "head")
