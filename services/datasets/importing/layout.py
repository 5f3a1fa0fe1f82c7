"""Where each column's values go in an item, and as what type.

Where the user has not said, the formats of other tools are recognised, and a plain sheet gets defaults.
"""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from services.datasets.importing import columns
from services.datasets.importing.columns import IGNORE, Choice, ColumnMapping, Path, SchemaHints
from services.datasets.importing.problems import Notes, listed, quoted

EXPECTED_COLUMN = re.compile(r"__expected ?\d*", re.IGNORECASE)
METADATA_COLUMN = re.compile(r"__metadata: *(.+?)(\[\])?", re.IGNORECASE)
_ASSERTION_TYPES = (
    r"i?contains(?:-[a-z]+)?|is-(?:json|html|sql|xml|refusal|valid-[a-z-]+)|equals|regex|starts-with|word-count"
    r"|javascript|python|ruby|webhook|similar(?::(?:cosine|dot|euclidean))?|levenshtein|rouge-[nls]|bleu|gleu|meteor"
    r"|cost|latency|perplexity(?:-score)?|finish-reason|f-score|tool-call-f1|classifier|moderation|guardrails"
    r"|llm-rubric|search-rubric|g-eval|factuality|model-graded-[a-z]+|answer-relevance|conversation-relevance"
    r"|context-(?:faithfulness|recall|relevance)|select-best|max-score|trace-[a-z-]+|trajectory:[a-z-]+"
)
_ASSERTION = re.compile(rf"((?:not-)?(?:{_ASSERTION_TYPES}))(?:\([\d.]+\))?(?::|\Z)|(fn|eval|grade):|(file)://")
# How surely a name means the expected answer. Only the surest columns of a file become it.
_STATED, _DOTTED, _ANSWER, _PREFIXED, _LIKELY, _NEVER = range(6)
_SHAPE_BY_KEY = {
    "expectedoutput": "langfuse",
    "outputs": "langsmith",
    "inputs": "langsmith",
    "expected": "shipworthy",
    "output": "phoenix",
    "target": "inspect",
    "ideal": "openai-evals",
}


def assertion_type(cell: str) -> str | None:
    """The kind of assertion in an `__expected` cell, or None where the cell is simply the answer."""
    match = _ASSERTION.match(cell.strip())
    return match and (match[1] or match[2] or match[3])


def asserted_answer(cell: str) -> str | None:
    """The answer in an `__expected` cell that says `equals: Paris`."""
    kind, colon, answer = cell.strip().partition(":")
    return answer.strip() if kind == "equals" and colon and "file://" not in answer and "{{" not in answer else None


def split_list(cell: str) -> list[str]:
    """A `__metadata:key[]` cell: values between commas, where a backslash keeps a comma."""
    values = (value.strip().replace("\\,", ",") for value in re.split(r"(?<!\\),", cell))
    return [value for value in values if value]


@dataclass(frozen=True, slots=True)
class Recognised:
    shape: str
    paths: dict[str, Path]
    # False where the input is gathered from whatever columns are left over.
    names_input: bool


def recognise(names: list[str], taken: set[str], hints: SchemaHints, notes: Notes, *, sheet: bool) -> Recognised:
    """Place the columns that the mapping leaves open. `taken` are the fields that the mapping fills."""
    is_promptfoo = sheet and any(name.lower().startswith(("__expected", "__metadata")) for name in names)
    paths = _promptfoo_columns(names) if is_promptfoo else {}
    if "input" not in taken and not is_promptfoo:
        paths |= _input_columns(names, hints if sheet else SchemaHints(None))
    names_input = "input" in taken or any(path[0] == "input" for path in paths.values())
    if not names_input:
        paths |= _schema_columns("input", names, paths, hints)
    paths = _side_columns(names, taken, names_input=names_input) | paths

    rest = [name for name in names if name not in paths]
    answers = _answer_columns(rest, hints if sheet or not names_input else SchemaHints(None), names_input=names_input)
    if is_promptfoo:  # Its variables are inputs, unless they are plainly the answer.
        answers = {name: answer for name, answer in answers.items() if answer[0] < _LIKELY}
    if "expected" not in taken and ("expected",) not in paths.values():
        # JSON rows are placed one by one, so a doubtful key would become the answer of just the rows that lack one.
        paths |= _surest(answers, _ANSWER if names_input and not sheet else _LIKELY, notes)

    has_question = not names_input and any(map(columns.is_question, names))
    remarks = [name for name in rest if has_question and columns.bare(name) in columns.REMARKS]
    for name in (*answers, *remarks):
        if name not in paths:
            paths[name] = IGNORE if names_input else ("metadata", name)
            kept = "was ignored" if names_input else "went into the metadata, not the input"
            notes.add(f"{quoted(name)} may hold an answer, and {kept}; map it to change that")

    for name in rest:
        if has_question and sheet and columns.bare(name) in columns.NUMBERING:
            paths[name] = ("metadata", name)
            notes.add(f"{quoted(name)} numbers the rows, and went into the metadata; map it to change that")

    rest = [name for name in names if name not in paths]
    if len(rest) == 1 and not names_input and hints.types(("input",)) - {"null"} not in (set(), {"object"}):
        paths[rest.pop()] = ("input",)
    paths |= {name: IGNORE if names_input else ("input", name) for name in rest}
    return Recognised("promptfoo" if is_promptfoo else _shape(paths, names_input), paths, names_input)


def _surest(answers: dict[str, tuple[int, Path]], weakest: int, notes: Notes) -> dict[str, Path]:
    best = min((rank for rank, _ in answers.values() if rank <= weakest), default=None)
    paths = {name: path for name, (rank, path) in answers.items() if rank == best}
    if best == _ANSWER and len(paths) > 1:  # Beside `ground_truth`, a plain `answer` is what an agent once said.
        paths = {name: path for name, path in paths.items() if columns.bare(name) != "answer"} or paths
    if best == _PREFIXED and len(paths) == 1 and _is_whole_answer(*paths):
        paths = dict.fromkeys(paths, ("expected",))
    if best == _LIKELY:
        notes.add(f"The expected answer was taken from {listed(list(paths))}; map that if it is something else")
    return paths


def _is_whole_answer(name: str) -> bool:
    """`Expected agent reply` is, where `expected_intent` and LangSmith's `output_answer` name a field."""
    words = columns.words(name)
    return words[0] not in ("output", "outputs") and words[-1] in columns.ANSWER_WORDS


def _promptfoo_columns(names: list[str]) -> dict[str, Path]:
    paths: dict[str, Path] = {}
    for name in names:
        if EXPECTED_COLUMN.fullmatch(name):
            paths[name] = ("expected",)
        elif match := METADATA_COLUMN.fullmatch(name):
            paths[name] = ("metadata", match[1])
        elif name.startswith("__"):
            paths[name] = ("metadata", "description") if name.lower() == "__description" else IGNORE
    return paths


def _input_columns(names: list[str], hints: SchemaHints) -> dict[str, Path]:
    whole = [name for name in names if columns.bare(name) in columns.INPUT]
    if whole:
        return {name: ("input",) for name in whole if not hints.key(("input",), name)}
    parts = {name: columns.split_prefix(name) for name in names}
    inputs = {name: ("input", *keys) for name, (prefix, keys, _) in parts.items() if prefix in columns.INPUT}
    if any(dotted for prefix, _, dotted in parts.values() if prefix in columns.INPUT):
        return inputs
    # `input_text` beside `language` and `answer` is an ordinary column, not LangSmith's prefix.
    others = [name for name in names if name not in inputs and columns.fold(name) not in {*columns.ID, "metadata"}]
    prefixes = {parts[name][0] for name in others}
    is_langsmith = prefixes & {"output", "outputs"} or prefixes <= {"metadata"}
    return inputs if is_langsmith and not any(hints.key(("input",), name) for name in inputs) else {}


def _schema_columns(field: str, names: list[str], placed: dict[str, Path], hints: SchemaHints) -> dict[str, Path]:
    return {name: (field, key) for name in names if name not in placed and (key := hints.key((field,), name))}


def _side_columns(names: list[str], taken: set[str], *, names_input: bool) -> dict[str, Path]:
    """The id, the metadata and the extras."""
    folded = {name: columns.fold(name) for name in names}
    paths: dict[str, Path] = {}
    for name, word in folded.items():
        prefix, keys, dotted = columns.split_prefix(name)
        if word == "id" or (word in columns.ID and "id" not in folded.values()):
            paths[name] = IGNORE if "id" in taken else ("id",)
        elif word == "metadata":
            paths[name] = ("metadata",)
        elif prefix == "metadata" and (dotted or "metadata" not in folded.values()):
            paths[name] = ("metadata", *keys)
        elif word in columns.EXTRAS and (names_input or word != "tools"):
            paths[name] = IGNORE if columns.EXTRAS[word] in taken else (columns.EXTRAS[word],)
    return paths


def _answer_columns(names: list[str], hints: SchemaHints, *, names_input: bool) -> dict[str, tuple[int, Path]]:
    in_schema = _schema_columns("expected", names, {}, hints)
    found = {name: (_DOTTED, in_schema[name]) if name in in_schema else _rank(name, names_input) for name in names}
    return {name: answer for name, answer in found.items() if answer}


def _rank(name: str, names_input: bool) -> tuple[int, Path] | None:
    word = columns.bare(name)
    prefix, keys, dotted = columns.split_prefix(name)
    if word in columns.EXPECTED:
        return _STATED, ("expected",)
    if dotted and prefix in columns.EXPECTED:
        return _DOTTED, ("expected", *keys)
    # Without `input_` columns, `output_format` is more likely an instruction than an answer.
    if prefix in ("output", "outputs") and names_input:
        return _PREFIXED, ("expected", *keys)
    if word in columns.ANSWER:
        return _ANSWER, ("expected",)
    if prefix in ("expected", "correct", "gold", "golden", "ideal"):
        return _PREFIXED, ("expected", *keys)
    if columns.ANSWER_WORDS.intersection(words := columns.words(name)) and columns.NOT_RIGHT.intersection(words):
        return _NEVER, IGNORE
    if word in columns.LIKELY_ANSWER or word.endswith(("answer", "expected")) or word.startswith("expected"):
        return _LIKELY, ("expected",)
    return None


def _shape(paths: dict[str, Path], names_input: bool) -> str:
    if not names_input:
        return "plain"
    words = {columns.fold(name) for name in paths}
    if {"datasetid", "sourcetraceid"} <= words and "input" in words:
        return "langfuse"
    for key, shape in _SHAPE_BY_KEY.items():
        if key in words:
            exported = words & {"xactid", "spanid", "rootspanid"} or {"metadata", "tags", "created"} <= words
            return "braintrust" if key == "expected" and exported else shape
    inputs = [name for name, path in paths.items() if path[0] == "input" and len(path) > 1]
    if inputs:
        return "dotted" if "." in inputs[0] else "langsmith"
    return "shipworthy"


@dataclass(frozen=True, slots=True)
class Target:
    position: int
    name: str
    path: Path
    # None where nothing states a type: a cell stays text, and a JSON value stays as it is.
    convert: columns.Convert | None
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
    # Whether a list of texts in the answer's column is several right answers, and not one answer that is a list.
    any_of: bool
    # The columns that the mapping does not place.
    guessed: set[str]


def plan(names: list[str], mapping: ColumnMapping, hints: SchemaHints, notes: Notes, *, sheet: bool) -> Layout:
    choices = {name: choice for name in names if (choice := _choice_for(name, names, mapping))}
    chosen = {name: choice.path for name, choice in choices.items() if choice.path}
    found = recognise([name for name in names if name not in chosen], mapping.fields, hints, notes, sheet=sheet)
    guessed = _without_capitals(found.paths, hints) if sheet else found.paths
    paths = {name: chosen.get(name) or hints.respell(guessed[name]) for name in names}
    # A tool's export stays one when its columns are mapped.
    unmapped = recognise(names, set(), hints, Notes(), sheet=sheet) if chosen else found
    exported = _export_conversion(names, unmapped)

    targets = []
    for position, (name, path) in enumerate(paths.items()):
        convert = columns.BY_NAME.get(choices[name].type or "") if name in choices else None
        if sheet and convert is None:
            convert = columns.for_json_types(hints.types(path)) or _usual_conversion(name, path, exported)
        may_be_assertion = path[0] == "expected" and bool(EXPECTED_COLUMN.fullmatch(name))
        if path != IGNORE:
            blank = _blank(path, convert, hints)
            targets.append(Target(position, name, path, convert, blank, may_be_assertion))
    # A whole field is placed before the keys that are added to it.
    targets.sort(key=lambda target: len(target.path) > 1)

    ignored = unmapped.paths if unmapped.shape == "langfuse" else found.paths
    statuses = [
        at
        for at, name in enumerate(names)
        if columns.fold(name) == "status" and ignored.get(name) == paths[name] == IGNORE
    ]
    shape = "mapped" if mapping.fields & {"input", "expected"} else found.shape
    answers = [name for name, path in paths.items() if path == ("expected",)]
    any_of = "array" not in hints.types(("expected",)) and all(
        name not in chosen and columns.bare(name) in columns.ANY_OF for name in answers
    )
    status = statuses[0] if statuses else None
    return Layout(shape, sheet, found.names_input, paths, targets, status, any_of, set(names) - set(chosen))


def _choice_for(name: str, names: list[str], mapping: ColumnMapping) -> Choice | None:
    """Of the columns `a` and `A`, a mapping of `a` means the first alone."""
    choice = mapping.get(name)
    return choice if choice and (choice.column == name or choice.column not in names) else None


def _without_capitals(paths: dict[str, Path], hints: SchemaHints) -> dict[str, Path]:
    """`Question` gives the same key as `question`, unless the sheet has both or the schema has the capitals."""
    alike = Counter(name.lower() for name in paths)
    return {
        name: tuple(key.replace("İ", "i").lower() for key in path)
        if columns.is_capitalised(name) and alike[name.lower()] == 1 and not hints.types(path)
        else path
        for name, path in paths.items()
    }


def _export_conversion(names: list[str], found: Recognised) -> columns.Convert | None:
    """How a tool's export writes a whole input or answer into one cell; None for a sheet that a person typed."""
    words = {columns.fold(name) for name in names}
    if found.shape == "langfuse" and (words & columns.LANGFUSE_EXPORT or "expectedOutput" in names):
        return columns.exported_value
    if found.shape == "braintrust":
        return columns.exported_value
    if found.shape in ("langfuse", "langsmith") or {"input", "metadata"} <= words:
        return columns.structure_or_text
    return None


def _usual_conversion(name: str, path: Path, exported: columns.Convert | None) -> columns.Convert | None:
    if name.endswith("[]") and METADATA_COLUMN.fullmatch(name):
        return split_list
    if path == ("must_pass",):
        return columns.to_boolean
    if path in (("metadata",), ("tools",), ("world_state",), ("recorded_holds",)):
        return exported or columns.structure_or_text
    return exported if path in (("input",), ("expected",)) else None


def _blank(path: Path, convert: columns.Convert | None, hints: SchemaHints) -> tuple[Any, ...]:
    if path[0] != "input":
        return ()
    if convert in (None, str, columns.structure_or_text):
        return ("",)
    return (None,) if convert is columns.exported_value or "null" in hints.types(path) else ()
