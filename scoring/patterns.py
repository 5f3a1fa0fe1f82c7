"""Users' regular expressions, bounded in what they cost to compile and to match."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import regex

from scoring.errors import Malformed, Undecidable
from scoring.values import show

MAX_LENGTH = 10_000
MAX_UNROLLED_SIZE = 20_000
MATCH_SECONDS = 1.0

_syntax: Any = import_module("regex._regex_core")


class Pattern:
    """Raises Malformed when built from a bad pattern, and Undecidable when a match takes too long."""

    def __init__(self, source: str) -> None:
        self.source = source
        if len(source) > MAX_LENGTH:
            raise Malformed("", f"A pattern may have at most {MAX_LENGTH:,} characters.")
        try:
            self.size = _unrolled_size(_parse(source))
            if self.size <= MAX_UNROLLED_SIZE:
                self._compiled = regex.compile(source, cache_pattern=False)
        except RecursionError:
            raise Malformed("", f"The pattern {show(source)} nests too deeply; simplify it.") from None
        except Exception as error:  # Besides its own error, the library raises KeyError and others on odd flags.
            raise Malformed("", f"{show(source)} is not a regular expression: {show(str(error))}.") from None
        if self.size > MAX_UNROLLED_SIZE:
            raise Malformed("", f"The pattern {show(source)} repeats too much; lower its counts, or use * instead.")

    def matches(self, text: str) -> bool:
        """Whether the whole text matches."""
        return self._try(self._compiled.fullmatch, text) is not None

    def found_in(self, text: str) -> bool:
        return self._try(self._compiled.search, text) is not None

    def last_in(self, text: str) -> str | None:
        """The last match's first group, or all of that match if the pattern has no group."""
        found = self._try(lambda *given, **limit: list(self._compiled.finditer(*given, **limit)), text)
        return found[-1][min(1, self._compiled.groups)] if found else None

    def _try(self, match: Callable[..., Any], text: str) -> Any:
        try:
            return match(text, timeout=MATCH_SECONDS)
        except (TimeoutError, MemoryError):
            raise Undecidable(f"The pattern {show(self.source)} took too long on this text; simplify it.") from None


def _parse(source: str) -> Any:
    """The library's own syntax tree: any other parser would disagree with it on what a count applies to."""
    flags = 0
    while True:
        reader = _syntax.Source(source)
        info = _syntax.Info(flags, reader.char_type, {})
        info.guess_encoding = regex.UNICODE
        reader.ignore_space = bool(info.flags & regex.VERBOSE)
        try:
            return _syntax._parse_pattern(reader, info)
        except _syntax._UnscopedFlagSet:
            flags = info.global_flags


def _unrolled_size(node: Any) -> int:
    """Compiling copies a repeated part once for each required repeat, with no time limit, so nested counts multiply."""
    if isinstance(node, list | tuple):
        return sum(map(_unrolled_size, node))
    if not isinstance(node, _syntax.RegexBase):
        return 0
    inside = _unrolled_size([child for name, child in vars(node).items() if name != "_key"])
    required: int = getattr(node, "min_count", 0)
    # Under full case folding, a class of characters grows a branch for each letter that folds to several.
    folds = getattr(node, "case_flags", 0) & regex.FULLCASE and not isinstance(node, _syntax.Character)
    return (100 if folds else 1) + inside * (required + 1)
