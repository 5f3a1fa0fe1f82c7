"""The token that a coding agent works with: always a builder's, since any other role reads held-out tests."""

import os

from shipworthy.client import Client
from shipworthy.client.transport import Transport
from shipworthy.errors import ShipworthyError
from shipworthy.home import home


def builder_connection() -> Transport:
    client = Client()
    if not os.environ.get("SHIPWORTHY_TOKEN"):
        client = Client(token=_local_builder_token(client))
    if (role := client.http.request("GET", "/me")["role"]) != "builder":
        raise ShipworthyError(
            f"SHIPWORTHY_TOKEN has the role {role}, which can read held-out tests. "
            "Use one from `shipworthy tokens create coding-agent --role builder`."
        )
    return client.http


def _local_builder_token(admin: Client) -> str:
    """Made once for a home, so that revoking it has effect. A newer admin token may be of another database."""
    kept = home() / "builder-token"
    if not kept.exists() or kept.stat().st_mtime < (home() / "token").stat().st_mtime:
        token = admin.tokens.create("coding-agent", "builder")["token"]
        kept.touch(mode=0o600)
        kept.write_text(token)
    return kept.read_text().strip()
