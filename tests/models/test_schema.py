"""The migrations make exactly the schema that the tables describe."""

import sys

import psycopg
from alembic import command
from alembic.script import ScriptDirectory
from sqlalchemy import create_engine

from models import migrations


def test_no_migration_is_missing(server):
    engine = create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(server.info()["database_url"]))
    with engine.connect() as connection:
        config = migrations.configured(connection)
        # Alembic keeps the stream that it found when it was imported, which an earlier test may have closed.
        config.stdout = sys.stdout
        command.check(config)
    engine.dispose()


def test_the_newest_revision_is_read_from_the_files_names():
    assert migrations.newest_revision() == ScriptDirectory.from_config(migrations.configured(None)).get_current_head()
