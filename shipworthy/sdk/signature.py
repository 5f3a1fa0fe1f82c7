"""A function's parameters and type hints: their JSON Schema, and how a run's input becomes its arguments.

One parameter gets the whole input. Several get the fields of an object, by name. An untyped parameter called `context`
gets the run's context, unless the input has a field of that name, as a retrieval agent's may.
"""

from __future__ import annotations

import inspect
import json
import logging
import sys
import typing
from collections import abc
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from shipworthy.errors import ShipworthyError
from shipworthy.sdk.context import Context, Hold

_NOT_OBJECTS = ("string", "boolean", "integer", "number", "array")
log = logging.getLogger("shipworthy")
_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", dict: "object", list: "array"}


class Signature:
    """Which of a function's parameters take the run's input, and which take its context."""

    def __init__(self, function: Callable[..., Any], fields: frozenset[str] = frozenset()) -> None:
        """`fields` are parameters that take the input whatever they are called."""
        self._function = function
        self._signature = inspect.signature(function)
        everything = self._signature.parameters.values()
        named = [p for p in everything if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        hints = {p.name: resolve_hint(p.annotation, function) for p in named}
        guessed = {name for name, hint in hints.items() if _named_as_context(name, hint, alone=len(named) == 1)}
        self._contexts = [name for name, hint in hints.items() if _typed_as_context(hint) or name in guessed - fields]
        self._inputs = {name: Hint(hint) for name, hint in hints.items() if name not in self._contexts}
        self._required = [p.name for p in named if p.name in self._inputs and p.default is p.empty]
        self._positional = [p for p in named if p.kind is p.POSITIONAL_ONLY]
        self._open = any(p.kind is p.VAR_KEYWORD for p in everything)
        self._whole = self._whole_input_parameter()
        # A typed object takes the whole input, its own `context` field included.
        takes_object = self._whole and self._inputs[self._whole].accepts and not self._whole_is_no_object()
        self._may_be_fields = frozenset() if takes_object else frozenset(guessed - fields)
        self._readings: dict[frozenset[str], Signature] = {}
        self._named_fields = fields
        returned = _without_hold(resolve_hint(self._signature.return_annotation, function))
        self.output_schema = Hint(_joined(returned, function)).returns

    def _whole_input_parameter(self) -> str | None:
        """The parameter that can take the input as it is: the only one, or the only one without a default."""
        candidates = self._required or list(self._inputs)
        return candidates[0] if len(candidates) == 1 else None

    def _by_name(self, value: Any) -> bool:
        """Whether the input's fields are the arguments. `f(question: str)` takes `"Why?"` or `{"question": "Why?"}`."""
        if self._whole is None or self._named_fields:
            return True
        return isinstance(value, dict) and self._whole_is_no_object()

    def _whole_is_no_object(self) -> bool:
        schema = self._inputs[self._whole or ""].accepts
        return all(option.get("type") in (*_NOT_OBJECTS, "null") for option in schema.get("anyOf", [schema]))

    @property
    def input_schema(self) -> dict[str, Any]:
        if not self._inputs:
            return {}
        if self._whole and not self._whole_is_no_object():
            return self._inputs[self._whole].accepts
        fields = {name: dict(hint.accepts) for name, hint in self._inputs.items()}
        definitions = {key: value for field in fields.values() for key, value in field.pop("$defs", {}).items()}
        schema = {
            "type": "object",
            "properties": fields | {name: {} for name in sorted(self._may_be_fields)},
            "required": self._required,
            "additionalProperties": self._open,
        }
        if self._whole:
            schema = {"if": {"type": "object"}, "then": schema, "else": fields[self._whole]}
        return {**schema, "$defs": definitions} if definitions else schema

    def _reading_for(self, value: Any) -> Signature:
        """The signature to bind this input with: a parameter called `context` may be one of the input's fields.

        Given `{question, context}`, `f(question, context)` takes each field, and `f(row, context)` the whole row.
        """
        fields = self._may_be_fields.intersection(value) if isinstance(value, dict) else frozenset()
        if not fields or not all(name in value for name in self._required):
            return self
        if fields not in self._readings:
            self._readings[fields] = Signature(self._function, fields)
        return self._readings[fields]

    def bind(self, value: Any, context: Context) -> tuple[list[Any], dict[str, Any]]:
        if (reading := self._reading_for(value)) is not self:
            return reading.bind(value, context)
        if not self._inputs and not (self._open and isinstance(value, dict)):
            given = {}
        elif not self._by_name(value):
            given = {self._whole or "": value}
        elif isinstance(value, dict):
            given = value
        else:
            raise TypeError(f"the input must be an object with the fields {', '.join(self._inputs)}")
        if clash := next((name for name in self._contexts if name in given), None):
            raise TypeError(f"the input has a field {clash}, but that parameter takes the run's Context; rename one")
        keywords = {name: self._inputs[name].parse(v) if name in self._inputs else v for name, v in given.items()}
        keywords.update(dict.fromkeys(self._contexts, context))
        return [keywords.pop(p.name, p.default) for p in self._positional], keywords


def _typed_as_context(hint: Any) -> bool:
    return hint is Context or Context in typing.get_args(hint)


def _named_as_context(name: str, hint: Any, *, alone: bool) -> bool:
    # A retrieval agent's `context: str` is a field of its input.
    loosely_typed = hint in (inspect.Parameter.empty, Any) or (not alone and _is_dict(hint))
    return name in ("context", "ctx") and loosely_typed and not _typed_as_context(hint)


def _is_dict(hint: Any) -> bool:
    return any((typing.get_origin(option) or option) is dict for option in (hint, *typing.get_args(hint)[:1]))


def resolve_hint(annotation: Any, function: Callable[..., Any]) -> Any:
    """Evaluate a postponed annotation. One that names something imported only for type checkers says nothing."""
    module = sys.modules.get(getattr(function, "__module__", ""))
    names = getattr(inspect.unwrap(function), "__globals__", vars(module) if module else {})
    holder = SimpleNamespace(__annotations__={"it": annotation})
    try:
        return typing.get_type_hints(holder, {"Context": Context, **names}, include_extras=True)["it"]
    except NameError:
        return Any


def _without_hold(hint: Any) -> Any:
    options = typing.get_args(hint)
    if Hold not in options:
        return Any if hint is Hold else hint
    return typing.Union[tuple(option for option in options if option is not Hold)]  # noqa: UP007


def _joined(hint: Any, function: Callable[..., Any]) -> Any:
    """The hint of the whole answer, where the function gives pieces of text."""
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        return str
    streams = (abc.Iterator, abc.Generator, abc.AsyncIterator, abc.AsyncGenerator, abc.AsyncIterable)
    return str if typing.get_origin(hint) in streams and typing.get_args(hint)[:1] == (str,) else hint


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

    def checked(self, value: Any) -> Any:
        """`parse`, which leaves plain types to the server, with those checked too. Raises ValueError."""
        if self._adapter is None and (wanted := self.accepts.get("type")):
            is_whole = isinstance(value, float) and value.is_integer()
            found = "integer" if is_whole else _JSON_TYPES.get(type(value))
            if found != wanted and (found, wanted) != ("integer", "number"):
                raise ValueError(f"it must be of the type {wanted}, not {json.dumps(value)[:200]}")
        return self.parse(value)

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
