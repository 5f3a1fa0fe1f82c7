"""Naming an override by what it changes."""

import json
from typing import Any

from scoring.values import digest

LONGEST_VALUE = 32


def name_of(version: int, config: dict[str, Any], override: dict[str, Any] | None, label: str | None) -> str:
    """As in `v3 + k=5, main=gpt-5.4`. `config` is the version's own, and `label` the user's word for the change."""
    change = label or change_in(config, override)
    return f"v{version} + {change}" if change else f"v{version}"


def change_in(config: dict[str, Any], override: dict[str, Any] | None) -> str:
    changes = ((group, *each) for group, values in (override or {}).items() for each in values.items())
    return ", ".join(f"{key}={_brief(value, config.get(group, {}).get(key))}" for group, key, value in changes)


def _brief(value: Any, before: Any) -> str:
    """A long value is shown from where it starts to differ. Its hash tells apart two that read alike so far."""
    text, old = (
        " ".join((each if isinstance(each, str) else json.dumps(each, ensure_ascii=False)).split())
        for each in (value, before)
    )
    if len(text) <= LONGEST_VALUE:
        return text or '""'
    same = next((at for at, pair in enumerate(zip(text, old, strict=False)) if pair[0] != pair[1]), len(old))
    same = min(same, len(text) - LONGEST_VALUE // 2)
    start = max(text.rfind(" ", 0, same) + 1, same - LONGEST_VALUE // 2)
    shown = "…" * bool(start) + text[start : start + LONGEST_VALUE] + "…" * (start + LONGEST_VALUE < len(text))
    return f'"{shown}" #{digest(value)[:4]}'
