"""Comparing and displaying text."""

import unicodedata

import regex

_DOTTED_I = regex.compile("i\u0307+")
_PILE_OF_MARKS = regex.compile(r"[\P{ccc=0}\u0f73\u0f75\u0f81]{64}")


def normalize(text: str) -> str:
    """A key that ignores case, spacing and Unicode composition.

    Capital I is the upper case of i in English and of ı in Turkish, so all of I, İ, ı and i share one key.
    """
    if text.isascii():
        return " ".join(text.lower().split())
    # Python sorts a run of accents in quadratic time, so break up any longer than a language has (Unicode annex 15).
    text = _PILE_OF_MARKS.sub("\\g<0>\u034f", text)
    folded = unicodedata.normalize("NFD", unicodedata.normalize("NFD", text).casefold())
    folded = _DOTTED_I.sub("i", folded.replace("ı", "i"))
    # Composed again, or "cafe" would be found inside "café".
    return " ".join(unicodedata.normalize("NFC", folded).split())


def encodable(text: str) -> str:
    """The text with NUL and lone surrogates spelled as escapes, so that any database or terminal takes it."""
    return text.encode("utf-8", "backslashreplace").decode().replace("\0", "\\u0000")


def shorten(text: str, limit: int) -> str:
    text = encodable(text[: limit + 1])
    return text if len(text) <= limit else text[: limit - 1] + "…"
