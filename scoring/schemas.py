"""Users' JSON Schemas: checked once, then applied with no network, no files and bounded work."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from jsonschema import Draft3Validator, Draft202012Validator, ValidationError
from jsonschema_specifications import REGISTRY as META_SCHEMAS  # type: ignore[import-untyped]
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from scoring.errors import Malformed, Undecidable, subfield
from scoring.schema_budget import Budget, current_budget
from scoring.schema_keywords import bounded, dialect_of, schema_pattern
from scoring.text import shorten
from scoring.values import SHOWN_LENGTH, refuse_deep, show

MAX_PROBLEMS = 5
MAX_SIZE_OF_PATTERNS = 200_000

# What the libraries raise on a schema that satisfies its meta-schema and still makes no sense.
_NONSENSE = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, Unresolvable, ValueError)


class Schema:
    """Draft 2020-12, unless `$schema` names another. Raises Malformed."""

    def __init__(self, schema: Any) -> None:
        refuse_deep(schema)
        token = current_budget.set(Budget(schema))
        try:
            self._validator = _compile(schema)
        except Malformed:
            raise
        except Undecidable:
            raise Malformed("", "The schema is too large or too deep to check; simplify it.") from None
        except _NONSENSE as error:
            raise Malformed("", f"The schema cannot be used: {show(str(error))}.") from None
        finally:
            current_budget.reset(token)

    def problems(self, value: Any) -> list[str]:
        """The first few ways in which a value does not fit; none when it does. Raises Undecidable."""
        token = current_budget.set(Budget(value))
        try:
            return [_describe(error) for error in islice(self._validator.iter_errors(value), MAX_PROBLEMS)]
        except _NONSENSE as error:
            raise Undecidable(f"The schema cannot be applied to this value: {show(str(error))}.") from None
        finally:
            current_budget.reset(token)


def _compile(schema: Any) -> Any:
    dialect = dialect_of(schema, Draft202012Validator)
    _check_against_meta_schema(schema, dialect)
    resource = _specification(dialect).create_resource(schema)
    uri = resource.id() or ""
    # This registry has no way to retrieve anything: it holds the schema and the standard meta-schemas.
    resolver = META_SCHEMAS.with_resource(uri, resource).crawl().resolver(uri)
    _check_references_and_patterns(schema, dialect, resolver)
    return bounded(dialect)(schema, _resolver=resolver)


def _specification(dialect: Any) -> Any:
    return specification_with(dialect.ID_OF(dialect.META_SCHEMA))


def _check_against_meta_schema(schema: Any, dialect: Any) -> None:
    validator = bounded(dialect)(dialect.META_SCHEMA, registry=META_SCHEMAS)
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
            _check_against_meta_schema(schema, dialect_of(schema, dialect))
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
    dialect = dialect_of(schema, dialect)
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
        size += schema_pattern(source).size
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
