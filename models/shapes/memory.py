"""An agent's memory."""

from datetime import datetime

from models.shapes.base import Json, Reply, Request


class MemoryValue(Request):
    value: Json


class MemoryView(Reply):
    key: str
    value: Json
    updated_at: datetime
