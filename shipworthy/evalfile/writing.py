"""Values as text that an eval file reads back as they were."""

import json
import re
from collections.abc import Iterator
from typing import Any


def without_variables(value: Any) -> Any:
    """With each `${NAME}` escaped, so that it stays text."""
    return json.loads(re.sub(r"\$(?=\{[A-Za-z_]\w*(:-[^}]*)?\})", "$$", json.dumps(value)))


def as_yaml(value: Any) -> str:
    """YAML reads JSON, but takes no control characters, and does not join JSON's surrogate pairs."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in text)


def list_entry(fields: dict[str, Any]) -> Iterator[str]:
    """The lines of one entry of a list such as `tests`. The keys must be plain words."""
    for number, (key, value) in enumerate(without_variables(fields).items()):
        start = f"  {' ' if number else '-'} {key}:"
        if isinstance(value, list) and value:
            yield start
            yield from (f"      - {as_yaml(each)}" for each in value)
        else:
            yield f"{start} {as_yaml(value)}"
