"""Users' JSON Schemas: checked once, then applied with no network, no files, and bounded time and memory.

`Schema` is the interface. It runs jsonschema's validators with every keyword charged to a time budget, and with our own
version of each keyword that the library leaves unbounded or inexact. jsonschema-rs cannot replace this: nothing stops
it on a schema whose work doubles with each reference, and it raises on a lone surrogate.
"""

import json
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from fractions import Fraction
from functools import cache, lru_cache
from itertools import islice
from typing import Any

from jsonschema import Draft3Validator, Draft202012Validator, ValidationError, validators
from jsonschema_specifications import REGISTRY as META_SCHEMAS  # type: ignore[import-untyped]
from referencing.exceptions import Unresolvable
from referencing.jsonschema import lookup_recursive_ref, specification_with

from scoring.errors import Malformed, Undecidable, subfield
from scoring.patterns import Pattern
from scoring.text import shorten
from scoring.values import SHOWN_LENGTH, as_decimal, canonical, is_number, refuse_deep, show

MAX_PROBLEMS = 5
MAX_SIZE_OF_PATTERNS = 200_000
# What the libraries raise on a schema that satisfies its meta-schema and still makes no sense.
_NONSENSE = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, Unresolvable, ValueError)

BASE_SECONDS = 1.0
SECONDS_PER_CHARACTER = 20e-6
MAX_SECONDS = 30.0
STEPS_BETWEEN_CHECKS = 8

Errors = Iterator[ValidationError]
Keyword = Callable[[Any, Any, Any, Any], Errors]
_ESCAPE_CLASS_OR_DOLLAR = re.compile(r"\\.|\[(?:\\.|[^\]\\])*+\]?|\$", re.DOTALL)


class Schema:
    """A compiled schema: draft 2020-12, unless `$schema` names another. Raises Malformed."""

    def __init__(self, schema: Any) -> None:
        refuse_deep(schema)
        token = _budget.set(_Budget(schema))
        try:
            self._validator = _compile(schema)
        except Malformed:
            raise
        except Undecidable:
            raise Malformed("", "The schema is too large or too deep to check; simplify it.") from None
        except _NONSENSE as error:
            raise Malformed("", f"The schema cannot be used: {show(str(error))}.") from None
        finally:
            _budget.reset(token)

    def problems(self, value: Any) -> list[str]:
        """The first few ways in which a value does not fit; none when it does. Raises Undecidable."""
        token = _budget.set(_Budget(value))
        try:
            return [_describe(error) for error in islice(self._validator.iter_errors(value), MAX_PROBLEMS)]
        except _NONSENSE as error:
            raise Undecidable(f"The schema cannot be applied to this value: {show(str(error))}.") from None
        finally:
            _budget.reset(token)


def _compile(schema: Any) -> Any:
    dialect = _dialect_of(schema, Draft202012Validator)
    _check_against_meta_schema(schema, dialect)
    resource = _specification(dialect).create_resource(schema)
    uri = resource.id() or ""
    # This registry has no way to retrieve anything: it holds the schema and the standard meta-schemas.
    resolver = META_SCHEMAS.with_resource(uri, resource).crawl().resolver(uri)
    _check_references_and_patterns(schema, dialect, resolver)
    return _bounded(dialect)(schema, _resolver=resolver)


def _specification(dialect: Any) -> Any:
    return specification_with(dialect.ID_OF(dialect.META_SCHEMA))


def _check_against_meta_schema(schema: Any, dialect: Any) -> None:
    validator = _bounded(dialect)(dialect.META_SCHEMA, registry=META_SCHEMAS)
    if error := next(validator.iter_errors(schema), None):
        raise Malformed(_path(error), f"This is not valid JSON Schema: {_message(error)}.")


def _check_references_and_patterns(root: Any, root_dialect: Any, root_resolver: Any) -> None:
    seen: set[int] = set()
    patterns: set[str] = set()
    pending = [(root, root_dialect, root_resolver)]
    while pending:
        schema, dialect, resolver = pending.pop()
        unseen = list(_subschemas(schema, dialect, resolver, seen))
        if unseen and schema is not root:
            # A reference may point where the meta-schema did not look.
            _check_against_meta_schema(schema, _dialect_of(schema, dialect))
        for subschema, subdialect, subresolver in unseen:
            patterns.update(subschema.get("patternProperties", ()))
            if "pattern" in subschema:
                patterns.add(subschema["pattern"])
            for keyword in ("$ref", "$dynamicRef"):
                if keyword in subschema:
                    target = _resolve(subschema[keyword], subresolver)
                    pending.append((target.contents, subdialect, target.resolver))
    _check_patterns(patterns)


def _subschemas(schema: Any, dialect: Any, resolver: Any, seen: set[int]) -> Iterator[tuple[Any, Any, Any]]:
    if not isinstance(schema, dict) or id(schema) in seen:
        return
    seen.add(id(schema))
    dialect = _dialect_of(schema, dialect)
    if dialect is Draft3Validator:
        raise Malformed("$schema", "Draft 3 is not supported; use draft 4 or a later one.")
    yield schema, dialect, resolver
    specification = _specification(dialect)
    for child in specification.subresources_of(schema):
        if isinstance(child, dict):
            yield from _subschemas(child, dialect, resolver.in_subresource(specification.create_resource(child)), seen)


def _check_patterns(sources: set[str]) -> None:
    size = 0
    for source in sorted(sources):
        size += _schema_pattern(source).size
        if size > MAX_SIZE_OF_PATTERNS:
            raise Malformed("", "The schema's patterns are too large together; lower their counts, or use fewer.")


def _resolve(reference: str, resolver: Any) -> Any:
    try:
        target = resolver.lookup(reference)
    except Unresolvable:
        advice = "nothing is fetched, so put what it names under $defs"
        raise Malformed("", f"The reference {show(reference)} is not in this schema; {advice}.") from None
    if not isinstance(target.contents, dict | bool):
        raise Malformed("", f"The reference {show(reference)} points at something that is not a schema.")
    return target


def _describe(error: ValidationError) -> str:
    return f"{_path(error) or 'The value'}: {_message(error)}."


def _path(error: ValidationError) -> str:
    return shorten(subfield(*error.absolute_path), SHOWN_LENGTH)


def _message(error: ValidationError) -> str:
    # The library starts with the value, in Python's spelling and in full, which could crowd out the complaint.
    message, spelled = error.message, repr(error.instance)
    if message.startswith(spelled):
        message = show(error.instance) + message[len(spelled) :]
    return shorten(message, 2 * SHOWN_LENGTH)


class _Budget:
    """The time that one validation may take. It counts processor time, so a busy machine changes no result."""

    def __init__(self, value: Any) -> None:
        self._value = value
        self._steps = 0
        self._started: float | None = None
        self._seconds: float | None = None

    def spend(self) -> None:
        self._steps += 1
        if self._steps % STEPS_BETWEEN_CHECKS == 0:
            self.check()

    def check(self) -> None:
        _refuse_deep_stack()
        now = time.thread_time()
        if self._started is None:
            self._started = now
        if now - self._started > BASE_SECONDS and now - self._started > self._allowed_seconds():
            raise Undecidable("The schema took too long on this value; simplify it.")

    def _allowed_seconds(self) -> float:
        """A large value earns more time. Few checks get this far, so few pay for measuring it."""
        if self._seconds is None:
            self._seconds = min(BASE_SECONDS + SECONDS_PER_CHARACTER * len(json.dumps(self._value)), MAX_SECONDS)
        return self._seconds


_budget: ContextVar[_Budget] = ContextVar("current_budget")


def _refuse_deep_stack() -> None:
    # Stop well before Python does: a RecursionError inside the reference resolver's Rust code becomes a panic.
    try:
        sys._getframe(sys.getrecursionlimit() * 2 // 3)
    except ValueError:
        return
    raise Undecidable("The schema refers to itself without end, or the value is nested too deeply.")


@lru_cache(maxsize=256)
def _schema_pattern(source: str) -> Pattern:
    """In a schema, as in JavaScript, `$` does not match before a final newline."""
    return Pattern(_ESCAPE_CLASS_OR_DOLLAR.sub(lambda token: r"\Z" if token[0] == "$" else token[0], source))


def _found(source: str, text: str) -> bool:
    _budget.get().check()
    return _schema_pattern(source).found_in(text)


def _pattern(validator: Any, source: str, value: Any, schema: Any) -> Errors:
    if isinstance(value, str) and not _found(source, value):
        yield ValidationError(f"{show(value)} does not match {show(source)}")


def _pattern_properties(validator: Any, subschemas: Any, value: Any, schema: Any) -> Errors:
    if isinstance(value, dict):
        for source, subschema in subschemas.items():
            for key in value:
                if _found(source, key):
                    yield from validator.descend(value[key], subschema, path=key)


def _declares(schema: Any, key: str) -> bool:
    return key in schema.get("properties", ()) or any(_found(s, key) for s in schema.get("patternProperties", ()))


def _leftovers(validator: Any, subschema: Any, value: Any, keys: list[Any]) -> Errors:
    for key in keys:
        if subschema is False:
            yield ValidationError("is not allowed here", path=[key])
        else:
            yield from validator.descend(value[key], subschema, path=key)


def _additional_properties(validator: Any, subschema: Any, value: Any, schema: Any) -> Errors:
    if isinstance(value, dict):
        yield from _leftovers(validator, subschema, value, [key for key in value if not _declares(schema, key)])


def _first_error(validator: Any, value: Any, schema: Any) -> ValidationError | None:
    _budget.get().spend()
    return next(validator.descend(value, schema), None)


def _fits(validator: Any, value: Any, schema: Any) -> bool:
    return _first_error(validator, value, schema) is None


def _any_of(validator: Any, branches: list[Any], value: Any, schema: Any) -> Errors:
    return _unless_one_fits((_first_error(validator, value, branch) for branch in branches), value)


def _unless_one_fits(errors: Iterator[ValidationError | None], value: Any) -> Errors:
    """Keeps one error, where the library keeps all: with nested alternatives, those can fill the memory."""
    closest = None
    for error in errors:
        if error is None:
            return
        if closest is None or _closeness(error) > _closeness(closest):
            closest = error
    if closest is not None and _closeness(closest) > (0, False):
        yield closest
    else:
        yield ValidationError(f"{show(value)} is of none of the allowed types")


def _closeness(error: ValidationError) -> tuple[int, bool]:
    """The alternative that got furthest into the value is most likely the one that was meant."""
    return len(error.path), error.validator != "type"


def _one_of(validator: Any, branches: list[Any], value: Any, schema: Any) -> Errors:
    errors = (_first_error(validator, value, branch) for branch in branches)
    yield from _unless_one_fits(errors, value)
    # The search stopped at the first that fits, so these are the alternatives after it.
    if None in errors:
        yield ValidationError(f"{show(value)} fits several alternatives, but must fit exactly one")


def _applied(validator: Any, value: Any, schema: Any) -> Iterator[tuple[Any, Any]]:
    """This schema, then each one within it that applies to the same value, each with its validator."""
    _budget.get().spend()
    if not isinstance(schema, dict):
        return
    yield validator, schema
    targets = [validator._resolver.lookup(schema[key]) for key in ("$ref", "$dynamicRef") if key in schema]
    if "$recursiveRef" in schema:
        targets.append(lookup_recursive_ref(validator._resolver))
    for target in targets:
        yield from _applied(validator.evolve(schema=target.contents, _resolver=target.resolver), value, target.contents)

    inner = [branch for key in ("anyOf", "oneOf") for branch in schema.get(key, ()) if _fits(validator, value, branch)]
    inner += schema.get("allOf", ())
    if isinstance(value, dict):
        inner += [subschema for key, subschema in schema.get("dependentSchemas", {}).items() if key in value]
    if "if" in schema:
        inner += [schema["if"], schema.get("then")] if _fits(validator, value, schema["if"]) else [schema.get("else")]
    for subschema in inner:
        yield from _applied(validator, value, subschema)


def _unevaluated_properties(validator: Any, subschema: Any, value: Any, schema: Any) -> Errors:
    if not isinstance(value, dict):
        return
    keys = list(value)
    for _, applied in _applied(validator, value, schema):
        if "additionalProperties" in applied or (applied is not schema and "unevaluatedProperties" in applied):
            return
        keys = [key for key in keys if not _declares(applied, key)]
    yield from _leftovers(validator, subschema, value, keys)


def _unevaluated_items(validator: Any, subschema: Any, value: Any, schema: Any) -> Errors:
    if not isinstance(value, list):
        return
    indexes = list(range(len(value)))
    for inner, applied in _applied(validator, value, schema):
        # Before 2020-12, a list under `items` did the job of `prefixItems`.
        positional = isinstance(applied.get("items"), list)
        prefix, rest = ("items", "additionalItems") if positional else ("prefixItems", "items")
        if rest in applied or (applied is not schema and "unevaluatedItems" in applied):
            return
        indexes = [index for index in indexes if index >= len(applied.get(prefix, ()))]
        if "contains" in applied:
            indexes = [index for index in indexes if not _fits(inner, value[index], applied["contains"])]
    yield from _leftovers(validator, subschema, value, indexes)


def _unique_items(validator: Any, wanted: bool, value: Any, schema: Any) -> Errors:
    if wanted and isinstance(value, list) and len(set(map(canonical, value))) < len(value):
        yield ValidationError(f"{show(value)} has repeated items")


def _multiple_of(validator: Any, step: float, value: Any, schema: Any) -> Errors:
    if is_number(value) and Fraction(as_decimal(value)) % Fraction(as_decimal(step)):
        yield ValidationError(f"{show(value)} is not a multiple of {show(step)}")


_REPLACED: dict[str, Keyword] = {
    "additionalProperties": _additional_properties,
    "anyOf": _any_of,
    "multipleOf": _multiple_of,
    "oneOf": _one_of,
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "unevaluatedItems": _unevaluated_items,
    "unevaluatedProperties": _unevaluated_properties,
    "uniqueItems": _unique_items,
}


def _charged(keyword: Keyword) -> Keyword:
    def spend_then_check(validator: Any, argument: Any, value: Any, schema: Any) -> Errors:
        _budget.get().spend()
        return keyword(validator, argument, value, schema)

    return spend_then_check


def _evolve(self: Any, schema: Any, _resolver: Any = None) -> Any:
    """The library's own `evolve` goes back to a stock validator wherever it meets `$schema`."""
    dialect = _dialect_of(schema, None)
    return (_bounded(dialect) if dialect else type(self))(schema, _resolver=_resolver or self._resolver)


def _dialect_of(schema: Any, default: Any) -> Any:
    """The stock validator for the draft that a schema names."""
    if isinstance(schema, dict) and isinstance(schema.get("$schema"), str):
        return validators.validator_for(schema, default=default)
    return default


@cache
def _bounded(dialect: Any) -> Any:
    """The stock validator class `dialect`, with our keywords and the budget."""
    keywords = {name: _charged(_REPLACED.get(name, stock)) for name, stock in dialect.VALIDATORS.items()}
    extended = validators.extend(dialect, keywords)  # type: ignore[no-untyped-call]
    extended.evolve = _evolve
    return extended
