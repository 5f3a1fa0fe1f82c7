"""Where each column goes when the user has not said: the shapes of other tools, and defaults for a plain sheet."""

from dataclasses import dataclass

from services.importing import names as known
from services.importing import promptfoo
from services.importing.mapping import IGNORE
from services.importing.notes import Notes
from services.importing.problems import listed, quoted
from services.importing.schemas import Path, SchemaHints

# How surely a name means the expected answer. Only the surest columns of a file become it.
_STATED, _DOTTED, _ANSWER, _PREFIXED, _LIKELY = range(5)

_SHAPE_BY_KEY = {
    "expectedoutput": "langfuse",
    "outputs": "langsmith",
    "inputs": "langsmith",
    "expected": "shipworthy",
    "output": "phoenix",
    "target": "inspect",
    "ideal": "openai-evals",
}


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

    has_question = not names_input and any(map(known.is_question, names))
    remarks = [name for name in rest if has_question and known.bare(name) in known.REMARKS]
    for name in (*answers, *remarks):
        if name not in paths:
            paths[name] = IGNORE if names_input else ("metadata", name)
            kept = "was ignored" if names_input else "went into the metadata, not the input"
            notes.add(f"{quoted(name)} may hold an answer, and {kept}; map it to change that")

    for name in rest:
        if has_question and sheet and known.bare(name) in known.NUMBERING:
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
    if best == _LIKELY:
        notes.add(f"The expected answer was taken from {listed(list(paths))}; map that if it is something else")
    return paths


def _promptfoo_columns(names: list[str]) -> dict[str, Path]:
    paths: dict[str, Path] = {}
    for name in names:
        if promptfoo.EXPECTED_COLUMN.fullmatch(name):
            paths[name] = ("expected",)
        elif match := promptfoo.METADATA_COLUMN.fullmatch(name):
            paths[name] = ("metadata", match[1])
        elif name.startswith("__"):
            paths[name] = ("metadata", "description") if name.lower() == "__description" else IGNORE
    return paths


def _input_columns(names: list[str], hints: SchemaHints) -> dict[str, Path]:
    whole = [name for name in names if known.bare(name) in known.INPUT]
    if whole:
        return {name: ("input",) for name in whole if not hints.key(("input",), name)}
    parts = {name: known.split_prefix(name) for name in names}
    inputs = {name: ("input", *keys) for name, (prefix, keys, _) in parts.items() if prefix in known.INPUT}
    if any(dotted for prefix, _, dotted in parts.values() if prefix in known.INPUT):
        return inputs
    # `input_text` beside `language` and `answer` is an ordinary column, not LangSmith's prefix.
    others = [name for name in names if name not in inputs and known.fold(name) not in {*known.ID, "metadata"}]
    prefixes = {parts[name][0] for name in others}
    is_langsmith = prefixes & {"output", "outputs"} or prefixes <= {"metadata"}
    return inputs if is_langsmith and not any(hints.key(("input",), name) for name in inputs) else {}


def _schema_columns(field: str, names: list[str], placed: dict[str, Path], hints: SchemaHints) -> dict[str, Path]:
    return {name: (field, key) for name in names if name not in placed and (key := hints.key((field,), name))}


def _side_columns(names: list[str], taken: set[str], *, names_input: bool) -> dict[str, Path]:
    """The id, the metadata and the extras."""
    folded = {name: known.fold(name) for name in names}
    paths: dict[str, Path] = {}
    for name, word in folded.items():
        prefix, keys, dotted = known.split_prefix(name)
        if word == "id" or (word in known.ID and "id" not in folded.values()):
            paths[name] = IGNORE if "id" in taken else ("id",)
        elif word == "metadata":
            paths[name] = ("metadata",)
        elif prefix == "metadata" and (dotted or "metadata" not in folded.values()):
            paths[name] = ("metadata", *keys)
        elif word in known.EXTRAS and (names_input or word != "tools"):
            paths[name] = IGNORE if known.EXTRAS[word] in taken else (known.EXTRAS[word],)
    return paths


def _answer_columns(names: list[str], hints: SchemaHints, *, names_input: bool) -> dict[str, tuple[int, Path]]:
    in_schema = _schema_columns("expected", names, {}, hints)
    found = {name: (_DOTTED, in_schema[name]) if name in in_schema else _rank(name, names_input) for name in names}
    return {name: answer for name, answer in found.items() if answer}


def _rank(name: str, names_input: bool) -> tuple[int, Path] | None:
    word = known.bare(name)
    prefix, keys, dotted = known.split_prefix(name)
    if word in known.EXPECTED:
        return _STATED, ("expected",)
    if dotted and prefix in known.EXPECTED:
        return _DOTTED, ("expected", *keys)
    # Without `input_` columns, `output_format` is more likely an instruction than an answer.
    if prefix in ("output", "outputs") and names_input:
        return _PREFIXED, ("expected", *keys)
    if word in known.ANSWER:
        return _ANSWER, ("expected",)
    if prefix in ("expected", "correct", "gold", "golden", "ideal"):
        return _PREFIXED, ("expected", *keys)
    if word in known.LIKELY_ANSWER or word.endswith(("answer", "expected")) or word.startswith("expected"):
        return _LIKELY, ("expected",)
    return None


def _shape(paths: dict[str, Path], names_input: bool) -> str:
    if not names_input:
        return "plain"
    words = {known.fold(name) for name in paths}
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
