"""Alembic's entry point. The caller supplies the connection and commits."""

from typing import Any, Literal

from alembic import context
from sqlalchemy import DateTime, Text, TypeDecorator
from sqlmodel import SQLModel

from models.discovery import modules_in


def render_item(kind: str, item: Any, _context: Any) -> str | Literal[False]:
    """Write plain SQL types, so that a migration never depends on our code or on SQLModel's."""
    if kind != "type" or not isinstance(item, TypeDecorator):
        return False
    if isinstance(item.impl, DateTime):
        return "sa.DateTime(timezone=True)"
    return "sa.Text()" if isinstance(item.impl, Text) else "sa.String()"


modules_in("models.tables")
context.configure(
    connection=context.config.attributes["connection"], target_metadata=SQLModel.metadata, render_item=render_item
)
context.run_migrations()
