"""Calling a prompt agent's tool for real, by HTTP or by MCP. Nothing here is ever sent twice."""

from typing import Any

import aiohttp

from activities.agents.http import CONNECT_SECONDS, NOT_CONNECTED, read_body, session
from activities.agents.replies import excerpt
from models import jsontext
from scoring.errors import Malformed
from services import placeholders
from services.secrets import without_secrets
from shipworthy.clock import Stopwatch

TIMEOUT_SECONDS = 120
UNREACHABLE = "The tool cannot be reached, and was not run."


class NoResult(Exception):
    """The call went out and nothing came back, so the tool may have run."""


async def run_tool(
    tool: dict[str, Any], headers: dict[str, str], arguments: dict[str, Any], idempotency_key: str
) -> dict[str, Any]:
    """`{result}` or `{error}`. Raises NoResult, unless the tool only reads."""
    try:
        url, headers = placeholders.filled_address(
            tool["url"], headers, placeholders.TOOL_ROOTS, {"arguments": arguments}
        )
    except Malformed as problem:
        return {"error": f"The tool was not run. {problem.message}"}
    try:
        if tool["protocol"] == "mcp":
            answer = await _by_mcp(tool | {"url": url}, headers, arguments)
        else:
            answer = await _by_http(url, headers | {"Idempotency-Key": idempotency_key}, arguments)
    except NoResult:
        if not tool["read_only"]:
            raise
        return {"error": "The tool did not answer."}
    return {"error": without_secrets(answer["error"], headers.values())} if "error" in answer else answer


async def _by_http(url: str, headers: dict[str, str], arguments: dict[str, Any]) -> dict[str, Any]:
    timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS)
    body, headers = jsontext.dumps(arguments), {"Content-Type": "application/json", **headers}
    try:
        async with (
            Stopwatch().limit(TIMEOUT_SECONDS),
            session().post(url, data=body, headers=headers, timeout=timeout, allow_redirects=False) as response,
        ):
            reply = await read_body(response)
    except NOT_CONNECTED:
        return {"error": UNREACHABLE}
    except (TimeoutError, aiohttp.ClientError):
        raise NoResult from None
    if reply is None:
        return {"error": "The tool ran, but its answer is too large to use."}
    if not 200 <= response.status < 300:
        return {"error": f"The tool answered {response.status}: {excerpt(reply)}"}
    try:
        return {"result": jsontext.loads(reply)}
    except ValueError:
        return {"result": reply.decode(errors="replace")}


async def _by_mcp(tool: dict[str, Any], headers: dict[str, str], arguments: dict[str, Any]) -> dict[str, Any]:
    # Imported here, because it takes a while and most workers never need it.
    import httpx2
    from mcp import Client, MCPError
    from mcp.client.streamable_http import streamable_http_client
    from mcp.types import INVALID_PARAMS, METHOD_NOT_FOUND

    answer: dict[str, Any] | None = {"error": UNREACHABLE}
    try:
        async with (
            Stopwatch().limit(TIMEOUT_SECONDS),
            httpx2.AsyncClient(headers=headers, timeout=None, trust_env=False) as http,
            Client(streamable_http_client(tool["url"], http_client=http)) as client,
        ):
            answer = None
            try:
                answer = _mcp_answer(await client.call_tool(tool["name"], arguments))
            except MCPError as refusal:
                if refusal.code in (INVALID_PARAMS, METHOD_NOT_FOUND):
                    answer = {"error": refusal.message}
    except Exception:
        # The SDK's failures come in groups of many kinds. What matters is how far the call had got.
        if answer is None:
            raise NoResult from None
    if answer is None:
        raise NoResult
    return answer


def _mcp_answer(result: Any) -> dict[str, Any]:
    text = "\n".join(part.text for part in result.content if part.type == "text")
    return {"error": text} if result.is_error else {"result": text or result.structured_content}
