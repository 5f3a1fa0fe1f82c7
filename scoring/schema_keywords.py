"""jsonschema's validators, with every keyword on a budget and the unbounded or inexact ones replaced."""

import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any

from jsonschema import ValidationError, validators
from referencing.jsonschema import lookup_recursive_ref

from scoring.patterns import Pattern
from scoring.schema_budget import current_budget
from scoring.values import as_decimal, canonical, is_number, show

Errors = Iterator[ValidationError]
Keyword = Callable[[Any, Any, Any, Any], Errors]

_ESCAPE_CLASS_OR_DOLLAR = re.compile(r"\\.|\[(?:\\.|[^\]\\])*+\]?|\$", re.DOTALL)


@lru_cache(maxsize=256)
def schema_pattern(source: str) -> Pattern:
    """In a schema, as in JavaScript, `$` does not match before a final newline."""
    return Pattern(_ESCAPE_CLASS_OR_DOLLAR.sub(lambda token: r"\Z" if token[0] == "$" else token[0], source))


def _found(source: str, text: str) -> bool:
    current_budget.get().look()
    return schema_pattern(source).found_in(text)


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
    current_budget.get().spend()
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
    current_budget.get().spend()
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


def _on_budget(keyword: Keyword) -> Keyword:
    def spend_then_check(validator: Any, argument: Any, value: Any, schema: Any) -> Errors:
        current_budget.get().spend()
        return keyword(validator, argument, value, schema)

    return spend_then_check


def _evolve(self: Any, schema: Any, _resolver: Any = None) -> Any:
    """The library's own `evolve` goes back to a stock validator wherever it meets `$schema`."""
    dialect = dialect_of(schema, None)
    return (bounded(dialect) if dialect else type(self))(schema, _resolver=_resolver or self._resolver)


def dialect_of(schema: Any, default: Any) -> Any:
    """The stock validator for the draft that a schema names."""
    if isinstance(schema, dict) and isinstance(schema.get("$schema"), str):
        return validators.validator_for(schema, default=default)
    return default


@cache
def bounded(dialect: Any) -> Any:
    """Our validator class for a stock one."""
    keywords = {name: _on_budget(_REPLACED.get(name, stock)) for name, stock in dialect.VALIDATORS.items()}
    extended = validators.extend(dialect, keywords)  # type: ignore[no-untyped-call]
    extended.evolve = _evolve
    return extended
