"""This process's Temporal client."""

from datetime import timedelta

from temporalio.client import Client

from runtime import temporal

# A request must not hang on Temporal; a worker catches up on whatever it did not hear.
RPC_TIMEOUT = timedelta(seconds=3)

_client: Client | None = None


async def client() -> Client:
    """It connects at the first call made through it."""
    global _client
    if _client is None:
        _client = await temporal.connect(lazy=True)
    return _client
