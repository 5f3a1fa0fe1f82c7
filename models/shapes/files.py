"""Files."""

from datetime import datetime

from pydantic import Field

from models.shapes.base import Reply


class FileView(Reply):
    id: str = Field(description="`file_` and the SHA-256 of the content.")
    filename: str
    size: int
    created_at: datetime
