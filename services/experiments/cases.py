"""From an item and an output to the case that evaluators score, and back."""

from typing import Any

from models.shapes.datasets import ItemContent
from scoring.mapping import ItemMapping
from scoring.scores import Case

# The extras of an item that is the copy of a case.
_VALUES, _KEY = "case_values", "case_key"


def case_of(mapping: ItemMapping, item: ItemContent, output: Any) -> Case:
    case = mapping.case(item.input, item.expected, item.metadata, output)
    case.values = item.extras.get(_VALUES, case.values)
    return case


def as_item(case: Case, key: str) -> ItemContent:
    """An item that gives this case again with no mapping, and that remembers the key which its marks go by."""
    return ItemContent(case.input, case.expected, extras={_VALUES: case.values, _KEY: key})


def key_of_copy(item: ItemContent) -> str | None:
    return item.extras.get(_KEY)
