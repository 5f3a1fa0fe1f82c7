"""YAML as JSON values, with the line of each.

Only what JSON would read as a number, a boolean or null is one. So `no`, `2024-01-01`, `007` and `12:30` stay text.
"""

import json
import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from shipworthy.errors import ShipworthyError

_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
# Inside `{...}` or `[...]`, YAML would take the braces of `${NAME}` for its own.
_OPEN, _CLOSE = "\ue000", "\ue001"
_MOST_VALUES = 1_000_000


class Document:
    def __init__(self, path: Path, text: str | None = None) -> None:
        """Parses the file, or `text` in its place."""
        self.path = path
        self._lines: dict[str, int] = {}
        self._values = 0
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
        self._environment = environment
        try:
            return None if self.root is None else self._value(self.root, "")
        except RecursionError:
            raise self.error("", "an alias contains itself.") from None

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
        self._values += 1
        if self._values > _MOST_VALUES:
            raise self.error("", "the file's aliases expand to more than a million values.")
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
            return _VARIABLE.sub(lambda match: self._variable(match, field), text)
        if node.style:
            return text
        if text.lower() in _WORDS:
            return _WORDS[text.lower()]
        if _NUMBER.fullmatch(text) and math.isfinite(float(text)):
            return json.loads(text)
        return text

    def _variable(self, match: re.Match[str], field: str) -> str:
        escaped, name, default = match.groups()
        if escaped or (field == "agent.command" and (name == "PORT" or name.startswith("SHIPWORTHY_AGENT_"))):
            return match[0].removeprefix("$") if escaped else match[0]
        value = (self._environment or {}).get(name)
        if value is None and default is None:
            raise self.error(field, f"the environment has no {name}; set it, or write ${{{name}:-default}}.")
        return value or default or ""


def environment_of(document: Document) -> dict[str, str]:
    """The values in the agent's `env_file`, overridden by this process's environment."""
    raw = document.values()
    agent = raw.get("agent") if isinstance(raw, dict) else None
    name = agent.get("env_file") if isinstance(agent, dict) else None
    if not isinstance(name, str):
        return dict(os.environ)
    from dotenv import dotenv_values

    file = document.path.parent / name
    if not file.is_file():
        raise document.error("agent.env_file", f"there is no file {name}.")
    values = dotenv_values(file, encoding="utf-8-sig")
    return {key: value for key, value in values.items() if value is not None} | dict(os.environ)
