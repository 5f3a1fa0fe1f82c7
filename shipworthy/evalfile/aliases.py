"""How much a YAML document stands for once its aliases and merges are written out, found without writing them out."""

from typing import NamedTuple

import yaml


class Size(NamedTuple):
    values: int
    characters: int
    # Of the dotted paths to all its values together.
    path_characters: int


def expanded_size(node: yaml.Node, known: dict[yaml.Node, Size]) -> Size:
    """`known` keeps what is measured, so each node is looked at once. One that holds itself is a RecursionError."""
    if isinstance(node, yaml.ScalarNode):
        return Size(1, len(node.value), 0)
    if node not in known:
        values, characters, path_characters = 1, 0, 0
        for entry in node.value:
            key, value = entry if isinstance(node, yaml.MappingNode) else (None, entry)
            name, inner = expanded_size(key, known) if key else Size(1, 0, 0), expanded_size(value, known)
            values += name.values - 1 + inner.values
            characters += name.characters + inner.characters
            path_characters += inner.path_characters + inner.values * (name.characters + 1)
        known[node] = Size(values, characters, path_characters)
    return known[node]
