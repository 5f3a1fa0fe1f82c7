"""Column kinds that the tables share."""

from datetime import UTC, datetime
from typing import Any, get_args

from sqlalchemy import BigInteger, CheckConstraint, ColumnElement, Dialect, Enum, Text, TypeDecorator, true
from sqlalchemy.schema import conv
from sqlmodel import Field, SQLModel

from models import jsontext

SQLModel.metadata.naming_convention = {
    "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    "fk": "fk_%(table_name)s_%(column_0_name)s",
    "pk": "pk_%(table_name)s",
    "ck": "ck_%(table_name)s_%(column_0_name)s",
}


class JsonText(TypeDecorator[Any]):
    """JSON kept as text: jsonb refuses NUL, reorders keys and changes large numbers."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return jsontext.to_store(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return jsontext.stored(value)

    def compare_values(self, x: Any, y: Any) -> bool:
        # In Python True == 1, which would hide an edit from one to the other.
        return x is y


def now() -> datetime:
    return datetime.now(UTC)


def json_field(default: Any = None) -> Any:
    """A JSON column. `default` makes the empty value (`list`, `dict`); without it the column may be null."""
    if default is None:
        return Field(default=None, sa_type=JsonText, nullable=True)
    return Field(default_factory=default, sa_type=JsonText, nullable=False)


def counter(**options: Any) -> Any:
    """A 64-bit count that starts at zero, also in rows written by plain SQL."""
    return Field(default=0, sa_type=BigInteger, sa_column_kwargs={"server_default": "0"}, **options)


def one_of(values: Any, **options: Any) -> Any:
    """A text column that a CHECK constraint holds to the values of a `Literal` in `models.enums`."""
    text = Enum(*get_args(values), native_enum=False, create_constraint=True, length=None)
    return Field(sa_type=text, **options)


def check(name: str, condition: str) -> CheckConstraint:
    return CheckConstraint(condition, name=conv(name))


class Record(SQLModel):
    """A row with a serial id, which the database fills in at the first flush."""

    id: int = Field(default=None, primary_key=True, sa_type=BigInteger)
    created_at: datetime = Field(default_factory=now)


def reference(table: str, **options: Any) -> Any:
    """A foreign key to a `Record`."""
    return Field(foreign_key=f"{table}.id", sa_type=BigInteger, **options)


class Owned(Record):
    """A row that belongs to one environment."""

    environment_id: int = reference("environments")

    @classmethod
    def is_listed(cls) -> ColumnElement[bool]:
        """The condition on rows that users can list and look up."""
        return true()


class Named(Owned):
    """An owned row that the API addresses by name."""

    name: str
