"""Placeholders: `{{ root.a.b }}` stands for the value at that path, and `{{ 'text' }}` for that text as it is.

A template is parsed once, and values are joined to its parts, so a value that looks like a placeholder stays text.
"""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

import regex

from scoring.errors import Malformed, at, subfield
from scoring.values import MISSING, lookup, parse_path, refuse_deep, show

# The last branch is a placeholder that was begun and not ended, which would else go unnoticed as text.
_TOKEN = re.compile(
    r"""\{\{(?:\s*(?P<quoted>'[^']*'|"[^"]*")\s*\}\}|(?P<path>[^{}]*)\}\}|\{?\s*[^\W\d])""",
)
_WHOLE = re.compile(r"\{\{[^{}]*\}\}")
_FILTER_OR_INDEX = re.compile(r"""\||\[['"\d]""")
_NOT_IN_A_HEADER = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")
_FOR_BRACES = "For the braces themselves, write {{ '{{' }}."

Values = Mapping[str, Any]
Escape = Callable[[Any], str]
"""Writes a value for the place where it will stand. Raises Malformed if it cannot stand there."""


def in_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def in_check(value: Any) -> str:
    """A search for nothing, or for a list as JSON spells it, would give the same result on every answer."""
    if isinstance(value, dict | list) or not in_text(value).strip():
        raise Malformed("", f"is {show(value)}, but a check needs some text or a number")
    return in_text(value)


def in_pattern(value: Any) -> str:
    """As a group, so that a count after it applies to all of it."""
    return f"(?:{regex.escape(in_check(value))})"


def in_url(value: Any) -> str:
    if value in (".", ".."):
        raise Malformed("", f"is {show(value)}, which would lead to another path of the URL")
    return _percent_encoded(in_text(value))


def in_header(value: Any) -> str:
    return _NOT_IN_A_HEADER.sub(lambda found: _percent_encoded(found[0]), in_text(value))


def in_prompt(value: Any) -> str:
    """Some model servers read <|...|> as the end of a turn."""
    return in_text(value).replace("<|", "< |")


def _percent_encoded(text: str) -> str:
    return quote(text, safe="", errors="backslashreplace")


class _Placeholder(NamedTuple):
    path: str
    parts: tuple[str, ...]

    def value(self, values: Values) -> Any:
        if (value := lookup(values, self.parts)) is MISSING:
            raise Malformed("", f"There is nothing at {show(self.path)}.")
        return value

    def text(self, values: Values, escape: Escape) -> str:
        if (value := self.value(values)) is None:
            raise Malformed("", f"There is only null at {show(self.path)}.")
        try:
            return escape(value)
        except Malformed as problem:
            raise Malformed("", f"{show(self.path)} {problem.message}.") from None


class Text:
    """Text with placeholders, each of which must start with one of `roots`. A root may be dotted. Raises Malformed."""

    def __init__(self, source: str, roots: Collection[str], escape: Escape = in_text) -> None:
        self._parts = [part if isinstance(part, str) else _placeholder(part, roots) for part in _split(source)]
        self._escape = escape
        self.paths = [part.path for part in self._parts if isinstance(part, _Placeholder)]
        for path in filter(_FILTER_OR_INDEX.search, self.paths):
            raise Malformed("", f"The placeholder {show(path)} can have no filter or index; join keys with dots: a.0.b")

    def fill(self, values: Values) -> str:
        """Raises Malformed, naming the path, when a placeholder has no value that can stand here."""
        return "".join(part if isinstance(part, str) else part.text(values, self._escape) for part in self._parts)

    def sample(self) -> str:
        """As it reads with `x` for every value: enough to check the rest of it before there are values."""
        return "".join(part if isinstance(part, str) else self._escape("x") for part in self._parts)


class Template:
    """JSON with placeholders in its strings and keys. A string that is only a placeholder takes any type of value."""

    def __init__(self, template: Any, roots: Collection[str]) -> None:
        refuse_deep(template)
        self._source, self._roots = template, roots
        self.paths: list[str] = []
        self._fill = self._compile(template, "")

    def fill(self, values: Values) -> Any:
        """Raises Malformed, naming the path, when a placeholder has no value."""
        return self._fill(values)

    def sample(self) -> Any:
        """With its literals written out, and its placeholders left as they are."""
        return _each_string(self._source, as_read, as_read)

    def _compile(self, node: Any, field: str) -> Callable[[Values], Any]:
        if isinstance(node, dict):
            return self._compile_object(node, field)
        if isinstance(node, list):
            elements = [self._compile(child, subfield(field, index)) for index, child in enumerate(node)]
            return lambda values: [fill(values) for fill in elements]
        if isinstance(node, str):
            return self._compile_string(node, field, any_type=True)
        return lambda values: node

    def _compile_object(self, node: dict[str, Any], field: str) -> Callable[[Values], Any]:
        members = [
            (self._compile_string(key, field), self._compile(child, subfield(field, key)))
            for key, child in node.items()
        ]

        def fill(values: Values) -> dict[str, Any]:
            filled = {key(values): member(values) for key, member in members}
            if len(filled) < len(members):
                raise Malformed(field, "Two keys are the same once their placeholders are filled.")
            return filled

        return fill

    def _compile_string(self, source: str, field: str, *, any_type: bool = False) -> Callable[[Values], Any]:
        if "{{" not in source:
            return lambda values: source
        with at(field):
            if any_type and (token := _only_placeholder(source)):
                whole = _placeholder(token, self._roots)
                read, paths = whole.value, [whole.path]
            else:
                text = Text(source, self._roots)
                read, paths = text.fill, text.paths
        self.paths += paths

        def fill(values: Values) -> Any:
            try:
                return read(values)
            except Malformed as problem:
                raise problem.under(field) from None

        return fill


def _split(source: str) -> Iterator[str | re.Match[str]]:
    """Plain text, and between it whatever was meant as a placeholder."""
    end = 0
    for token in _TOKEN.finditer(source):
        yield source[end : token.start()]
        yield token["quoted"][1:-1] if token["quoted"] else token
        end = token.end()
    yield source[end:]


def _placeholder(token: re.Match[str], roots: Collection[str]) -> _Placeholder:
    if token["path"] is None:
        raise Malformed("", f"A placeholder is a path between {{{{ and }}}}, and this one is not. {_FOR_BRACES}")
    path = token["path"].strip()
    if not any(f"{path}.".startswith(f"{root}.") for root in roots):
        raise Malformed("", f"The placeholder {show(path)} must start with {' or '.join(roots)}. {_FOR_BRACES}")
    return _Placeholder(path, parse_path(path, ""))


def _only_placeholder(source: str) -> re.Match[str] | None:
    token = _TOKEN.fullmatch(source)
    return token if token and token["path"] is not None else None


def is_one_placeholder(value: Any) -> bool:
    return isinstance(value, str) and _only_placeholder(value) is not None


def as_read(source: str) -> str:
    """With its literals written out, and its placeholders left as they are."""
    return "".join(part if isinstance(part, str) else part[0] for part in _split(source))


def meaning(template: Any) -> Any:
    """What to hash of a template. Text without placeholders hashes as that text, however its braces are spelled."""
    return _each_string(template, _meaning_of_text, _meaning_of_text)


def meaning_of_body(template: Any) -> Any:
    """Like `meaning`, for a request template, where a string that is only a placeholder hashes as it is written."""

    def of_string(source: str) -> str:
        if is_one_placeholder(source):
            return source
        text = _meaning_of_text(source)
        return f"\0{source}" if _WHOLE.fullmatch(text) else text

    return _each_string(template, _meaning_of_text, of_string)


def _meaning_of_text(source: str) -> str:
    has_placeholders = any(not isinstance(part, str) for part in _split(source))
    return f"\0{source}" if has_placeholders else as_read(source)


def _each_string(node: Any, of_key: Callable[[str], str], of_string: Callable[[str], str]) -> Any:
    if isinstance(node, dict):
        return {of_key(key): _each_string(child, of_key, of_string) for key, child in node.items()}
    if isinstance(node, list):
        return [_each_string(child, of_key, of_string) for child in node]
    return of_string(node) if isinstance(node, str) else node
