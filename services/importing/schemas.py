"""What a dataset's item schema says about one field: its type and how its keys are spelled."""

from collections.abc import Iterator
from typing import Any

from services.importing.names import fold

Path = tuple[str, ...]

_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


class SchemaHints:
    def __init__(self, schema: dict[str, Any] | None) -> None:
        self._root = schema if isinstance(schema, dict) else {}

    def types(self, path: Path) -> set[str]:
        found: set[str] = set()
        for schema in self._at(path):
            stated = schema.get("type", [])
            found.update([stated] if isinstance(stated, str) else stated)
            values = [schema["const"]] if "const" in schema else schema.get("enum", [])
            found.update(_TYPE_NAMES.get(type(value), "null") for value in values)
        return found

    def key(self, path: Path, name: str) -> str | None:
        """The schema's spelling of a key of the object at `path`, if it has that key."""
        keys = [key for schema in self._at(path) for key in schema.get("properties", {})]
        return name if name in keys else next((key for key in keys if fold(key) == fold(name)), None)

    def respell(self, path: Path) -> Path:
        spelled = path[:1]
        for name in path[1:]:
            spelled += (self.key(spelled, name) or name,)
        return spelled

    def _at(self, path: Path) -> list[dict[str, Any]]:
        schemas = list(self._branches(self._root, set()))
        for name in path:
            seen: set[int] = set()
            children = [schema.get("properties", {}).get(name) for schema in schemas]
            schemas = [branch for child in children for branch in self._branches(child, seen)]
        return schemas

    def _branches(self, schema: Any, seen: set[int]) -> Iterator[dict[str, Any]]:
        """A schema, and those that it combines or refers to within the same document."""
        if not isinstance(schema, dict) or id(schema) in seen:
            return
        seen.add(id(schema))
        yield schema
        combined = [branch for word in ("allOf", "anyOf", "oneOf") for branch in schema.get(word, [])]
        for branch in [*combined, self._referred(schema.get("$ref", ""))]:
            yield from self._branches(branch, seen)

    def _referred(self, reference: str) -> Any:
        found: Any = self._root if reference.startswith("#") else None
        for step in reference.split("/")[1:]:
            found = found.get(step) if isinstance(found, dict) else None
        return found
