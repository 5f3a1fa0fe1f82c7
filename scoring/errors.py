"""The ways in which scoring says no, and reading a user's config so that each fault names its field."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError


class Malformed(ValueError):
    """Something a user wrote is wrong. `field` is a dotted path into it, empty for the whole."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(field, message)
        self.field = field
        self.message = message

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message

    def under(self, parent: str) -> "Malformed":
        """The same fault, as seen from the document that holds this one at `parent`."""
        return Malformed(subfield(parent, self.field), self.message)


class Undecidable(Exception):
    """A pattern or a schema ran out of time or depth, so the value neither fits nor misfits."""


class CallFailed(Exception):
    """A model or the user's code gave no answer that can be used. The message is safe to show."""


@contextmanager
def at(field: str) -> Iterator[None]:
    """What is found malformed in the block lies under this field."""
    try:
        yield
    except Malformed as error:
        raise error.under(field) from None


def subfield(*parts: object) -> str:
    return ".".join(str(part) for part in parts if part != "")


class Config(BaseModel):
    """Settings that a user writes. Unknown keys are refused, and nothing is coerced."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _name_the_known_keys(cls, given: Any) -> Any:
        if isinstance(given, dict) and (unknown := [key for key in given if key not in cls.model_fields]):
            place = {"key": str(unknown[0])[:200], "keys": ", ".join(cls.model_fields)}
            raise PydanticCustomError("unknown_key", "This key is unknown; the keys are: {keys}.", place)
        return given


C = TypeVar("C", bound=Config)


def form(**hints: Any) -> Any:
    """How the pages show a field, as in `Annotated[str, form(widget="text")]`. web/forms.py lists the hints."""
    return Field(json_schema_extra={"x-form": hints})


def validated(config_class: type[C], written: Any) -> Any:
    """`written` as an instance of that class. Raises Malformed."""
    try:
        return config_class.model_validate(written)
    except ValidationError as invalid:
        # A union reports an error for each of its sides. The one that got furthest is the one that was meant.
        found = [(_path_in(written, error), error) for error in invalid.errors(include_url=False)]
        path, error = max(found, key=lambda each: len(each[0]) if each[0][: len(found[0][0])] == found[0][0] else -1)
        raise Malformed(subfield(*path), _in_words(error)) from None


def _path_in(value: Any, error: ErrorDetails) -> list[object]:
    """Where the error lies, without the names that pydantic gives to the sides of a union."""
    path: list[object] = []
    for part in error["loc"]:
        if (isinstance(value, dict) and part in value) or (isinstance(value, list) and isinstance(part, int)):
            path.append(part)
            value = value[part]  # type: ignore[index]
    context = error.get("ctx", {})
    inside = error["loc"][-1] if error["type"] == "missing" else context.get("key", context.get("discriminator"))
    return path if inside is None else [*path, str(inside).strip("'")]


def _in_words(error: ErrorDetails) -> str:
    context, given = error.get("ctx", {}), error["input"]
    if choices := context.get("expected_tags") or (error["type"] == "literal_error" and context["expected"]):
        listed = choices.replace("'", "").replace(" or ", ", ")
        return f"Give one of {listed}, not {json.dumps(str(context.get('tag', given))[:100])}."
    if error["type"] in ("missing", "union_tag_not_found"):
        return "Fill this in."
    if error["type"] == "string_type" and isinstance(given, int | float):
        return f"Give text, not {json.dumps(given)}; put it in quotes."
    if error["type"] in ("model_type", "model_attributes_type", "dict_type"):
        return "Give an object."
    said = error["msg"].removeprefix("Value error, ").replace(" after validation", "")
    return said.replace("Input should", "It should").rstrip(".") + "."
