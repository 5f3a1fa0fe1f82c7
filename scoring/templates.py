"""JSON with placeholders: a string that is exactly `{{ root.a.b }}` stands for the value at that path."""

import re
from collections.abc import Callable, Collection
from typing import Any

from scoring.errors import Malformed, subfield
from scoring.values import MISSING, lookup, parse_path, refuse_deep, show

_PLACEHOLDER = re.compile(r"\{\{([^{}]*)\}\}")

Filler = Callable[[dict[str, Any]], Any]


class Template:
    """A placeholder must start with one of `roots`, which may be dotted; any other is refused as a slip.

    With a `namespace`, only paths that start with that word are placeholders, and the rest are literal.
    """

    def __init__(self, template: Any, roots: Collection[str], *, namespace: str | None = None) -> None:
        refuse_deep(template)
        self._roots = roots
        self._namespace = namespace
        self._fill = self._compile(template, "")

    def fill(self, values: dict[str, Any]) -> Any:
        """Raises Malformed, naming the path, when a placeholder has no value."""
        return self._fill(values)

    def _compile(self, node: Any, field: str) -> Filler:
        if isinstance(node, dict):
            members = {key: self._compile(child, subfield(field, key)) for key, child in node.items()}
            return lambda values: {key: fill(values) for key, fill in members.items()}
        if isinstance(node, list):
            elements = [self._compile(child, subfield(field, index)) for index, child in enumerate(node)]
            return lambda values: [fill(values) for fill in elements]
        if isinstance(node, str) and (placeholder := _PLACEHOLDER.fullmatch(node)):
            path = placeholder[1].strip()
            if self._namespace in (None, path.partition(".")[0]):
                return self._compile_placeholder(path, field)
        return lambda values: node

    def _compile_placeholder(self, path: str, field: str) -> Filler:
        parts = parse_path(path, field)
        if not any(f"{path}.".startswith(f"{root}.") for root in self._roots):
            raise Malformed(field, f"The placeholder {show(path)} must start with {' or '.join(sorted(self._roots))}.")

        def fill(values: dict[str, Any]) -> Any:
            value = lookup(values, parts)
            if value is MISSING:
                raise Malformed(field, f"There is nothing at {show(path)}.")
            return value

        return fill
