"""One row's values as an item."""

import json
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from models import jsontext
from models.schemas.datasets import ItemContent, ItemExtras
from services.datasets.importing import columns
from services.datasets.importing.columns import EXTRAS
from services.datasets.importing.layout import Layout, Target, asserted_answer, assertion_type
from services.datasets.importing.problems import Notes, bad_line, listed, quoted

MAX_ID_LENGTH = 200
_ABSENT = object()


def is_archived(layout: Layout, values: Sequence[Any]) -> bool:
    status = None if layout.status_position is None else values[layout.status_position]
    return isinstance(status, str) and status.strip().upper() == "ARCHIVED"


def build_item(layout: Layout, values: Sequence[Any], line: int, notes: Notes) -> ItemContent:
    fields: dict[str, Any] = {}
    for target in layout.targets:
        value = values[target.position]
        if layout.sheet:
            value = _cell_value(target, value, line, notes)
        elif target.convert is columns.to_any_of:
            value = columns.any_of(value)
        elif target.convert is not None and value is not None:
            value = _converted(target, value if isinstance(value, str) else jsontext.dumps(value), line)
        if value is not _ABSENT and not _place(fields, target.path, value):
            raise _conflict(layout, target, line)
    if "input" not in fields:
        problem = f"there is no input, only {listed(list(layout.paths)) or 'an empty object'}"
        raise bad_line(line, f"{problem}; fill in `input`, or map a column to it with `columns`.", "input")
    return ItemContent(
        input=fields["input"],
        expected=_any_of(fields.get("expected"), line, notes) if layout.any_of else fields.get("expected"),
        metadata=fields.get("metadata", {}),
        key=_key(fields.get("id"), line),
        extras=_extras(fields, line, notes),
        line=line,
    )


def _any_of(answer: Any, line: int, notes: Notes) -> Any:
    if not (answer and isinstance(answer, list) and all(isinstance(text, str) for text in answer)):
        return answer
    notes.add("A list was read as several right answers; to keep it a list, map its column to `expected`", line)
    return columns.any_of(answer)


def _cell_value(target: Target, text: str, line: int, notes: Notes) -> Any:
    if not text.strip():
        if target.blank == ("",):
            return text
        return target.blank[0] if target.blank else _ABSENT
    if target.may_be_assertion and (kind := assertion_type(text)):
        answer = asserted_answer(text)
        if answer is None:
            notes.add_assertion(kind, line)
            return _ABSENT
        text = answer
    if target.convert is not None:
        return _converted(target, text, line)
    if text.startswith('{"'):
        notes.add(f"{quoted(target.name)} looks like JSON but was kept as text; give it the type json to parse it")
    return str(text)


def _converted(target: Target, text: str, line: int) -> Any:
    try:
        return (target.convert or str)(text)
    except ValueError as error:
        raise bad_line(line, f"{quoted(text)} in {quoted(target.name)} is not {error}.", target.name) from None


def _place(fields: dict[str, Any], path: tuple[str, ...], value: Any) -> bool:
    """False if another value is there already."""
    for key in path[:-1]:
        if fields.get(key) is None:
            fields[key] = {}
        fields = fields[key]
        if not isinstance(fields, dict):
            return False
    held = fields.setdefault(path[-1], value)
    # Compared as JSON, in which 1 is not true.
    return held is value or json.dumps(held, sort_keys=True) == json.dumps(value, sort_keys=True)


def _conflict(layout: Layout, target: Target, line: int) -> Exception:
    rivals = [other.name for other in layout.targets if all(map(str.__eq__, other.path, target.path))]
    problem = f"{listed(rivals)} give different values for `{target.path[0]}`; remove one, or map it to `ignore`."
    return bad_line(line, problem, target.path[0])


def _key(value: Any, line: int) -> str | None:
    if value is None:
        return None
    key = str(value).strip()
    if isinstance(value, bool | list | dict) or len(key) > MAX_ID_LENGTH or not key.isprintable():
        raise bad_line(line, f"the id must be a number or one line of up to {MAX_ID_LENGTH} characters.", "id")
    return key or None


def _extras(fields: dict[str, Any], line: int, notes: Notes) -> dict[str, Any]:
    given = {name: fields[name] for name in EXTRAS.values() if fields.get(name) is not None}
    if given.get("tools", []) != [] and not _is_script(given["tools"]):
        notes.add("`tools` was ignored, because it is not a list of {name, result} answers", line)
        del given["tools"]
    if not given:
        return {}
    try:
        return ItemExtras.model_validate(given).extras()
    except ValidationError as error:
        first = error.errors()[0]
        raise bad_line(line, first["msg"].removeprefix("Value error, "), ".".join(map(str, first["loc"]))) from None


def _is_script(tools: Any) -> bool:
    """Other tools' files list the agent's tool definitions under the same key."""
    entries = tools if isinstance(tools, list) else [tools]
    return any(isinstance(entry, dict) and entry.keys() & {"result", "error", "when"} for entry in entries)
