"""What a search finds: one rule for production runs, an experiment's runs and a dataset's items.

A search looks at values, never at JSON's keys or escapes. It ignores case, spacing and typography.
"""

import hashlib
import json
import re
import string
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import regex

from scoring.text import normalize

LONGEST_TERM = 40
# A shorter word would be the beginning of too many: `order 7` should not find order 70.
SHORTEST_PREFIX = 3
_ASCII_WORD = re.compile("[a-z0-9]+")
# In scripts that put no spaces between words, each character is one.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_WORD = regex.compile(rf"[{_UNSPACED}]|[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+", regex.V1)
_PHRASE = re.compile(r'"([^"]+)"|([^\s"]+)')


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def fields_of(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each plain value inside a JSON value, with its dotted path. The members of a list share the list's path."""
    if isinstance(value, dict):
        for name, each in value.items():
            yield from fields_of(each, f"{path}.{name}" if path else name)
    elif isinstance(value, list):
        for each in value:
            yield from fields_of(each, path)
    elif value is not None:
        yield path, value


def text_in(*values: Any) -> str:
    """All that these JSON values say, as it is searched."""
    return normalize(" ".join([_as_text(each) for _, each in fields_of(list(values))]))


def _words(text: str) -> list[str]:
    return [word[:LONGEST_TERM] for word in (_ASCII_WORD if text.isascii() else _WORD).findall(text)]


def terms_in(text: str) -> set[str]:
    """The words of a text from `text_in`. The number in one such as `ord1042` is a word too."""
    words = set(_words(text))
    return words | {number for word in words if (number := word.lstrip(string.ascii_lowercase)).isdigit()}


def _field_term(path: str, text: str) -> str:
    # No word has this sign.
    return "=" + hashlib.blake2b(f"{path}={text}".encode(errors="surrogatepass"), digest_size=8).hexdigest()


def metadata_terms(metadata: Any) -> set[str]:
    """A term for each field of the metadata with its exact value."""
    return {_field_term(path, _as_text(value)) for path, value in fields_of(metadata)}


class Words:
    """What was typed into a search box. A text must have each word, and each "quoted phrase" as it is written.

    Words match whole, except that the last may be the beginning of one.
    """

    def __init__(self, typed: str | None) -> None:
        self.phrases = [quoted or bare for quoted, bare in _PHRASE.findall(normalize(typed or ""))]
        self.whole = _words(" ".join(self.phrases))
        self.prefix = self.whole.pop() if self.whole and len(self.whole[-1]) >= SHORTEST_PREFIX else None

    def __bool__(self) -> bool:
        return bool(self.phrases)

    def found_in(self, text: str) -> bool:
        """`text` is from `text_in`."""
        if not all(phrase in text for phrase in self.phrases):
            return False
        terms = terms_in(text)
        return terms.issuperset(self.whole) and (not self.prefix or any(t.startswith(self.prefix) for t in terms))


class Query:
    """Words to find, and `metadata` filters such as `customer.plan=pro`. All must hold."""

    def __init__(self, typed: str | None = None, metadata: Iterable[str] = ()) -> None:
        self.words = Words(typed)
        self._fields = [(path, value) for path, _, value in (each.partition("=") for each in metadata)]
        self.metadata_terms = {_field_term(*field) for field in self._fields}

    def __bool__(self) -> bool:
        return bool(self.words or self._fields)

    def matches(self, content: Sequence[Any], metadata: Any) -> bool:
        if self.metadata_terms and not self.metadata_terms <= metadata_terms(metadata):
            return False
        return not self.words or self.words.found_in(text_in(*content, metadata))

    @property
    def clue(self) -> str:
        """Text that any match's JSON holds once it is in lower case, unless that JSON escapes a character."""
        wanted = " ".join([*self.words.phrases, *(value.lower() for _, value in self._fields if value.isascii())])
        return str(max(_ASCII_WORD.findall(wanted), key=len, default=""))
