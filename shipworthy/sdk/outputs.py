"""What a capability returns or yields, as the JSON that the server is sent."""

from __future__ import annotations

import dataclasses
import inspect
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

from shipworthy.sdk.context import Hold


class Stream:
    """The pieces that a capability yields. Pieces of text are one answer."""

    def __init__(self) -> None:
        self._began = time.perf_counter()
        self._pieces: list[Any] = []
        self.time_to_first_token: float | None = None

    def whole(self, output: Any, wait: Callable[[Awaitable[Any]], Any]) -> Any:
        """`output` itself, unless it is an iterator, which is read to its end."""
        if isinstance(output, AsyncIterator):
            wait(self._read(output))
        elif isinstance(output, Iterator):
            for piece in output:
                self._add(piece)
        else:
            return output
        others = [piece for piece in self._pieces if not isinstance(piece, str | None)]
        is_generator = inspect.isgenerator(output) or inspect.isasyncgen(output)
        if not others and (self._pieces or is_generator):
            return "".join(filter(None, self._pieces))
        if is_generator:
            raise TypeError(f"a capability may yield only text, not {type(others[0]).__name__}; return a list instead")
        return self._pieces

    async def _read(self, pieces: AsyncIterator[Any]) -> None:
        async for piece in pieces:
            self._add(piece)

    def _add(self, piece: Any) -> None:
        if isinstance(piece, Hold):
            raise piece
        if self.time_to_first_token is None and isinstance(piece, str) and piece:
            self.time_to_first_token = time.perf_counter() - self._began
        self._pieces.append(piece)


def jsonable(value: Any) -> Any:
    """The `default` of `json.dumps` for what agents return."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if (plain := _of_array_library(value)) is not value:
        return plain
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, fallback=_inside_a_model)


def _inside_a_model(value: Any) -> Any:
    if (plain := _of_array_library(value)) is value:
        raise TypeError(f"a {type(value).__name__} cannot be sent as JSON")
    return plain


def _of_array_library(value: Any) -> Any:
    """A value of pandas, NumPy or the like in Python's own types; any other as it is. They are never imported here."""
    kinds = {each.__name__ for each in type(value).__mro__ if each.__module__.partition(".")[0] == "pandas"}
    if kinds & {"NaTType", "NAType"}:
        return None
    if kinds & {"Period", "Interval"}:
        return str(value)
    if "DataFrame" in kinds:
        return (value.reset_index() if _has_labels(value) else value).to_dict("records")
    if "Series" in kinds and _has_labels(value):
        if not value.index.is_unique:
            raise TypeError("a Series has the same label twice; return its .reset_index() instead")
        return {_key(label): each for label, each in value.items()}
    if not hasattr(value, "tolist"):
        return value
    return value.tolist() if kinds else _as_shown(value).tolist()


def _has_labels(table: Any) -> bool:
    """Row numbers, such as those left after a filter, are no part of the data."""
    return table.index.dtype.kind not in "iu" or any(name is not None for name in table.index.names)


def _key(label: Any) -> str:
    plain = json.loads(json.dumps(label, default=jsonable))
    return plain if isinstance(plain, str) else json.dumps(plain)


def _as_shown(array: Any) -> Any:
    """Left alone, NumPy gives a time in nanoseconds as an integer, and the float32 0.1 as 0.10000000149."""
    kind = str(getattr(array, "dtype", ""))
    if kind.endswith("64[ns]"):
        return array.astype(kind.replace("[ns]", "[us]"))
    return array.astype(str).astype(float) if kind in ("float16", "float32") else array
