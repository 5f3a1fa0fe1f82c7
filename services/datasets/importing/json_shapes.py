"""JSON that is not one flat object for each item: pandas' layouts, nested rows, chats and promptfoo's tests."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from services.datasets.importing import columns
from services.datasets.importing.columns import ColumnMapping, Path
from services.datasets.importing.problems import Notes, quoted

Object = dict[str, Any]
LAST_REPLY = "last reply"
_EQUALS = "assert equals"
_MAX_NESTING = 4


class FlatRow(NamedTuple):
    """One item's values, and where they go unless the user's mapping says otherwise."""

    values: Object
    shape: str = ""
    places: tuple[tuple[str, str], ...] = ()


def table_rows(document: Any) -> list[Object] | None:
    """The rows of a document that is a whole table, in one of the layouts of pandas' `to_json`; else None."""
    if not isinstance(document, dict) or not document:
        return None
    if {"columns", "data"} <= document.keys() <= {"columns", "data", "index"}:
        return _zipped(document["columns"], document["data"])
    parts = list(document.values())
    has_input = _has_input(document)
    if all(isinstance(part, dict) and part for part in parts):
        is_even = all(part.keys() == parts[0].keys() for part in parts)
        has_headings = any(map(columns.is_heading, document))
        if all(map(str.isdigit, document)) or (not has_headings and any(map(columns.is_heading, parts[0]))):
            return parts
        if is_even and (all(map(str.isdigit, parts[0])) or (has_headings and not has_input)):
            return [{name: part[index] for name, part in document.items()} for index in parts[0]]
    # With an `input`, these lists could as well be one item's input and answer.
    if not has_input and len(parts) > 1 and all(isinstance(part, list) for part in parts):
        is_even = len({len(part) for part in parts}) == 1
        return _zipped(list(document), [list(row) for row in zip(*parts, strict=True)]) if is_even else None
    return None


def _zipped(names: Any, rows: Any) -> list[Object] | None:
    if not isinstance(names, list) or not isinstance(rows, list):
        return None
    if not all(isinstance(row, list) and len(row) == len(names) for row in rows):
        return None
    return [dict(zip(map(str, names), row, strict=True)) for row in rows]


def flat_rows(row: Object, mapping: ColumnMapping, line: int, notes: Notes) -> Iterator[FlatRow]:
    paths = [name for name in mapping.dotted if name not in row and name.partition(".")[0] in row]
    if not paths and _has_input(row):
        yield FlatRow(row)
    elif not paths and _is_chat(row.get("messages")) and (mapping.get(LAST_REPLY) or "input" not in mapping.fields):
        yield _chat(row)
    elif not paths and isinstance(row.get("vars"), dict):
        yield _promptfoo_test(row, line, notes)
    else:
        steps = _steps_to_items(row, paths, mapping)
        if steps:
            notes.add(f"Each entry of {quoted('.'.join(steps))} became an item")
        for values in _entries(row, steps):
            places = _nested_places(values, steps) if steps else {}
            yield FlatRow(_with_paths(values, [*paths, *places]), "nested" if steps else "", tuple(places.items()))


def _has_input(row: Object) -> bool:
    return "input" in row or any(columns.fold(key) in columns.INPUT for key in row)


def _is_chat(messages: Any) -> bool:
    return isinstance(messages, list) and bool(messages) and all(isinstance(m, dict) and "role" in m for m in messages)


def _chat(row: Object) -> FlatRow:
    """A fine-tuning example. Its last reply is what the agent should have said to the messages before it."""
    *earlier, last = row["messages"]
    if last["role"] != "assistant":
        return FlatRow(row, "chat", (("messages", "input.messages"),))
    reply = {"tool_calls": last["tool_calls"]} if last.get("tool_calls") else last.get("content")
    has_answer = any(columns.bare(key) in columns.EXPECTED | columns.ANSWER for key in row)
    places = ("messages", "input.messages"), (LAST_REPLY, "ignore" if has_answer else "expected")
    return FlatRow(row | {"messages": earlier, LAST_REPLY: reply}, "chat", places)


def _promptfoo_test(row: Object, line: int, notes: Notes) -> FlatRow:
    answer, assertions = None, row.get("assert")
    for assertion in assertions if isinstance(assertions, list) else []:
        kind = str(assertion.get("type")) if isinstance(assertion, dict) else "?"
        # A value in a file or with a placeholder is not the answer as it stands.
        is_literal = kind == "equals" and not any(mark in str(assertion.get("value")) for mark in ("file://", "{{"))
        if is_literal and answer is None and "transform" not in assertion:
            answer = assertion.get("value")
        else:
            notes.add_assertion(kind, line)
    values = {key: value for key, value in row.items() if key != "assert"} | {_EQUALS: answer}
    places = ("vars", "input"), (_EQUALS, "expected"), ("description", "metadata.description")
    return FlatRow(values, "promptfoo", places)


def _steps_to_items(row: Object, paths: list[str], mapping: ColumnMapping) -> Path:
    """The keys that lead to the objects which each hold one question. Empty if the row itself does."""
    if "input" not in mapping.fields:
        return _steps_to_question(row, _MAX_NESTING) or ()
    inputs = mapping.inputs()
    questions = [
        name for name, path in inputs.items() if len(path) == 1 or any(map(columns.is_question, (name, *path)))
    ]
    nested = [tuple(name.split(".")[:-1]) for name in questions or inputs if name in paths]
    return max((steps for steps in nested if not any(map(str.isdigit, steps))), key=len, default=())


def _steps_to_question(node: Object, depth: int) -> Path | None:
    if any(map(columns.is_question, node)):
        return ()
    for key, value in node.items() if depth else ():
        first = value[0] if isinstance(value, list) and value else None
        if isinstance(first, dict) and (steps := _steps_to_question(first, depth - 1)) is not None:
            return (key, *steps)
    return None


def _entries(node: Object, steps: Path, prefix: str = "") -> Iterator[Object]:
    """Each object at the end of the steps, with the keys of all that holds it. A key is named by its whole path."""
    own = {prefix + key: value for key, value in node.items() if (key,) != steps[:1]}
    if not steps:
        yield own
        return
    inner = node.get(steps[0])
    for entry in inner if isinstance(inner, list) else [inner]:
        for values in _entries(entry if isinstance(entry, dict) else {}, steps[1:], f"{prefix}{steps[0]}."):
            yield own | values


def _nested_places(values: Object, steps: Path) -> dict[str, str]:
    """As in SQuAD: a context, under it questions, and under each its right answers."""
    places = {"id": "ignore"}  # That of the whole row, which all its items would share.
    for name, value in values.items():
        parent, _, key = name.rpartition(".")
        is_innermost = parent == ".".join(steps)
        if columns.fold(key) == "context" or (is_innermost and columns.is_question(key)):
            places[name] = f"input.{key}"
        elif is_innermost and columns.bare(key) in columns.EXPECTED | columns.ANSWER:
            has_texts = isinstance(value, list) and all(isinstance(each, dict) and "text" in each for each in value)
            places |= {f"{name}.text": "expected:any_of"} if has_texts else {name: "expected"}
    return places


def _with_paths(values: Object, names: list[str]) -> Object:
    """Gives a value to each name that is a path into one of the keys, in that key's place."""
    found, opened = {}, set()
    for name in names:
        key = max((key for key in values if name.startswith(f"{key}.")), key=len, default=None)
        if key is not None and name not in values:
            try:
                found[name] = _at(values[key], name[len(key) + 1 :].split("."))
            except (LookupError, TypeError):
                continue
            opened.add(key)
    return {key: value for key, value in values.items() if key not in opened or key in names} | found


def _at(value: Any, steps: list[str]) -> Any:
    """A number picks one entry of a list, and a key is taken from all of them."""
    if not steps:
        return value
    if not isinstance(value, list):
        return _at(value[steps[0]], steps[1:])
    return _at(value[int(steps[0])], steps[1:]) if steps[0].isdecimal() else [_at(each, steps) for each in value]
