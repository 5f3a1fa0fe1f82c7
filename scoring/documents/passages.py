"""Whether a quoted passage is really in a text: the same words and numbers, in the same order, with none left out.

Case, spacing, punctuation, ligatures and hyphenation may differ, since they change on the way out of a PDF.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import regex

from scoring.text import normalize

FEWEST_WORDS, FEWEST_CHARACTERS = 4, 15
# Characters, at either end of a passage. Text with no sentences in it would otherwise be quoted whole.
MOST_ADDED = 300
# A letter of a script that puts no spaces between words.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
NUMBER = r"(?:(?<![\w%-])[-−–](?=\p{Sc}?\.?\d)|(?:(?<![\w.])\.)?\d+(?:[.,:/]\d+)*)"
# A `>` that starts a line is Markdown's quotation mark.
_SIGN = r"[\p{Sc}\p{No}%‰<=≤≥≠±+×÷]|(?<!^[> ]*)>"
_TOKEN = regex.compile(rf"{NUMBER}|{_SIGN}|{UNSPACED}|(?:(?!{UNSPACED})[\p{{L}}\p{{M}}\p{{Nl}}])+", regex.MULTILINE)
_LOOSE = regex.compile(rf"{_SIGN}|{UNSPACED}|[-−–]")
_HYPHEN = regex.compile(r"[-\xad\u2010\u2011]\s*|[\u200b-\u200d\u2060]")
_DIGITS = regex.compile(r"(?:(?<![\w%.,)-])([-−–])\p{Sc}?)?(\d+(?:[.,]\d+)*)")
_THOUSANDS = regex.compile(r"(?<=\d)[,\xa0\u202f](?=\d{3}(?!\d))")
# A line's end is one only before a capital, a list's mark or a table's row, since a PDF breaks lines anywhere.
_SENTENCE_BREAK = regex.compile(r"""(?<=[.!?][)\]"'”’]?)\s++(?!\p{Ll})|(?<=[。！？])|\n(?=[\n|\p{Lu}]|-\s|\d+\.\s)""")
_CLOSING = regex.compile(r"""[.!?。！？)\]"'”’]{0,3}""")
_TABLE_ROW = regex.compile(r"(?:\|[^|\n]*+){2,}\|")


@dataclass
class _Tokens:
    """A text's words, numbers and signs, run together. The other fields are places in `joined`."""

    joined: str = ""
    # Where a token starts or ends, and where that is in the text.
    starts: dict[int, int] = field(default_factory=dict)
    ends: dict[int, int] = field(default_factory=dict)
    # Where two words or two numbers are parted, so that "not able" is not "notable", nor "3-5" "35".
    gaps: set[int] = field(default_factory=set)
    # Where a hyphen stands between two letters, and so may be in the middle of a word.
    hyphens: set[int] = field(default_factory=set)


def _tokens(text: str) -> _Tokens:
    found, last = _Tokens(), None
    for token in _TOKEN.finditer(text):
        place = len(found.joined)
        if last and not (_LOOSE.match(last[0]) or _LOOSE.match(token[0])):
            letters = last[0][0].isalpha(), token[0][0].isalpha()
            if all(letters) and _HYPHEN.fullmatch(text, last.end(), token.start()):
                found.hyphens.add(place)
            elif letters[0] == letters[1]:
                found.gaps.add(place)
        found.joined += normalize(token[0])
        found.starts[place], found.ends[len(found.joined)], last = token.start(), token.end(), token
    return found


def is_trivial(quote: str) -> bool:
    """A few words are found in any text, and support nothing. A table's row says much in few words."""
    tokens = _tokens(quote)
    if _TABLE_ROW.fullmatch(quote.strip()):
        return len(tokens.starts) < 2
    return len(tokens.starts) < FEWEST_WORDS or len(tokens.joined.encode()) < FEWEST_CHARACTERS


def find(quote: str, text: str) -> tuple[int, int] | None:
    """Where the quote starts and ends in the text. It must start and end with whole words and whole numbers."""
    wanted, held = _tokens(quote), _tokens(text)
    for start in _places(wanted.joined, held.joined):
        end = start + len(wanted.joined)
        # Half of a hyphenated word, or a number without its sign, may say the opposite of the whole.
        is_cut = held.hyphens & {start, end} or held.joined[start - 1 : start] == "-"
        if start in held.starts and end in held.ends and not is_cut and _parted_alike(wanted, held, start):
            return held.starts[start], _CLOSING.match(text, held.ends[end]).end()  # type: ignore[union-attr]
    return None


def whole_sentences(text: str, start: int, end: int) -> str:
    """A stretch of the text with the rest of its sentences: without those, "able to" may hide a "not" before it."""
    before = max((each.end() for each in _SENTENCE_BREAK.finditer(text) if each.end() <= start), default=0)
    after = found.start() if (found := _SENTENCE_BREAK.search(text, end)) else len(text)
    return text[before if start - before <= MOST_ADDED else start : after if after - end <= MOST_ADDED else end].strip()


def _places(part: str, whole: str) -> Iterator[int]:
    place = -1
    while part and (place := whole.find(part, place + 1)) >= 0:
        yield place


def _parted_alike(wanted: _Tokens, held: _Tokens, start: int) -> bool:
    theirs = (gap - start for gap in held.gaps if start < gap < start + len(wanted.joined))
    return all(gap in wanted.starts for gap in theirs) and all(start + gap in held.starts for gap in wanted.gaps)


def numbers_in(text: str) -> set[str]:
    """Those written in digits, with their minus and without separators of thousands."""
    return {f"-{digits}" if minus else digits for minus, digits in _DIGITS.findall(_THOUSANDS.sub("", text))}
