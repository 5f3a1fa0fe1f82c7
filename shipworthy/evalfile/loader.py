"""Reading and checking an eval file."""

import hashlib
import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from shipworthy.errors import ShipworthyError
from shipworthy.evalfile import repository
from shipworthy.evalfile.document import Document, environment_of
from shipworthy.evalfile.schema import EvalPart, FileSpec

_DATA_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx", ".txt", ".gz", ".parquet", ".yaml", ".yml")
NOT_A_NUMBER = "this must be a plain number, such as 0.9"
_PLAINER = {
    "extra_forbidden": "there is no such field",
    "float_parsing": NOT_A_NUMBER,
    "missing": "this is required",
    "model_type": "this must be a mapping of fields",
    "string_pattern_mismatch": "write it as FILE.py:NAME, such as agent.py:agent",
    "string_type": "this must be text; put it in quotes",
}


@dataclass(frozen=True)
class EvalFile:
    document: Document
    spec: FileSpec
    environment: dict[str, str] = field(repr=False)

    @property
    def folder(self) -> Path:
        return self.document.path.absolute().parent

    @cached_property
    def origins(self) -> list[str]:
        """The id by which a server knows this file, then the ids that it may have had before."""
        identities = filter(None, [self.spec.project, *repository.identities(self.document.path, os.environ)])
        return ["file " + hashlib.sha256(each.encode(errors="replace")).hexdigest()[:32] for each in identities]

    @cached_property
    def project(self) -> str:
        """What the pages call this file: its `project`, or else its repository and its folder there."""
        name = self.spec.project or repository.project_of(self.document.path)
        return "".join(filter(str.isprintable, name))[-200:] or "eval file"

    def branch(self, named: str | None = None) -> str | None:
        """The branch that the file is on, or `named`. None for the main branch."""
        return repository.branch_of(self.folder, os.environ, named)

    def dataset_file(self, part: EvalPart) -> Path | None:
        """The path of an eval's dataset. None if the eval names a stored dataset."""
        path = self.folder / part.dataset
        return path if path.is_file() or "/" in part.dataset or path.suffix.lower() in _DATA_SUFFIXES else None

    def text(self, value: Any, place: str) -> str:
        """A prompt: text, or `{file: path}`."""
        if isinstance(value, str):
            return value
        if not (isinstance(value, dict) and list(value) == ["file"] and isinstance(value["file"], str)):
            raise self.document.error(place, "a prompt is text in quotes, or {file: path}.")
        try:
            return (self.folder / value["file"]).read_text(encoding="utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            cause = getattr(error, "strerror", "it is not UTF-8")
            raise self.document.error(place, f"cannot read {value['file']}: {cause}.") from None


def schema_error(document: Document, invalid: ValidationError, *within: str | int) -> ShipworthyError:
    # A misspelt key also shows as a missing one, and is the better clue.
    first = min(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
    message = _PLAINER.get(first["type"], first["msg"].removeprefix("Value error, "))
    return document.error(".".join(map(str, (*within, *first["loc"]))), f"{message}.")


def load(path: Path) -> EvalFile:
    if path.is_dir():
        path /= "shipworthy.yaml"
    if path.suffix.lower().partition(":")[0] in (".py", ".jsonl", ".csv", ".tsv", ".xlsx"):
        raise ShipworthyError(f"{path} is not an eval file, but one can name it. To write one: shipworthy init")
    document = Document(path)
    environment = environment_of(document)
    try:
        spec = FileSpec.model_validate(document.values(environment))
    except ValidationError as invalid:
        raise schema_error(document, invalid) from None
    file = EvalFile(document, spec, environment)
    prompts = spec.agent.config.prompts
    prompts.update({name: file.text(value, f"agent.config.prompts.{name}") for name, value in prompts.items()})
    for index, part in enumerate(spec.evals):
        if part.name in (earlier.name for earlier in spec.evals[:index]):
            raise document.error(f"evals.{index}.name", "another eval has this name.")
        if (data := file.dataset_file(part)) and not data.is_file():
            raise document.error(f"evals.{index}.dataset", f"there is no file {part.dataset} beside this one.")
    return file
