"""Alembic migrations. `python -m models.migrations "what changed"` drafts one against SHIPWORTHY_DATABASE_URL."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection, text


def configured(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def upgrade(connection: Connection) -> None:
    """Bring the schema up to date. Of processes that start together, one does it and the others wait."""
    connection.execute(text("SELECT pg_advisory_xact_lock(hashtext('shipworthy migrations'))"))
    command.upgrade(configured(connection), "head")
