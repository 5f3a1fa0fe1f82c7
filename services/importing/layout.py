"""The plan for rows that share their column names: where each value goes, and as what type."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from services.importing import cells, promptfoo
from services.importing import names as known
from services.importing.mapping import IGNORE, Choice, ColumnMapping
from services.importing.notes import Notes
from services.importing.recognising import Recognised, recognise
from services.importing.schemas import Path, SchemaHints


@dataclass(frozen=True, slots=True)
class Target:
    position: int
    name: str
    path: Path
    # None where nothing states a type: a cell stays text, and a JSON value stays as it is.
    convert: cells.Convert | None
    # What a blank cell holds: one value, or none to leave the field out.
    blank: tuple[Any, ...]
    may_be_assertion: bool


@dataclass(frozen=True, slots=True)
class Layout:
    shape: str
    sheet: bool
    names_input: bool
    paths: dict[str, Path]
    targets: list[Target]
    status_position: int | None


def plan(names: list[str], mapping: ColumnMapping, hints: SchemaHints, notes: Notes, *, sheet: bool) -> Layout:
    choices = {name: choice for name in names if (choice := _choice_for(name, names, mapping))}
    chosen = {name: choice.path for name, choice in choices.items() if choice.path}
    found = recognise([name for name in names if name not in chosen], mapping.fields, hints, notes, sheet=sheet)
    guessed = _without_capitals(found.paths, hints) if sheet else found.paths
    paths = {name: chosen.get(name) or hints.respell(guessed[name]) for name in names}
    exported = _export_conversion(names, found)

    targets = []
    for position, (name, path) in enumerate(paths.items()):
        convert = choices[name].convert if name in choices else None
        if sheet and convert is None:
            convert = cells.for_json_types(hints.types(path)) or _usual_conversion(name, path, exported)
        may_be_assertion = path[0] == "expected" and bool(promptfoo.EXPECTED_COLUMN.fullmatch(name))
        if path != IGNORE:
            blank = _blank(path, convert, hints)
            targets.append(Target(position, name, path, convert, blank, may_be_assertion))
    # A whole field is placed before the keys that are added to it.
    targets.sort(key=lambda target: len(target.path) > 1)

    statuses = [at for at, name in enumerate(names) if known.fold(name) == "status" and found.paths.get(name) == IGNORE]
    shape = "mapped" if mapping.fields & {"input", "expected"} else found.shape
    return Layout(shape, sheet, found.names_input, paths, targets, statuses[0] if statuses else None)


def _choice_for(name: str, names: list[str], mapping: ColumnMapping) -> Choice | None:
    """Of the columns `a` and `A`, a mapping of `a` means the first alone."""
    choice = mapping.get(name)
    return choice if choice and (choice.column == name or choice.column not in names) else None


def _without_capitals(paths: dict[str, Path], hints: SchemaHints) -> dict[str, Path]:
    """`Question` gives the same key as `question`, unless the sheet has both or the schema has the capitals."""
    alike = Counter(name.lower() for name in paths)
    return {
        name: tuple(key.replace("İ", "i").lower() for key in path)
        if known.is_capitalised(name) and alike[name.lower()] == 1 and not hints.types(path)
        else path
        for name, path in paths.items()
    }


def _export_conversion(names: list[str], found: Recognised) -> cells.Convert | None:
    """How a tool's export writes a whole input or answer into one cell; None for a sheet that a person typed."""
    words = {known.fold(name) for name in names}
    if found.shape == "langfuse" and (words & known.LANGFUSE_EXPORT or "expectedOutput" in names):
        return cells.exported_value
    if found.shape == "braintrust":
        return cells.exported_value
    if found.shape in ("langfuse", "langsmith") or {"input", "metadata"} <= words:
        return cells.structure_or_text
    return None


def _usual_conversion(name: str, path: Path, exported: cells.Convert | None) -> cells.Convert | None:
    if name.endswith("[]") and promptfoo.METADATA_COLUMN.fullmatch(name):
        return promptfoo.split_list
    if path == ("must_pass",):
        return cells.to_boolean
    if path in (("metadata",), ("tools",), ("recorded_holds",)):
        return exported or cells.structure_or_text
    return exported if path in (("input",), ("expected",)) else None


def _blank(path: Path, convert: cells.Convert | None, hints: SchemaHints) -> tuple[Any, ...]:
    if path[0] != "input":
        return ()
    if convert in (None, str, cells.structure_or_text):
        return ("",)
    return (None,) if convert is cells.exported_value or "null" in hints.types(path) else ()
