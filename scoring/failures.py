"""Grouping failures by cause without a model, and finding the metadata values that fail far more than the rest."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, groupby
from math import exp, lgamma
from operator import itemgetter
from typing import Any

from scoring.search import fields_of
from scoring.text import shorten

LONGEST_MESSAGE = 400
# For one error code or score. The runs with rarer messages share a group.
MOST_SHAPES = 6
MOST_OUTLIERS, FEWEST_ITEMS, FALSE_ALARMS = 5, 3, 0.05
# What differs between two messages with one cause: a quoted text or JSON, which may be cut short, and a number or id.
_VALUE = re.compile(
    r"""("(?:[^"\\…]|\\.)*+["…]"?|(?<!\w)'[^']*'(?!\w)|\{.*?(?:\}(?=, got|$)|…|$)|\[[^\]…]*[\]…]+"""
    r"""|(?<![\w-])-?(?=[\w-]*\d)[\w-]+(?:[.:/]\d\w*)*|\b(?:true|false|null)\b)"""
)


class Cause:
    """One reason why a run fell short. `name` is an error's code, or a score's name.

    Those of a whole experiment are held at once. So `line` is only the start of the message, and it is UTF-8, since a
    single `…` doubles the size of a `str`.
    """

    __slots__ = ("kind", "line", "name")

    def __init__(self, kind: str, name: str, message: str) -> None:
        line = shorten(" ".join(message[: 4 * LONGEST_MESSAGE].split()), LONGEST_MESSAGE)
        self.kind, self.name, self.line = kind, sys.intern(name), line.encode()


@dataclass(frozen=True)
class Group:
    kind: str
    name: str
    # What its runs' messages have in common, with `…` for what differs. None if they have nothing in common.
    message: str | None
    runs: list[int]


_Said = list[tuple[bytes, int]]
"""Messages, each with its run. Most messages occur once, so a list of runs for each would take far more memory."""


def grouped(causes: Mapping[int, Iterable[Cause]]) -> list[Group]:
    """`causes` is by run. The largest group comes first, and a run is in one group for each of its causes."""
    said: dict[tuple[str, str], _Said] = defaultdict(list)
    for run, own in causes.items():
        for each in own:
            said[each.kind, each.name].append((each.line, run))
    groups = [Group(*cause, *found) for cause, own in said.items() for found in _by_shape(own)]
    return sorted(groups, key=lambda group: (-len(group.runs), group.kind, group.name, group.message or "\uffff"))


def _by_shape(said: _Said) -> Iterator[tuple[str | None, list[int]]]:
    said.sort(key=itemgetter(0))
    shapes: dict[tuple[str, ...], _Said] = defaultdict(list)
    for message, same in groupby(said, itemgetter(0)):
        shapes[tuple(_VALUE.split(message.decode())[::2])] += same
    alike = sorted((each for own in shapes.values() for each in _split_off_frequent(own)), key=len, reverse=True)
    # A judge words each reason afresh, and a group for each would group nothing.
    fewest = 2 if sum(len(each) == 1 for each in alike) > 2 else 1
    kept = [each for each in alike if len(each) >= fewest][:MOST_SHAPES]
    for each in kept:
        yield _in_common(message for message, _ in groupby(each, itemgetter(0))), _runs_in(each)
    if rest := list(chain.from_iterable(alike[len(kept) :])):
        first = rest[0][0]
        yield first.decode() if all(message == first for message, _ in rest) else None, _runs_in(rest)


def _runs_in(said: _Said) -> list[int]:
    """Each once, in order. A set of them would take several times the memory."""
    return [run for run, _ in groupby(sorted(map(itemgetter(1), said)))]


def _split_off_frequent(said: _Said) -> list[_Said]:
    """A message that is a quarter of its shape has a cause of its own, as status 429 has beside status 500."""
    least, frequent, rest = max(3, len(said) / 4), [], []
    for same in (list(same) for _, same in groupby(said, itemgetter(0))):
        if len(same) >= least:
            frequent.append(same)
        else:
            rest += same
    return frequent + [rest] * bool(rest)


def _in_common(messages: Iterator[bytes]) -> str:
    common = _VALUE.split(next(messages).decode())
    for message in map(bytes.decode, messages):
        common = [part if part == own else "…" for part, own in zip(common, _VALUE.split(message), strict=True)]
    return "".join(common)


@dataclass(frozen=True)
class Outlier:
    """A metadata value whose items fail far more often than the others."""

    key: str
    value: Any
    failed: int
    items: int
    others_failed: int
    others: int


def fields_in(metadata: Any) -> set[tuple[str, type, Any]]:
    """The type keeps `true` apart from 1."""
    return {(key, type(value), value) for key, value in fields_of(metadata) if key}


def outliers(counts: Iterable[tuple[Any, int, int]]) -> list[Outlier]:
    """Each count is some metadata, how many of its items failed, and how many it has. The surest outlier is first.

    One is shown by Fisher's exact test, one-sided, with Bonferroni's correction for the number of values.
    """
    failed, items = Counter[tuple[str, type, Any]](), Counter[tuple[str, type, Any]]()
    all_failed = all_items = 0
    for metadata, own_failed, own_items in counts:
        all_failed, all_items = all_failed + own_failed, all_items + own_items
        for field in fields_in(metadata):
            failed[field] += own_failed
            items[field] += own_items
    tested = [
        Outlier(key, value, failed[key, kind, value], size, all_failed - failed[key, kind, value], all_items - size)
        for (key, kind, value), size in items.items()
        if FEWEST_ITEMS <= size < all_items
    ]
    chances = [(_chance(each), each) for each in tested if _is_far_more(each)]
    chances.sort(key=lambda pair: (pair[0], pair[1].key, str(pair[1].value)))
    return [each for chance, each in chances if chance * len(tested) < FALSE_ALARMS][:MOST_OUTLIERS]


def _is_far_more(found: Outlier) -> bool:
    rate, usual = found.failed / found.items, found.others_failed / found.others
    return rate > usual and (rate >= 2 * usual or rate - usual >= 0.3)


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


def _chance(found: Outlier) -> float:
    """That at least so many of all failures would fall on its items, if they fell at random."""
    failures = found.failed + found.others_failed
    ways = _log_choose(found.items + found.others, failures)
    return sum(
        exp(_log_choose(found.items, own) + _log_choose(found.others, failures - own) - ways)
        for own in range(found.failed, min(found.items, failures) + 1)
    )
