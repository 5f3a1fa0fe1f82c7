"""A database at an earlier migration, for tests of what an upgrade does to stored rows."""

import os
from datetime import UTC, datetime

import psycopg
from alembic import command
from psycopg.conninfo import make_conninfo
from sqlalchemy import MetaData, Table, create_engine, select

from models import jsontext, migrations

_BLANKS = {str: "", int: 0, float: 0, bool: False, bytes: b""}


class OldDatabase:
    """An empty database of its own in `server`'s Postgres. Tests get one from the `old_database` fixture:

    database = old_database("0001")
    environment = database.insert("environments", name="default")
    database.insert("evaluators", environment_id=environment["id"], name="tone", config={"model": "judge"})
    database.upgrade()
    assert database.rows("evaluators", "config") == [{"model": "judge"}]
    """

    def __init__(self, server, revision):
        self._server, self._name = server, f"old_{os.urandom(6).hex()}"
        server.sql(f"CREATE DATABASE {self._name}")
        self.url = make_conninfo(server.info()["database_url"], dbname=self._name)
        self._engine = create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(self.url))
        self.upgrade(revision)

    def upgrade(self, revision="head"):
        with self._engine.begin() as connection:
            command.upgrade(migrations.configured(connection), revision)
        self._tables = MetaData()

    def insert(self, table, /, **values):
        """The row as stored. A dict or list is stored as JSON; a required column that is left out gets a blank."""
        table = self._table(table)
        blanks = {column.name: _blank(column) for column in table.columns if _is_required(column)}
        given = {name: jsontext.dumps(each) if isinstance(each, dict | list) else each for name, each in values.items()}
        with self._engine.begin() as connection:
            return dict(connection.execute(table.insert().values(blanks | given).returning(table)).one()._mapping)

    def rows(self, table, json_column=None):
        """Every row as a dict, in the order of the primary key; or, of each, only this column's parsed JSON."""
        table = self._table(table)
        with self._engine.connect() as connection:
            rows = [dict(row._mapping) for row in connection.execute(select(table).order_by(*table.primary_key))]
        return [jsontext.stored(row[json_column]) for row in rows] if json_column else rows

    def sql(self, query, *values):
        return self._server.sql(query, *values, url=self.url)

    def drop(self):
        self._engine.dispose()
        self._server.drop_database(self._name)

    def _table(self, name):
        return Table(name, self._tables, autoload_with=self._engine)


def _is_required(column):
    return not column.nullable and column.server_default is None


def _blank(column):
    return datetime.now(UTC) if column.type.python_type is datetime else _BLANKS[column.type.python_type]
