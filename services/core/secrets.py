"""Everything that is derived from the installation's secret key."""

import base64
import hmac
from collections.abc import Iterable
from functools import cache
from typing import Any

from cryptography.fernet import Fernet, InvalidToken

from models import jsontext
from runtime.settings import settings
from scoring.redaction import Redactor
from services.core.errors import Unavailable

SHORTEST_SECRET = 4


@cache
def _key(purpose: str) -> bytes:
    secret = settings().secret_key.get_secret_value()
    if not secret:
        raise RuntimeError("SHIPWORTHY_SECRET_KEY is not set")
    return hmac.digest(secret.encode(), purpose.encode(), "sha256")


def keyed_hash(purpose: str, text: str) -> str:
    """A hash that only this installation can make, and that is of no use for another purpose."""
    return hmac.digest(_key(purpose), text.encode(errors="surrogatepass"), "sha256").hex()


def redactor(environment_id: int) -> Redactor:
    """Redacts fields that are named as passwords or keys. Use it on whatever is stored of a tool's call."""
    return Redactor(lambda text: keyed_hash("hidden fields", f"{environment_id} {text}"))


@cache
def _cipher() -> Fernet:
    return Fernet(base64.urlsafe_b64encode(_key("secrets at rest")))


def encrypt(secrets: dict[str, Any]) -> str | None:
    return _cipher().encrypt(jsontext.dumps(secrets).encode()).decode() if secrets else None


def decrypt(encrypted: str | None) -> dict[str, Any]:
    try:
        return dict(jsontext.stored(_cipher().decrypt(encrypted).decode())) if encrypted else {}
    except InvalidToken:
        raise Unavailable(
            "A stored secret cannot be read: SHIPWORTHY_SECRET_KEY is not the one it was saved with."
        ) from None


def without_secrets(message: str, secrets: Iterable[str]) -> str:
    """For an error from outside: servers like to quote the key that they refused, with or without its `Bearer`."""
    for secret in secrets:
        for part in (secret, *secret.split()[1:]):
            message = message.replace(part, "[hidden]") if len(part) >= SHORTEST_SECRET else message
    return message
