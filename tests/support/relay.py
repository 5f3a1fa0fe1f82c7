"""A relay whose host runs inside the test."""

from contextlib import contextmanager

import aiohttp

from shipworthy.client.transport import Transport
from shipworthy.hosting.relay import LocalAgent, Relay, relaying

IMAGE = "abc123"


@contextmanager
def hosting(api, agent_url, *, via=None, shared=False, headers=None):
    relay = Relay(Transport(via or api.url, api.token), "agent", IMAGE, LocalAgent(agent_url, headers or {}), shared)
    with relaying(relay) as endpoint:
        yield endpoint, relay


async def gateway(call, method, path, body=None):
    access = call["context"]["gateway"]
    headers = {"Authorization": f"Bearer {access['token']}"}
    async with aiohttp.request(method, access["url"] + path, json=body, headers=headers) as response:
        return await response.read()
