"""`shipworthy pull`: writes the live config into the eval file and its prompt files, and keeps their comments."""

import copy
import json
import re
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from shipworthy.errors import ShipworthyError
from shipworthy.evalfile.document import Document
from shipworthy.evalfile.loader import EvalFile
from shipworthy.evalfile.writing import as_yaml, without_variables
from shipworthy.hosting.agents import hosted, log_of
from shipworthy.hosting.processes import Place
from shipworthy.runner.server import connected
from shipworthy.sdk.config import merge_config

_PLAIN = re.compile(r"\w[\w./@-]*")


class Editor:
    """Changes values in an eval file, and leaves every other character as it was."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._text = self._original = path.read_text(encoding="utf-8-sig")

    def written_at(self, keys: Sequence[str]) -> Any:
        """A value as the file has it, with any `${NAME}` not filled in."""
        value = Document(self._path, self._text).values()
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def set(self, keys: Sequence[str], value: Any) -> None:
        """Sets a value, written in the most readable way that changes no other."""
        document = Document(self._path, self._text)
        value = without_variables(value)
        wanted = _with(document.values(), keys, value)
        for text in _edits(self._text, document.root, keys, value):
            with suppress(ShipworthyError):
                if json.dumps(Document(self._path, text).values(), sort_keys=True) == json.dumps(
                    wanted, sort_keys=True
                ):
                    self._text = text
                    return
        raise document.error(".".join(keys), "this cannot be changed alone, perhaps for an alias; edit it by hand.")

    def save(self) -> None:
        if self._text != self._original:
            newline = "\r\n" if b"\r\n" in self._path.read_bytes() else "\n"
            self._path.write_text(self._text, encoding="utf-8", newline=newline)


def _with(values: Any, keys: Sequence[str], value: Any) -> Any:
    if not keys:
        return value
    changed = copy.copy(values) or {}
    changed[keys[0]] = _with(changed.get(keys[0]), keys[1:], value)
    return changed


def _edits(text: str, mapping: Any, keys: Sequence[str], value: Any) -> Iterator[str]:
    found = next((pair for pair in mapping.value if pair[0].value == keys[0]), None)
    if found and keys[1:] and isinstance(found[1], yaml.MappingNode):
        yield from _edits(text, found[1], keys[1:], value)
        return
    indent = None if mapping.flow_style else " " * mapping.value[0][0].start_mark.column
    for entry in _entries(keys, value, indent):
        if found:
            yield text[: found[0].start_mark.index] + entry + text[_end(text, found[1]) :]
        elif mapping.flow_style:
            at = _end(text, mapping.value[-1][1]) if mapping.value else mapping.end_mark.index - 1
            yield f"{text[:at]}{', ' if mapping.value else ''}{entry}{text[at:]}"
        else:
            at = (text + "\n").index("\n", _end(text, mapping))
            yield f"{text[:at]}\n{indent}{entry}{text[at:]}"


def _end(text: str, node: Any) -> int:
    """Just past a node's last character. A block's own end lies beyond the comments that follow it."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return len(text[: node.end_mark.index].rstrip())


def _entries(keys: Sequence[str], value: Any, indent: str | None) -> Iterator[str]:
    """Ways to write `a: b: value`. `indent` is None inside braces."""
    key = keys[0] if _PLAIN.fullmatch(keys[0]) else as_yaml(keys[0])
    if keys[1:]:
        for inner in _entries(keys[1:], value, None if indent is None else f"{indent}  "):
            yield f"{key}: {{{inner}}}" if indent is None else f"{key}:\n{indent}  {inner}"
        return
    if isinstance(value, str) and _PLAIN.fullmatch(value):
        yield f"{key}: {value}"
    if isinstance(value, str) and "\n" in value and indent is not None:
        lines = textwrap.indent(value.removesuffix("\n"), f"{indent}  ")
        yield f"{key}: |{'' if value[-1] == chr(10) else '-'}\n{lines}"
    yield f"{key}: {as_yaml(value)}"


def pull_live(file: EvalFile) -> list[str]:
    """Writes the live config back, all of it or none. Returns a line for each thing that it did."""
    with connected() as client:
        live = client.agents.live(file.spec.agent.name)
    ours = merge_config(_declared(file), file.spec.agent.config.model_dump())
    editor, report = Editor(file.document.path), []
    prompt_files: dict[Path, str] = {}
    for group, values in live["config"].items():
        for key, value in values.items():
            if key not in ours[group] or _text(ours[group][key]) != _text(value):
                report.append(_place(file, editor, prompt_files, ("agent", "config", group, key), value))
        report += [f"Kept {group}.{key}, which the live version lacks." for key in ours[group] if key not in values]
    editor.save()
    for path, text in prompt_files.items():
        path.write_text(text, encoding="utf-8")
    return report or [f"The files already hold the config of {file.spec.agent.name} v{live['version']}."]


def _text(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _declared(file: EvalFile) -> dict[str, Any]:
    """The defaults in the agent's code, which the file need not repeat."""
    if file.spec.agent.python is None:
        return {}
    with hosted(file, Place(file.folder, file.environment, log_of(file)), ()) as process:
        return dict(process.ready()["config"]) if process else {}


def _place(file: EvalFile, editor: Editor, prompt_files: dict[Path, str], keys: tuple[str, ...], value: Any) -> str:
    name, written = ".".join(keys[-2:]), editor.written_at(keys)
    if "${" in _text(written).replace("$${", ""):
        return f"Kept {name}, which comes from the environment; the live version has another value."
    if keys[-2] == "prompts" and isinstance(written, dict):
        prompt_files[file.folder / written["file"]] = value
        return f"Wrote {name} to {written['file']}."
    editor.set(keys, value)
    return f"Wrote {name} to {file.document.path.name}."
