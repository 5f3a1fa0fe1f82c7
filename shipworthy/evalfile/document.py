"""YAML as JSON values, with the line of each.

Only what JSON would read as a number, a boolean or null is one, and a decimal such as `.5`. So `no`, `2024-01-01`,
`007`, `+4712345678` and `12:30` stay text.
"""

import json
import math
import os
import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from shipworthy.errors import ShipworthyError
from shipworthy.evalfile.aliases import Size, expanded_size

_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_DECIMAL = re.compile(r"[-+]?(\.[0-9]+|(0|[1-9][0-9]*)\.[0-9]*)([eE][-+]?[0-9]+)?")
_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
# Inside `{...}` or `[...]`, YAML would take the braces of `${NAME}` for its own.
_OPEN, _CLOSE = "\ue000", "\ue001"
MOST_VALUES = 1_000_000
MOST_CHARACTERS = 32 * 2**20
_TOO_LONG = f"the file's aliases and variables expand to more than {MOST_CHARACTERS // 2**20} MB of text."
_SCHEMA = Path(__file__).parents[1] / "starter" / "shipworthy.schema.json"
_CHOICES = ("anyOf", "oneOf", "allOf")


class Document:
    def __init__(self, path: Path, text: str | None = None) -> None:
        """Parses the file, or `text` in its place."""
        self.path = path
        self._lines: dict[str, int] = {}
        self._characters = 0
        self._environment: Mapping[str, str] | None = None
        try:
            text = path.read_text(encoding="utf-8-sig") if text is None else text
            text = re.sub(r"\$\{([A-Za-z_]\w*(?::-[^}\n]*)?)\}", rf"${_OPEN}\1{_CLOSE}", text)
            self.root = yaml.compose(text, yaml.BaseLoader)
        except FileNotFoundError:
            raise ShipworthyError(f"There is no {path}; name an eval file, or write one: shipworthy init") from None
        except OSError as error:
            raise ShipworthyError(f"Cannot read {path}: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise ShipworthyError(f"{path} is not UTF-8 text; save it as UTF-8.") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise ShipworthyError(f"{path}, line {line}: this is not YAML: {error.problem}.") from None
        except (yaml.YAMLError, RecursionError) as error:
            raise ShipworthyError(f"{path} is not YAML: {str(error).splitlines()[0]}.") from None

    def values(self, environment: Mapping[str, str] | None = None) -> Any:
        """With an environment, each `${NAME}` is filled in from it."""
        self._environment, self._characters = environment, 0
        if self.root is None:
            return None
        try:
            self._check_size(expanded_size(self.root, {}))
            return self._value(self.root, "")
        except RecursionError:
            raise self.error("", "an alias contains itself.") from None

    def _check_size(self, size: Size) -> None:
        if size.values > MOST_VALUES:
            raise self.error("", "the file's aliases expand to more than a million values.")
        # Each value's path is kept too, for its line.
        if size.characters > MOST_CHARACTERS or size.path_characters > 4 * MOST_CHARACTERS:
            raise self.error("", _TOO_LONG)

    def line(self, field: str) -> int:
        """The line of a dotted path, or of the nearest part of it that the file has."""
        while field and field not in self._lines:
            field = field.rpartition(".")[0]
        return self._lines.get(field, 1)

    def error(self, field: str, message: str) -> ShipworthyError:
        place = f"{self.path}, line {self.line(field)}"
        return ShipworthyError(": ".join(filter(None, (place, field, message))))

    def _value(self, node: yaml.Node, field: str) -> Any:
        self._lines.setdefault(field, node.start_mark.line + 1)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, field)
        if isinstance(node, yaml.SequenceNode):
            return [self._value(each, f"{field}.{index}") for index, each in enumerate(node.value)]
        return self._scalar(node, field)

    def _mapping(self, node: yaml.MappingNode, field: str) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self.error(field, 'put quotes around a template, as in "{{ item.input }}".')
            inner = f"{field}.{key.value}".lstrip(".")
            self._lines[inner] = key.start_mark.line + 1
            if key.value in own:
                raise self.error(inner, "this key is given twice; remove one.")
            if key.value != "<<":
                own[key.value] = self._value(value, inner)
                continue
            for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                if not isinstance(source, yaml.MappingNode):
                    raise self.error(inner, "only a mapping can be merged.")
                merged = self._mapping(source, field) | merged
        return merged | own

    def _scalar(self, node: Any, field: str) -> Any:
        text = str(node.value).replace(_OPEN, "{").replace(_CLOSE, "}")
        if self._environment is not None and _VARIABLE.search(text):
            text = _VARIABLE.sub(lambda match: self._variable(match, field), text)
            # A key or a commit's hash may happen to be all digits, and a variable that is empty is not null.
            value = text if node.style else _unquoted(text)
            return text if value is None or isinstance(value, str) or _takes_only_text(field) else value
        return text if node.style else _unquoted(text)

    def _variable(self, match: re.Match[str], field: str) -> str:
        escaped, name, default = match.groups()
        if escaped or (field == "agent.command" and (name == "PORT" or name.startswith("SHIPWORTHY_AGENT_"))):
            return match[0].removeprefix("$") if escaped else match[0]
        value = (self._environment or {}).get(name)
        if value is None and default is None:
            raise self.error(field, f"the environment has no {name}; set it, or write ${{{name}:-default}}.")
        self._characters += len(value or "")
        if self._characters > MOST_CHARACTERS:
            raise self.error(field, _TOO_LONG)
        return value or default or ""


def _unquoted(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if (_NUMBER.fullmatch(text) or _DECIMAL.fullmatch(text)) and math.isfinite(float(text)):
        return json.loads(text) if _NUMBER.fullmatch(text) else float(text)
    return text


@cache
def _schema() -> Any:
    return json.loads(_SCHEMA.read_bytes())


def _takes_only_text(field: str) -> bool:
    """By the eval file's JSON Schema, which also has the fields that only the server checks."""
    root = _schema()

    def options(schema: Any) -> Iterator[dict[str, Any]]:
        if isinstance(schema, dict):
            yield schema
            named = root["$defs"].get(schema.get("$ref", "").rpartition("/")[2])
            for each in (named, schema.get("then"), *(one for key in _CHOICES for one in schema.get(key, ()))):
                yield from options(each)

    found = list(options(root))
    for key in field.split("."):
        inner = [
            each.get("properties", {}).get(key, each.get("items", each.get("additionalProperties"))) for each in found
        ]
        found = [option for each in inner for option in options(each)]
    types = {each.get("type") for each in found}
    return "string" in types and types.isdisjoint({"number", "integer", "boolean"})


def _own_environment() -> dict[str, str]:
    """A launcher that needs a library path for our Python leaves the user's own in LD_LIBRARY_PATH_ORIG."""
    own = dict(os.environ)
    if (original := own.pop("LD_LIBRARY_PATH_ORIG", None)) is None:
        return own
    own.pop("LD_LIBRARY_PATH", None)
    return own | ({"LD_LIBRARY_PATH": original} if original else {})


def environment_of(document: Document) -> dict[str, str]:
    """The values in the agent's `env_file`, overridden by this process's environment."""
    raw = document.values()
    agent = raw.get("agent") if isinstance(raw, dict) else None
    name = agent.get("env_file") if isinstance(agent, dict) else None
    if not isinstance(name, str):
        return _own_environment()
    from dotenv import dotenv_values

    file = document.path.parent / name
    if not file.is_file():
        raise document.error("agent.env_file", f"there is no file {name}.")
    values = dotenv_values(file, encoding="utf-8-sig")
    return {key: value for key, value in values.items() if value is not None} | _own_environment()
