"""Near-duplicate questions. Each has a few keys, and two that share a key are duplicates, so no pairs are compared.

A share of common words would not do: "Is the Basic plan refundable?" and "Is the Pro plan refundable?" have most of
theirs in common, and are different cases.
"""

from collections.abc import Iterator
from typing import NamedTuple

import regex

from scoring.documents.passages import NUMBER, UNSPACED
from scoring.text import normalize, plain

LONGEST_QUESTION = 1000
_WORD = regex.compile(rf"{NUMBER}|{UNSPACED}|(?:(?!{UNSPACED})\w)+|[\p{{S}}%#*/]")
_NEGATION = regex.compile(r"\b(?:ca|wo)n't\b|n't\b|\bcannot\b", regex.IGNORECASE)
_CLITIC = regex.compile(r"(?<=\w)'(?:s|re|m|ve|ll|d)\b")
_FILLERS = regex.compile(
    "a|an|the|is|are|am|be|do|does|can|could|may|will|would|i|me|my|we|our|you|your|it|its|there|that|of|for|in|on|at"
    "|any|please|tell|exactly|actually|really|just|currently|usually|typically|normally|hi|hello"
)
_COUNTING = regex.compile(
    "no|not|never|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|[a-z]+teen|(?:twen|thir|for|fif|six"
    "|seven|eigh|nine)ty|hundred|thousand|million|first|second|third|half",
    regex.IGNORECASE,
)
_DIRECTIONS = ("to", "from", "into", "than", "before", "after", "not", "without", "per")
_SYNONYMS = {"which": "what"}


class _Words(NamedTuple):
    # Without fillers and plural endings.
    in_order: tuple[str, ...]
    # Names, numbers, signs and negations.
    facts: tuple[str, ...]
    # What follows a word such as "to", so that "dollars to euros" is not "euros to dollars".
    directed: tuple[str, ...]

    @property
    def in_any_order(self) -> tuple[str, ...]:
        return tuple(sorted(self.in_order))


def _is_fact(word: str, *, is_first: bool) -> bool:
    """In a script without capitals, any word may be a name."""
    if not word.isalpha() or word.lower() == word.upper() or _COUNTING.fullmatch(word):
        return True
    return word[0].isupper() and word != "I" and not is_first


def _words(text: str) -> _Words:
    text = _CLITIC.sub("", _NEGATION.sub(" not", plain(text.lower() if text.isupper() else text)))
    words: list[str] = []
    facts, directed = [], []
    for position, written in enumerate(_WORD.findall(text)):
        word = normalize(written)
        if _is_fact(written, is_first=not position):
            facts.append(word)
        elif _FILLERS.fullmatch(word):
            continue
        elif len(word) > 3 and written.islower():
            word = word.removesuffix("s")
        if words and words[-1] in _DIRECTIONS:
            directed.append(word)
        words.append(_SYNONYMS.get(word, word))
    return _Words(tuple(words), tuple(facts), tuple(directed))


def _keys(question: str, answer: str | None, passage: str | None) -> Iterator[int]:
    asked = _words(question)
    yield hash(normalize(question))
    if asked.in_order:
        yield hash(asked.in_order)
        yield hash((asked.in_any_order, asked.facts, asked.directed))
    # Other words for one question get the same answer from the same passage. A bare yes answers many questions.
    if answer and passage and len(answered := _words(answer).in_any_order) > 1:
        yield hash((asked.facts, answered, normalize(passage)))


class Questions:
    """The questions so far, each under a name such as "item 7"."""

    def __init__(self) -> None:
        self._names: dict[int, str] = {}

    def add(self, name: str, question: str, answer: str | None = None, passage: str | None = None) -> None:
        if len(question) <= LONGEST_QUESTION:
            for key in _keys(question, answer, passage):
                self._names.setdefault(key, name)

    def duplicated_by(self, question: str, answer: str | None = None, passage: str | None = None) -> str | None:
        """The name of one that this question repeats."""
        return next((self._names[key] for key in _keys(question, answer, passage) if key in self._names), None)
