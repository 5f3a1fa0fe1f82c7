"""Placeholders in a relayed agent's URL and headers. Those stay here, so the server is asked only for the values."""

import re
from collections.abc import Mapping
from urllib.parse import quote, unquote, urlsplit

# What the server reads as a placeholder, a literal or a mistake; it refuses the last.
_TOKEN = re.compile(r"""\{\{(?:\s*(?:'[^']*'|"[^"]*")\s*\}\}|[^{}]*\}\}|\{?\s*[^\W\d])""")


def placeholders_in(url: str, headers: Mapping[str, str]) -> dict[str, list[str]]:
    found = {
        "url": _TOKEN.findall(url),
        "headers": [each for text in headers.values() for each in _TOKEN.findall(text)],
    }
    return {part: sorted(set(tokens)) for part, tokens in found.items() if tokens}


def has_fixed_host(url: str) -> bool:
    return "{" not in urlsplit(url).netloc


def filled(url: str, headers: Mapping[str, str], values: Mapping[str, Mapping[str, str]]) -> tuple[str, dict[str, str]]:
    """The URL and headers with the server's values filled in. No value can lead to another host or up the path."""
    in_url = {token: quote(value, safe="%") for token, value in values.get("url", {}).items()}
    if any(unquote(value) in (".", "..") for value in in_url.values()):
        raise ValueError("A value would lead to another path.")
    return _fill(url, in_url), {name: _fill(text, values.get("headers", {})) for name, text in headers.items()}


def _fill(text: str, values: Mapping[str, str]) -> str:
    return _TOKEN.sub(lambda token: values.get(token[0], token[0]), text)
