"""Recognising an eval file on sight, so that an image can leave out it and its datasets."""

import re
from pathlib import Path

import yaml


def data_files(path: Path) -> list[Path]:
    """The eval file and the datasets that it names; nothing if it is some other YAML."""
    try:
        text = path.read_bytes()
        if not (re.search(rb"\bagent\W?:", text) and re.search(rb"\b(evals|tests)\W?:", text)):
            return []
        document = yaml.load(text, yaml.BaseLoader)
        if not document["agent"].keys() & {"python", "command", "url", "prompt"}:
            return []
        return [path, *(path.parent / each["dataset"] for each in document.get("evals") or [])]
    except (OSError, yaml.YAMLError, LookupError, TypeError, AttributeError):
        return []
