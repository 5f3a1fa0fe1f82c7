"""An eval's mapping: from an item to the agent's input, and from its output to the part that is compared."""

from typing import Any

from scoring.errors import Config, Malformed, validated
from scoring.scores import Case
from scoring.templates import Template
from scoring.values import lookup, parse_output_path

ITEM_ROOTS = ("item.input", "item.expected", "item.metadata")
# In a check or a rubric, `input` is what the agent was sent.
CASE_ROOTS = (*ITEM_ROOTS, "input")


def item_values(input: Any, expected: Any, metadata: Any) -> dict[str, Any]:  # noqa: A002
    """What `{{ item... }}` reads."""
    optional = {"expected": expected, "metadata": metadata}
    return {"item": {"input": input} | {name: value for name, value in optional.items() if value is not None}}


class _Mapping(Config):
    input: Any = None
    expected: Any = None


class ItemMapping:
    def __init__(self, mapping: dict[str, Any] | None) -> None:
        settings = validated(_Mapping, {} if mapping is None else mapping)
        template, compared = settings.input, settings.expected
        try:
            self._template = None if template is None else Template(template, ITEM_ROOTS)
        except Malformed as error:
            raise error.under("input") from None
        self._compared = () if compared is None else parse_output_path(compared, "expected")

    def input_for(self, input: Any, expected: Any, metadata: Any) -> Any:  # noqa: A002
        """Raises Malformed when the item lacks something that the mapping asks for."""
        if self._template is None:
            return input
        try:
            return self._template.fill(item_values(input, expected, metadata))
        except Malformed as error:
            raise error.under("input") from None

    def case(self, input: Any, expected: Any, metadata: Any, output: Any) -> Case:  # noqa: A002
        """What evaluators are given of one run of an item."""
        sent = self.input_for(input, expected, metadata)
        values = item_values(input, expected, metadata) | {"input": sent}
        return Case(sent, expected, output, self.compared(output), values=values, metadata=metadata)

    def compared(self, output: Any) -> Any:
        """The part of an output that the expected answer describes, or MISSING."""
        return lookup(output, self._compared)
