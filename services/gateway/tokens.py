"""A gateway token names one attempt of one run, and is signed rather than stored."""

import hmac

from runtime.settings import settings
from services.errors import Unauthenticated
from services.secrets import keyed_hash

PATH = "/api/v1/gateway"


def _signed(claim: str) -> str:
    return f"{claim}.{keyed_hash('gateway', claim)}"


def access(run_id: str, attempt: int) -> dict[str, str]:
    """The agent contract's `context.gateway`."""
    return {"url": settings().public_url.rstrip("/") + PATH, "token": _signed(f"{run_id}.{attempt}")}


def read_token(token: str) -> tuple[str, int]:
    """The run id and attempt that a token was made for. Whether that attempt is still current is for the caller."""
    claim = token.rpartition(".")[0]
    if not hmac.compare_digest(token.encode(), _signed(claim).encode()):
        raise Unauthenticated("This is not a gateway token.")
    run_id, _, attempt = claim.rpartition(".")
    return run_id, int(attempt)
