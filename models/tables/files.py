"""Files, kept in Postgres so that every worker and API process can reach them."""

from sqlalchemy import BigInteger, LargeBinary, UniqueConstraint
from sqlmodel import Field, SQLModel

from models.tables.base import Owned, counter


class File(Owned, table=True):
    __tablename__ = "files"
    __table_args__ = (UniqueConstraint("environment_id", "sha256"),)

    sha256: str
    size: int = counter()
    # As it was first uploaded.
    filename: str


class FileChunk(SQLModel, table=True):
    __tablename__ = "file_chunks"

    file_id: int = Field(primary_key=True, foreign_key="files.id", ondelete="CASCADE", sa_type=BigInteger)
    number: int = Field(primary_key=True)
    data: bytes = Field(sa_type=LargeBinary)
