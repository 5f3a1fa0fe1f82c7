"""Fields that are named as passwords or keys. Their values give way to a keyed hash, so they can still be matched."""

import json
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from scoring.values import canonical, refuse_deep

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ANYWHERE = {"password", "passwords", "passwd", "passphrase", "passcode", "pwd", "secret", "secrets"}
_AT_THE_END = {"key", "token", "credential", "credentials", "authorization", "cookie"}
_RUN_TOGETHER = re.compile(r"password|(api|access|private|secret)keys?$|(access|api|auth|refresh)token$|secret$")
# A key or token that follows one of these words opens nothing.
_HARMLESS = {
    *("cache", "foreign", "group", "idempotency", "issue", "lookup", "object", "partition", "primary", "project"),
    *("public", "row", "sort", "continuation", "cursor", "next", "page", "pagination", "max", "per", "stop"),
    *("blob", "config", "customer", "file", "metric", "order", "setting", "ticket", "translation"),
}
# Alone, `key` and `token` also name an issue, a stored object or a coin, so there the value decides.
_SHORT_WORD = re.compile(r"[^\W\d_]{1,8}")
_CREDENTIAL = re.compile(
    r"^(sk|pk|rk|gh[a-z]|glpat|xox[a-z]|hf|sw|key|tok|token)[-_]|^(bearer|basic) |-----BEGIN|secret|passw"
    r"|[0-9a-f]{8}-[0-9a-f]{4}-|[a-z0-9]{24}|(?<![a-z0-9])(?=[a-z]*[0-9])(?=[0-9]*[a-z])[a-z0-9]{12}",
    re.IGNORECASE,
)
_LABEL = re.compile(r"[\w.-]{1,100}")
_PLACEHOLDER = re.compile(r"\[hidden:[0-9a-f]{16}\]")


def is_secret(name: str, value: Any) -> bool:
    match name.lower():
        case "key":
            return isinstance(value, str) and (is_hidden(value) or _CREDENTIAL.search(value) is not None)
        case "token":
            return not (isinstance(value, str) and _SHORT_WORD.fullmatch(value) and not _CREDENTIAL.search(value))
    return _names_a_secret(name)


def _secret_fields(record: dict[str, Any]) -> set[str]:
    """Headers and settings often come as pairs: `{"name": "Authorization", "value": ...}`."""
    fields = {name for name, value in record.items() if is_secret(name, value)}
    label = record.get("name", record.get("key"))
    if "value" in record and isinstance(label, str) and _LABEL.fullmatch(label) and is_secret(label, record["value"]):
        return fields - {"key"} | {"value"}
    return fields


@lru_cache(maxsize=4096)
def _names_a_secret(name: str) -> bool:
    words = [word.lower() for word in _WORDS.findall(re.sub(r"(?i)^s3", "object_", name))]
    if not words:
        return False
    if _ANYWHERE.intersection(words) or _RUN_TOGETHER.search("".join(words)):
        return True
    return words[-1] in _AT_THE_END and not _HARMLESS.intersection(words[-2:-1])


def is_hidden(value: Any) -> bool:
    return isinstance(value, str) and _PLACEHOLDER.fullmatch(value) is not None


def holds_hidden(value: Any) -> bool:
    return _PLACEHOLDER.search(canonical(value)) is not None


class Redactor:
    """Hiding twice changes nothing, so an agent may hand a placeholder back in place of the value."""

    def __init__(self, keyed_hash: Callable[[str], str]) -> None:
        self._hash = keyed_hash

    def placeholder(self, value: Any) -> Any:
        if value is None or isinstance(value, bool) or is_hidden(value):
            return value
        return f"[hidden:{self._hash(canonical(value))[:16]}]"

    def __call__(self, value: Any) -> Any:
        if isinstance(value, dict):
            secret = _secret_fields(value)
            return {name: self.placeholder(each) if name in secret else self(each) for name, each in value.items()}
        if isinstance(value, list):
            return [self(each) for each in value]
        return self._in_text(value) if isinstance(value, str) else value

    def _in_text(self, text: str) -> str:
        """Tools often answer with JSON as text. Text without a secret stays exactly as it was."""
        parsed = structure_in(text)
        if parsed is None:
            return text
        hidden = self(parsed)
        return text if hidden == parsed else json.dumps(hidden, ensure_ascii=False)

    def restored(self, edited: Any, original: Any) -> Any:
        """`edited`, with the values of `original` back in place of their placeholders."""
        return _swap(edited, dict(self._originals(original)))

    def recognised(self, value: Any, known: Any) -> Any:
        """`value`, with each placeholder that stands for some plain part of `known` replaced by that part."""
        return _swap(value, {self.placeholder(leaf): leaf for leaf in leaves(known)})

    def hiding_as_in(self, known: Any) -> Callable[[Any], Any]:
        """A function that puts placeholders in place of just those values which are hidden in `known`."""
        hidden = set(_PLACEHOLDER.findall(canonical(known)))

        def hide(value: Any) -> Any:
            if isinstance(value, dict):
                return {name: hide(each) for name, each in value.items()}
            if isinstance(value, list):
                return [hide(each) for each in value]
            return placeholder if (placeholder := self.placeholder(value)) in hidden else value

        return hide if hidden else lambda value: value

    def _originals(self, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, str) and (hidden := self(value)) != value:
            yield hidden, value
        secret = _secret_fields(value) if isinstance(value, dict) else set()
        for name, each in value.items() if isinstance(value, dict) else ():
            if name in secret and is_hidden(placeholder := self.placeholder(each)):
                yield placeholder, each
            else:
                yield from self._originals(each)
        for each in value if isinstance(value, list) else ():
            yield from self._originals(each)


def structure_in(text: str) -> Any:
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        parsed = json.loads(text)
        refuse_deep(parsed)
    except (ValueError, RecursionError):
        return None
    return parsed


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from leaves(each)
    else:
        yield value


def _swap(value: Any, originals: dict[str, Any]) -> Any:
    if isinstance(value, dict):
        return {name: _swap(each, originals) for name, each in value.items()}
    if isinstance(value, list):
        return [_swap(each, originals) for each in value]
    return originals.get(value, value) if isinstance(value, str) else value
