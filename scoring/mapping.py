"""An eval's mapping: from an item to the agent's input, and from its output to the part that is compared."""

from typing import Any

from scoring.config import read_object
from scoring.errors import Malformed
from scoring.templates import Template
from scoring.values import lookup, parse_output_path

_ROOTS = ("item.input", "item.expected", "item.metadata")


class ItemMapping:
    def __init__(self, mapping: dict[str, Any] | None) -> None:
        settings = read_object({} if mapping is None else mapping, "", ("input", "expected"))
        template, compared = settings.get("input"), settings.get("expected")
        try:
            self._template = None if template is None else Template(template, _ROOTS, namespace="item")
        except Malformed as error:
            raise error.under("input") from None
        self._compared = () if compared is None else parse_output_path(compared, "expected")

    def input_for(self, input: Any, expected: Any, metadata: Any) -> Any:  # noqa: A002
        """Raises Malformed when the item lacks something that the mapping asks for."""
        if self._template is None:
            return input
        item = {"input": input}
        if expected is not None:
            item["expected"] = expected
        if metadata is not None:
            item["metadata"] = metadata
        try:
            return self._template.fill({"item": item})
        except Malformed as error:
            raise error.under("input") from None

    def compared(self, output: Any) -> Any:
        """The part of an output that the expected answer describes, or MISSING."""
        return lookup(output, self._compared)
