"""The user's own mapping from columns to fields."""

from dataclasses import dataclass

from pydantic import TypeAdapter, ValidationError

from models.shapes.imports import Column, Columns
from services.errors import Invalid
from services.importing import cells
from services.importing.names import EXTRAS, fold
from services.importing.problems import listed, quoted
from services.importing.schemas import Path

IGNORE: Path = ("ignore",)
_NESTED = ("input", "expected", "metadata")
_FLAT = ("id", "ignore", *EXTRAS.values())
_MAX_DEPTH = 32
_COLUMNS: TypeAdapter[Columns] = TypeAdapter(Columns)


@dataclass(frozen=True, slots=True)
class Choice:
    column: str
    path: Path | None
    convert: cells.Convert | None


class ColumnMapping:
    def __init__(self, columns: Columns | None) -> None:
        self._choices = {name: _parse(name, choice) for name, choice in (columns or {}).items()}
        self._folded = {fold(name): choice for name, choice in self._choices.items()}
        # Once the user has said where a field comes from, no other column is guessed into it.
        self.fields = {choice.path[0] for choice in self._choices.values() if choice.path}

    def __bool__(self) -> bool:
        return bool(self._choices)

    def get(self, name: str) -> Choice | None:
        return self._choices.get(name) or self._folded.get(fold(name))

    def check_found(self, names: list[str]) -> None:
        """A misspelt column would otherwise lose its field without a word."""
        found = {fold(name) for name in names}
        for name, choice in self._choices.items():
            if fold(name) not in found and choice.path != IGNORE:
                raise _bad(name, f"the file has no such column; it has {listed(names)}.")


def parse_columns(source: str | None) -> Columns | None:
    """A mapping that came as JSON text."""
    try:
        return None if source is None else _COLUMNS.validate_json(source)
    except ValidationError:
        example = '{"question": "input.question", "age": {"to": "input.age", "type": "integer"}}'
        raise Invalid(f"must be a JSON object that gives each column a field, like {example}.", "columns") from None


def _parse(name: str, choice: str | Column) -> Choice:
    if isinstance(choice, str):
        to, colon, kind = (part.strip() for part in choice.rpartition(":"))
        if not colon:
            to, kind = kind, ""
    else:
        column = Column.model_validate(choice)
        to, kind = column.to or "", column.type or ""
    if kind and kind not in cells.BY_NAME:
        raise _bad(name, f"{quoted(kind)} is not a type; use text, number, integer, boolean or json.")
    return Choice(name, _path(name, to) if to or not kind else None, cells.BY_NAME.get(kind))


def _path(name: str, to: str) -> Path:
    field, *keys = to.split(".")
    field = field.lower()
    if (field in _NESTED and all(keys) and len(keys) < _MAX_DEPTH) or (field in _FLAT and not keys):
        return (field, *keys)
    fields = "input, expected or metadata (each may go on as input.KEY), id, must_pass, tools, recorded_holds or ignore"
    raise _bad(name, f"{quoted(to)} is not a field; use {fields}.")


def _bad(name: str, problem: str) -> Invalid:
    return Invalid(f"in the mapping of {quoted(name)}, {problem}", field="columns")
