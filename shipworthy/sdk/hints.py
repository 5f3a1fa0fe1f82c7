"""From a type hint to a JSON Schema, and from JSON to a value of that type."""

from __future__ import annotations

import dataclasses
import inspect
import json
import logging
import sys
from typing import Any

from shipworthy.errors import ShipworthyError

log = logging.getLogger("shipworthy")

_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", dict: "object", list: "array"}


class Hint:
    """One type hint. Plain JSON types need no pydantic, so a simple agent loads fast on a bare interpreter."""

    def __init__(self, annotation: Any) -> None:
        self._annotation = annotation
        self._adapter: Any = None
        self._schemas: dict[str, dict[str, Any]] = {"validation": {}, "serialization": {}}
        if any(annotation is anything for anything in (Any, object, inspect.Parameter.empty)):
            return
        if isinstance(annotation, type) and annotation in _JSON_TYPES:
            self._schemas = {mode: {"type": _JSON_TYPES[annotation]} for mode in self._schemas}
        else:
            self._adapt()

    def _adapt(self) -> None:
        try:
            from pydantic import PydanticUserError, TypeAdapter
        except ImportError:
            raise ShipworthyError(
                f"The type hint {self._annotation} needs pydantic 2 in the agent's Python: "
                f"run `{sys.executable} -m pip install 'pydantic>=2'`."
            ) from None
        try:
            adapter = TypeAdapter(_readable(self._annotation))
            self._schemas = {mode: adapter.json_schema(mode=mode) for mode in ("validation", "serialization")}
            self._adapter = adapter
        except PydanticUserError:
            log.warning("%s has no JSON Schema, so its values are passed as plain JSON.", self._annotation)

    @property
    def accepts(self) -> dict[str, Any]:
        return self._schemas["validation"]

    @property
    def returns(self) -> dict[str, Any]:
        return self._schemas["serialization"]

    def parse(self, value: Any) -> Any:
        # JSON mode, so that strict models still take dates and enums in the only form that JSON has for them.
        return self._adapter.validate_json(json.dumps(value)) if self._adapter else value


def _readable(annotation: Any) -> Any:
    """Before Python 3.12 pydantic refuses `typing.TypedDict`, so it gets the backport's equivalent."""
    import typing

    if sys.version_info >= (3, 12):
        return annotation
    if typing.is_typeddict(annotation):
        import typing_extensions

        backport: Any = typing_extensions
        fields = {
            name: _readable(hint) if name in annotation.__required_keys__ else backport.NotRequired[_readable(hint)]
            for name, hint in typing.get_type_hints(annotation).items()
            if annotation not in (hint, *typing.get_args(hint))
        }
        return backport.TypedDict(annotation.__name__, fields)
    if typing.get_origin(annotation) in (list, dict):
        return typing.get_origin(annotation)[tuple(map(_readable, typing.get_args(annotation)))]
    return annotation


def jsonable(value: Any) -> Any:
    """The `default` of `json.dumps` for what agents return."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return value.tolist()
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value)
