"""Excerpts, the parts of documents that a model reads in one call: cutting them, choosing them, and searching them."""

import heapq
import random
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from math import ceil, log
from typing import NamedTuple

import regex

from scoring.documents.passages import UNSPACED
from scoring.text import normalize

LONGEST = 3000
MOST_QUESTIONS, CHARACTERS_PER_QUESTION = 10, 100
_BREAKS = ("\n\n", ".\n", ". ", "。", "\n", " ")
# A word's first letters stand for it, so that "refunds" finds "refunded" in any language that inflects at the end.
_TERM = regex.compile(rf"({UNSPACED}|\w{{1,5}})(?:(?!{UNSPACED})\w)*")


class Section(NamedTuple):
    """A PDF's page, the text from one heading to the next, or all of a plain text."""

    text: str
    page: int | None = None
    heading: str | None = None


@dataclass
class Excerpt:
    document: str
    sections: list[Section] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n\n".join(section.text for section in self.sections)

    @property
    def room(self) -> int:
        """How many different questions it may be expected to answer."""
        return min(MOST_QUESTIONS, ceil(len(self.text) / CHARACTERS_PER_QUESTION))

    def section_at(self, offset: int) -> Section:
        ends = list(accumulate(len(section.text) + 2 for section in self.sections))
        return self.sections[bisect_right(ends, offset)]


def excerpts_of(document: str, sections: Iterable[Section]) -> list[Excerpt]:
    """All of the text, in order. Short sections share an excerpt, and a long one is cut between sentences."""
    found: list[Excerpt] = []
    size = LONGEST
    for section in sections:
        for text in _cut(section.text):
            if size + len(text) > LONGEST:
                found.append(Excerpt(document))
                size = 0
            found[-1].sections.append(section._replace(text=text))
            size += len(text) + 2
    return found


def _cut(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = start + LONGEST
        if end < len(text):
            places = ((text.rfind(mark, start + LONGEST // 2, end), mark) for mark in _BREAKS)
            end = next((place + len(mark) for place, mark in places if place >= 0), end)
        if piece := text[start:end].strip():
            yield piece
        start = end


def spread(documents: Sequence[Sequence[Excerpt]], questions: int, seed: int) -> Counter[tuple[int, int]]:
    """How many questions to ask of each excerpt, by its document's position and its own. Fewer, if room runs out.

    Each document gets one before any gets two, and the rest go by length. Within a document they are evenly spaced.
    The order is random, so that work which is stopped early has still seen all parts.
    """
    draw = random.Random(seed)
    rooms = [[excerpt.room for excerpt in excerpts] for excerpts in documents]
    having_text = [position for position, own in enumerate(rooms) if own]
    shares = Counter(draw.sample(having_text, min(questions, len(having_text))))
    left = [sum(own) - shares[position] for position, own in enumerate(rooms)]
    shares.update(_evenly(left, questions - shares.total(), draw))
    chosen = [(position, each) for position, share in shares.items() for each in _evenly(rooms[position], share, draw)]
    draw.shuffle(chosen)
    return Counter(chosen)


def _evenly(rooms: Sequence[int], count: int, draw: random.Random) -> list[int]:
    """A systematic sample: `count` positions, each in proportion to its room and never more often than that."""
    ends, total = list(accumulate(rooms)), sum(rooms)
    count, offset = min(count, total), draw.randrange(total or 1)
    return [bisect_right(ends, (step * total + offset) // count) for step in range(count)]


class Index:
    """Finds the excerpts that are most likely to answer a question: BM25, for texts of about one length."""

    def __init__(self, excerpts: Sequence[Excerpt]) -> None:
        self._excerpts = excerpts
        self._holders: dict[str, dict[int, int]] = defaultdict(dict)
        for position, excerpt in enumerate(excerpts):
            for term, count in Counter(_TERM.findall(normalize(excerpt.text))).items():
                self._holders[term][position] = count

    def nearest(self, question: str, count: int) -> list[Excerpt]:
        scores = [0.0] * len(self._excerpts)
        for term in set(_TERM.findall(normalize(question))):
            holders = self._holders.get(term, {})
            rarity = log(1 + (len(scores) - len(holders) + 0.5) / (len(holders) + 0.5))
            for position, times in holders.items():
                scores[position] += rarity * times / (times + 1.2)
        return [self._excerpts[each] for each in heapq.nlargest(count, range(len(scores)), scores.__getitem__)]
