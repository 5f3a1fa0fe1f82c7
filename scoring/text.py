"""Comparing and displaying text."""

import unicodedata

import regex

_DOTTED_I = regex.compile("i\u0307+")
_PILE_OF_MARKS = regex.compile(r"[\P{ccc=0}\u0f73\u0f75\u0f81]{64}")
# The em dash is left out: it is no hyphen, and checks forbid it by name.
_TYPOGRAPHIC = {
    "'": "‘’‚‛‹›ʼ′＇",
    '"': "“”„‟«»″＂",
    "-": "\u2010\u2011\u2012\u2013\u2212\ufe63\uff0d",
    " ": "\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000",
}
_PLAIN = {mark: form for form, marks in _TYPOGRAPHIC.items() for mark in marks}
_MARK = regex.compile(f"[{''.join(_PLAIN)}]")


def plain(text: str, keep: str = "") -> str:
    """The text with typographic quotes, hyphens, minus signs and spaces made plain, except those in `keep`."""
    if text.isascii():
        return text
    return _MARK.sub(lambda found: found[0] if found[0] in keep else _PLAIN[found[0]], text)


def normalize(text: str) -> str:
    """A key that ignores case, spacing, typography and Unicode composition.

    Capital I is the upper case of i in English and of ı in Turkish, so all of I, İ, ı and i share one key.
    """
    if text.isascii():
        return " ".join(text.lower().split())
    # Python sorts a run of accents in quadratic time, so break up any longer than a language has (Unicode annex 15).
    text = _PILE_OF_MARKS.sub("\\g<0>\u034f", text)
    folded = unicodedata.normalize("NFD", unicodedata.normalize("NFD", text).casefold())
    folded = _DOTTED_I.sub("i", plain(folded).replace("ı", "i"))
    # Composed again, or "cafe" would be found inside "café".
    return " ".join(unicodedata.normalize("NFC", folded).split())


def encodable(text: str) -> str:
    """The text with NUL and lone surrogates spelled as escapes, so that any database or terminal takes it."""
    return text.encode("utf-8", "backslashreplace").decode().replace("\0", "\\u0000")


def shorten(text: str, limit: int) -> str:
    text = encodable(text[: limit + 1])
    return text if len(text) <= limit else text[: limit - 1] + "…"
