"""What is known of a column: from its name, from the dataset's item schema, and from the user's own mapping."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

from pydantic import TypeAdapter, ValidationError

from models import jsontext
from models.schemas.imports import Column, Columns
from services.core.errors import Invalid
from services.datasets.importing.problems import listed, quoted

INPUT = {"input", "inputs"}
EXPECTED = {"expected", "expectedoutput", "expectedoutputs", "output", "outputs", "target", "ideal"}
# In OpenAI evals and Inspect, a list under these names means that any one of its texts is right.
ANY_OF = {"ideal", "target"}
ANSWER = {
    *("answer", "answers", "answerkey", "answertext", "correctanswer", "rightanswer", "idealanswer", "goldanswer"),
    *("expectedanswer", "expectedresponse", "expectedresult", "expectedreply", "expectedvalue", "expectedoutcome"),
    *("gold", "goldenanswer", "groundtruth", "groundtruths", "referenceanswer", "referenceoutput", "referenceoutputs"),
    "bestanswer",
}
# "Answer" in other languages, as `fold` gives it.
_TRANSLATED = {
    *("re\u0301ponse", "antwort", "respuesta", "resposta", "risposta", "antwoord", "cevap", "ответ", "答案", "回答"),
}
# A name with one of these words may hold an answer, right or wrong.
ANSWER_WORDS = {
    *("answer", "answers", "response", "responses", "reply", "replies", "output", "outputs", "solution", "solutions"),
    *_TRANSLATED,
}
# With one of these as well, it is not the right one.
NOT_RIGHT = {
    *("incorrect", "wrong", "bad", "rejected", "actual", "generated", "predicted", "previous", "old", "current"),
    *("bot", "chatbot", "ai", "llm", "gpt"),
}
# These are the answer only in a file that has no better candidate.
LIKELY_ANSWER = {
    *("label", "labels", "reference", "references", "response", "reply", "solution", "completion", "result"),
    *("correct", "truth", "outputtext", "targettext", *_TRANSLATED),
}
QUESTION = {
    *("question", "query", "prompt"),
    *("frage", "pregunta", "pergunta", "domanda", "vraag", "soru", "вопрос", "问题", "質問"),
}
# Beside a question, these are written for people, and often give the answer away.
REMARKS = {"note", "notes", "remark", "remarks", "comment", "comments", "explanation", "rationale"}
# Beside a question, these number the rows. As part of the input, a new row would unpair all those below it.
NUMBERING = {"#", "no", "no.", "nr", "nr.", "row", "case#", "test#"}
ID = {"id", "exampleid"}
EXTRAS = {"recordedholds": "recorded_holds", "tools": "tools", "worldstate": "world_state", "mustpass": "must_pass"}
# Columns that only a tool's own export has.
LANGFUSE_EXPORT = {"projectid", "datasetid", "datasetname", "sourcetraceid", "sourceobservationid"}
# Seeing one of these in a row suggests that the row is the header.
HEADINGS = INPUT | EXPECTED | ANSWER | LIKELY_ANSWER | ID | QUESTION | {"metadata", "text"}
_PREFIXED = re.compile(r"([a-z_]+?)\.(.+)|([a-z]+)[_ ]+(.+)", re.IGNORECASE | re.DOTALL)
Path = tuple[str, ...]
_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
Convert = Callable[[str], Any]
_NUMBER = re.compile(r"([+-]?)0*(\d+)(\.\d+)?([eE][+-]?\d+)?", re.ASCII)
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
IGNORE: Path = ("ignore",)
_NESTED = ("input", "expected", "metadata")
_FLAT = ("id", "ignore", *EXTRAS.values())
_MAX_DEPTH = 32
_COLUMNS: TypeAdapter[Columns] = TypeAdapter(Columns)


def fold(name: str) -> str:
    """The same for `expectedOutput`, `EXPECTED_OUTPUT` and `Expected output`, and for a Turkish `İD`."""
    return re.sub(r"[\s_\-\u0307]+", "", unicodedata.normalize("NFD", name).casefold()).replace("ı", "i")


def bare(name: str) -> str:
    """Folded, and without the remarks that people add to a heading: `Answer (optional):`."""
    return fold(re.sub(r"\([^()]*\)|[:*?]", "", name))


def words(name: str) -> list[str]:
    """Each folded: `Incorrect Answers`, `incorrect_answers` and `incorrectAnswers` give the same two."""
    return [fold(word) for word in re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))]


def is_question(name: str) -> bool:
    """`Question`, and also `Customer question` or `user_query`."""
    return bare(name).endswith(tuple(QUESTION))


def is_capitalised(name: str) -> bool:
    """`Question` and `INPUT_QUESTION` are a heading's style. In `firstName` or `input_SKU`, case is part of the key."""
    letters = name.lstrip("_")
    return letters[:1].isupper() and not any(a.islower() and b.isupper() for a, b in pairwise(letters))


def split_prefix(name: str) -> tuple[str, tuple[str, ...], bool]:
    """The folded first word, the path after it, and whether a dot parted them: `input.a.b`, `output_text`."""
    match = _PREFIXED.fullmatch(name)
    if match is None:
        return "", (), False
    if match[1]:
        return fold(match[1]), tuple(match[2].split(".")), True
    return fold(match[3]), (match[4],), False


def is_heading(name: str) -> bool:
    prefix, _, dotted = split_prefix(name)
    is_part = prefix in {"input", "output", "expected", "metadata"} and (dotted or " " not in name)
    return is_part or name.startswith("__") or bare(name) in HEADINGS


class SchemaHints:
    def __init__(self, schema: dict[str, Any] | None) -> None:
        self._root = schema if isinstance(schema, dict) else {}

    def types(self, path: Path) -> set[str]:
        found: set[str] = set()
        for schema in self._at(path):
            stated = schema.get("type", [])
            found.update([stated] if isinstance(stated, str) else stated)
            values = [schema["const"]] if "const" in schema else schema.get("enum", [])
            found.update(_TYPE_NAMES.get(type(value), "null") for value in values)
        return found

    def key(self, path: Path, name: str) -> str | None:
        """The schema's spelling of a key of the object at `path`, if it has that key."""
        keys = [key for schema in self._at(path) for key in schema.get("properties", {})]
        return name if name in keys else next((key for key in keys if fold(key) == fold(name)), None)

    def respell(self, path: Path) -> Path:
        spelled = path[:1]
        for name in path[1:]:
            spelled += (self.key(spelled, name) or name,)
        return spelled

    def _at(self, path: Path) -> list[dict[str, Any]]:
        schemas = list(self._branches(self._root, set()))
        for name in path:
            seen: set[int] = set()
            children = [schema.get("properties", {}).get(name) for schema in schemas]
            schemas = [branch for child in children for branch in self._branches(child, seen)]
        return schemas

    def _branches(self, schema: Any, seen: set[int]) -> Iterator[dict[str, Any]]:
        """A schema, and those that it combines or refers to within the same document."""
        if not isinstance(schema, dict) or id(schema) in seen:
            return
        seen.add(id(schema))
        yield schema
        combined = [branch for word in ("allOf", "anyOf", "oneOf") for branch in schema.get(word, [])]
        for branch in [*combined, self._referred(schema.get("$ref", ""))]:
            yield from self._branches(branch, seen)

    def _referred(self, reference: str) -> Any:
        found: Any = self._root if reference.startswith("#") else None
        for step in reference.split("/")[1:]:
            found = found.get(step) if isinstance(found, dict) else None
        return found


class ShownNumber(str):
    """The text of a workbook's number cell, which remembers its number in case a number is wanted."""

    number: float

    def __new__(cls, text: str, number: float) -> Self:
        shown = super().__new__(cls, text)
        shown.number = number
        return shown


def to_number(text: str) -> Any:
    if isinstance(text, ShownNumber):
        return text.number
    match = _NUMBER.fullmatch(re.sub(r"^([+-]?)\.", r"\g<1>0.", text.strip().replace("−", "-")))
    if match is None:
        raise ValueError("a number; write it like 1234.5, with no unit or thousands separator")
    try:
        return jsontext.loads("".join(match.groups("")).lstrip("+"))
    except ValueError:
        raise ValueError("a number that JSON can hold; make it smaller") from None


def to_integer(text: str) -> int:
    number = to_number(text)
    if number != int(number):
        raise ValueError("a whole number; remove its decimals")
    return int(number)


def to_boolean(text: str) -> bool:
    try:
        return _BOOLEANS[text.strip().lower()]
    except KeyError:
        raise ValueError("true or false; write one of those") from None


def to_json(text: str) -> Any:
    try:
        return jsontext.loads(text.lower() if text in ("TRUE", "FALSE") else text)
    except ValueError:
        raise ValueError("valid JSON; correct it, or give the column the type text") from None


def any_of(answers: Any) -> Any:
    """A list as several right answers. An empty one is no answer, and anything else is the only one."""
    if not isinstance(answers, list):
        return answers
    return {"any_of": answers} if answers else None


def to_any_of(text: str) -> Any:
    """A cell with several right answers: a JSON list, or texts between semicolons or on lines of their own."""
    value = structure_or_text(text)
    return any_of([*filter(None, map(str.strip, re.split(r"[;\n]", text)))] if isinstance(value, str) else value)


def structure_or_text(text: str) -> Any:
    """An object or a list if the cell holds one; anything else stays text."""
    return exported_value(text) if text.lstrip().startswith(("{", "[")) else str(text)


def exported_value(text: str) -> Any:
    """A cell of an export that writes text bare and all else as JSON. No exporter writes the number 1.1 as 1.10."""
    try:
        value = jsontext.loads(text)
    except ValueError:
        return str(text)
    return str(text) if isinstance(value, float) and repr(value) != text else value


BY_NAME: dict[str, Convert] = {
    "text": str,
    "string": str,
    "number": to_number,
    "integer": to_integer,
    "boolean": to_boolean,
    "json": to_json,
    "any_of": to_any_of,
}


def for_json_types(types: set[str]) -> Convert | None:
    """The conversion for a value that a schema allows to be of these types; None if the schema does not say."""
    types = types - {"null"}
    if not types:
        return None
    if "string" in types:
        return str
    if types == {"integer", "number"}:
        return to_number
    return BY_NAME.get(min(types), to_json) if len(types) == 1 else to_json


@dataclass(frozen=True, slots=True)
class Choice:
    column: str
    path: Path | None
    # The name of its type, if it is given one.
    type: str | None


class ColumnMapping:
    def __init__(self, columns: Columns | None) -> None:
        self._columns = columns or {}
        self._choices = {name: _parse(name, choice) for name, choice in self._columns.items()}
        self._folded = {fold(name): choice for name, choice in self._choices.items()}
        # Once the user has said where a field comes from, no other column is guessed into it.
        self.fields = {choice.path[0] for choice in self._choices.values() if choice.path}
        # The names that may be paths into a JSON row.
        self.dotted = [name for name in self._choices if "." in name]

    def __bool__(self) -> bool:
        return bool(self._choices)

    def get(self, name: str) -> Choice | None:
        return self._choices.get(name) or self._folded.get(fold(name))

    def inputs(self) -> dict[str, Path]:
        return {name: each.path for name, each in self._choices.items() if each.path and each.path[0] == "input"}

    def with_defaults(self, places: dict[str, str]) -> "ColumnMapping":
        """Adds the places that are for columns and fields which this mapping leaves open."""
        taken = self.fields - {"ignore"}
        defaults = {
            name: to for name, to in places.items() if not self.get(name) and re.split("[.:]", to)[0] not in taken
        }
        return ColumnMapping(defaults | self._columns)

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
    if kind and kind not in BY_NAME:
        raise _bad(name, f"{quoted(kind)} is not a type; use text, number, integer, boolean, json or any_of.")
    return Choice(name, _path(name, to) if to or not kind else None, kind or None)


def path_text(path: Path) -> str:
    """As a mapping writes it, with a backslash before each dot that is part of a key."""
    return ".".join(key.replace(".", "\\.") for key in path)


def _path(name: str, to: str) -> Path:
    field, *keys = (key.replace("\\.", ".") for key in re.split(r"(?<!\\)\.", to))
    field = field.lower()
    if (field in _NESTED and all(keys) and len(keys) < _MAX_DEPTH) or (field in _FLAT and not keys):
        return (field, *keys)
    fields = f"input, expected or metadata (each may go on as input.KEY), id, {', '.join(EXTRAS.values())} or ignore"
    raise _bad(name, f"{quoted(to)} is not a field; use {fields}.")


def _bad(name: str, problem: str) -> Invalid:
    return Invalid(f"in the mapping of {quoted(name)}, {problem}", field="columns")
