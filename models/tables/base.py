"""Column kinds that the tables share."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, ClassVar, get_args

from sqlalchemy import BigInteger, CheckConstraint, ColumnElement, Dialect, Enum, Text, TypeDecorator, or_, true
from sqlalchemy.dialects.postgresql import ARRAY
from sqlalchemy.schema import conv
from sqlmodel import Field, SQLModel, col

from models import jsontext

# Rows are not validated, so few tables ever need pydantic's schema.
SQLModel.model_config["defer_build"] = True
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


class CatalogEntry(Named):
    """An agent, eval, dataset, evaluator or model: what users can rename, archive and delete.

    It still answers to its former names, since versions, results, files and other people's programs hold those.
    A deleted one stays for the sake of past results, under a name such as `cases (removed 7)`.
    """

    # Whether nothing else may take a former name. Otherwise a new row of that name takes it over.
    keeps_names: ClassVar[bool] = True

    # Oldest first.
    former_names: list[str] = Field(
        default_factory=list,
        sa_type=ARRAY(Text),
        sa_column_kwargs={"server_default": "{}"},
    )
    archived: bool = Field(default=False, sa_column_kwargs={"server_default": "false"})
    deleted: bool = Field(default=False, sa_column_kwargs={"server_default": "false"})

    @classmethod
    def is_listed(cls) -> ColumnElement[bool]:
        return ~col(cls.deleted)

    @classmethod
    def answers_to(cls, names: Iterable[str]) -> ColumnElement[bool]:
        """The condition on rows that have, or once had, one of these names."""
        wanted = list(names)
        return or_(col(cls.name).in_(wanted), col(cls.former_names).bool_op("&&")(wanted))

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.former_names, self.name]))

    @property
    def first_name(self) -> str:
        return self.names[0]

    def rename(self, name: str) -> None:
        """A deleted row that is given a name is back."""
        if name != self.name and not self.deleted:
            self.former_names = self.names
        self.name, self.deleted = name, False

    def mark_deleted(self) -> None:
        self.rename(f"{self.name} (removed {self.id})")
        self.deleted, self.archived = True, False


class FileEntry(CatalogEntry):
    """What an eval file can own."""

    # The eval file that made it, if one did, and what people call that file.
    origin: str | None = None
    project: str | None = None


def without_suffix(name: str) -> str:
    """An eval file's row gets a suffix, as in `cases@469a97`, where its plain name is taken."""
    return re.sub(r"@[0-9a-f]{6}$", "", name)
