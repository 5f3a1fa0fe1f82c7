"""Draft a migration from the difference between the tables and a database."""

import os
import sys

import psycopg
from alembic import command
from sqlalchemy import create_engine

from models.migrations import configured, upgrade

engine = create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(os.environ["SHIPWORTHY_DATABASE_URL"]))
with engine.begin() as connection:
    upgrade(connection)
    command.revision(configured(connection), sys.argv[1], autogenerate=True)
