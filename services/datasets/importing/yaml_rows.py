"""Rows from YAML. As in an eval file, `no`, `2024-01-01`, `007` and `12:30` stay text."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, TextIO

import yaml

from models import jsontext
from services.core.errors import TooLarge
from services.datasets.importing import problems
from services.datasets.importing.json_rows import WRAPPERS, JsonRows
from services.datasets.importing.problems import MEGABYTE, bad_line
from shipworthy.evalfile.aliases import Size, expanded_size

# The parser holds the whole document, and is slow.
MAX_CHARACTERS = 16 * MEGABYTE
# Beyond one for each character of its rows as JSON. A file without aliases cannot hold this many.
MAX_VALUES = 10_000_000
_SCALARS = {
    "null": r"(?i:null)|~|",
    "bool": r"(?i:true|false)",
    "int": r"-?(0|[1-9][0-9]*)",
    "float": r"-?(0|[1-9][0-9]*|(?=\.))(\.[0-9]+)?([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(rf"(?:{pattern})\Z")) for tag, pattern in _SCALARS.items()]
    }


def read_yaml(text: TextIO, is_field: Callable[[str], bool]) -> JsonRows:
    """Each document is a row, a list of rows, or a mapping that holds them under a key such as `cases` or `tests`."""
    source = text.read(MAX_CHARACTERS + 1)
    if len(source) > MAX_CHARACTERS:
        raise TooLarge(f"A YAML file may be at most {MAX_CHARACTERS // MEGABYTE} MB; convert it to JSONL.")
    line, size, values = 1, 0, 0
    try:
        loader = _Loader(source)
        while loader.check_node():
            measured: dict[yaml.Node, Size] = {}
            for node in _row_nodes(loader.get_node(), is_field):
                line = node.start_mark.line + 1
                # Measured first, since the library copies each merged mapping's entries, and merges of merges multiply.
                if (values := values + expanded_size(node, measured).values) > MAX_VALUES + size:
                    raise TooLarge(f"The file's aliases expand to more than {MAX_VALUES:,} values.", line=line)
                row = _as_json(loader.construct_document(node), line)
                size += len(row)
                problems.check_file_size(size)
                yield line, jsontext.loads(row)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else line
        raise bad_line(line, f"this is not valid YAML ({error.problem}); correct it and import again.") from None
    except (yaml.YAMLError, ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise bad_line(line, "this YAML holds something that JSON cannot; write it as text in quotes.") from None


def _row_nodes(node: yaml.Node | None, is_field: Callable[[str], bool]) -> Iterator[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        parts = {key.value: value for key, value in node.value if isinstance(key, yaml.ScalarNode)}
        lists = [value for key, value in parts.items() if key in WRAPPERS and isinstance(value, yaml.SequenceNode)]
        if len(lists) == 1 and not any(map(is_field, parts)):
            node = lists[0]
    if isinstance(node, yaml.SequenceNode):
        yield from node.value
    elif node is not None and node.value != "":
        yield node


def _as_json(value: Any, line: int) -> str:
    """Piece by piece, since a few aliases can stand for gigabytes."""
    pieces, size = [], 0
    for piece in json.JSONEncoder(ensure_ascii=False).iterencode(value):
        pieces.append(piece)
        if (size := size + len(piece)) > problems.MAX_ROW_CHARACTERS:
            raise problems.row_too_long(line)
    return "".join(pieces)
