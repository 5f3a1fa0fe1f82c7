"""A run's config, which notes the keys that the agent's code reads.

An override of a key that is never read changes nothing, and the platform says so.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

SECTIONS = ("models", "prompts", "params")


def merge_config(*configs: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Later configs win, key by key."""
    return {
        section: {key: value for config in configs for key, value in (config.get(section) or {}).items()}
        for section in SECTIONS
    }


class Record(dict[str, Any]):
    """A JSON object whose keys can also be read as attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def _reads_one(method: Callable[..., Any]) -> Any:
    def read(self: Section, key: str, *default: Any) -> Any:
        if key in self:
            self._read.add(key)
        return method(self, key, *default)

    return read


def _reads_all(method: Callable[..., Any]) -> Any:
    def read(self: Section, *arguments: Any) -> Any:
        self._read.update(dict.keys(self))
        return method(self, *arguments)

    return read


class Section(Record):
    """Models, prompts or params. A real dict, so that it can be passed to any library."""

    def __init__(self, *values: Any) -> None:
        super().__init__(*values)
        self._read: set[str] = set()

    __getitem__ = _reads_one(dict.__getitem__)
    get = _reads_one(dict.get)
    pop = _reads_one(dict.pop)
    setdefault = _reads_one(dict.setdefault)

    # Overriding __iter__ also turns off the shortcut by which `**`, `|` and dict() copy a dict unseen.
    __iter__ = _reads_all(dict.__iter__)
    __repr__ = _reads_all(dict.__repr__)
    __eq__ = _reads_all(dict.__eq__)
    copy = _reads_all(dict.copy)
    items = _reads_all(dict.items)
    values = _reads_all(dict.values)

    def __reduce__(self) -> tuple[Any, ...]:
        return Section, (dict(self),)


class Config(Record):
    models: Section
    prompts: Section
    params: Section
    # Of one that `LiveConfig` gave: the version that it belongs to.
    version: int | None = None

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Config:
        return cls({section: Section(values.get(section) or {}) for section in SECTIONS})

    def keys_read(self) -> list[str]:
        return sorted(f"{section}.{key}" for section in SECTIONS for key in getattr(self[section], "_read", ()))
