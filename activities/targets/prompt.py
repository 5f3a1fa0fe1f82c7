"""An agent without code: our own loop over a model, with the version's instructions and tools.

A tool is called by HTTP or by MCP, and never twice.
"""

import json
import secrets
import time
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import aiohttp

from activities.model_spans import SpanRecorder
from activities.retry import Pause
from activities.targets.http import CONNECT_SECONDS, NOT_CONNECTED, read_body, session
from activities.targets.replies import excerpt, failed, status_in_words
from models import agent_contract, jsontext
from models.agent_contract import AgentRequest, Message
from models.tables.agents import Agent, AgentVersion, Model
from scoring.errors import Malformed
from scoring.text import encodable
from scoring.traces.spans import Span
from scoring.transcripts import arguments_of, text_of
from services.agents import registry, versions
from services.core.database import Session, with_db_retry
from services.core.errors import Conflict
from services.core.secrets import redactor, without_secrets
from services.gateway import attempts, tools, world_calls
from services.runs.answers import OUTPUT_SCHEMA, Answer, Failure
from shipworthy.clock import Stopwatch

if TYPE_CHECKING:
    from activities.llm import Completion, ModelClient
TIMEOUT_SECONDS = 120
UNREACHABLE = "The tool cannot be reached, and was not run."
# Only these params reach litellm. Members may set params, and others, such as api_base, would send the key elsewhere.
MODEL_PARAMS = ("temperature", "top_p", "max_tokens", "seed", "stop", "reasoning_effort", "parallel_tool_calls")
CHECKPOINT = "loop"
# The setting of the version behind each option that a model may refuse.
_SETTINGS = {"response_format": OUTPUT_SCHEMA} | {name: f"params.{name}" for name in MODEL_PARAMS}


class NoResult(Exception):
    """The call went out and nothing came back, so the tool may have run."""


async def run_tool(
    tool: dict[str, Any], headers: dict[str, str], arguments: dict[str, Any], idempotency_key: str
) -> dict[str, Any]:
    """`{result}` or `{error}`. Raises NoResult, unless the tool only reads."""
    try:
        url, headers = agent_contract.filled_address(
            tool["url"], headers, agent_contract.TOOL_ROOTS, {"arguments": arguments}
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
        status = status_in_words(response.status, response.headers.get("Location", ""))
        return {"error": f"The tool answered {status}: {excerpt(reply)}"}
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


class PromptAgent:
    def __init__(
        self, agent: Agent, version: AgentVersion, pause: Pause, models: dict[str, Model] | None, **_: object
    ) -> None:
        """Without `models`, the registry is asked."""
        self._models = models
        self.agent = agent
        self.version = version
        self._pause = pause
        self._clients: dict[str, ModelClient] = {}

    async def call(self, request: AgentRequest, idempotency_key: str | None = None) -> Answer:
        from activities.llm import ModelClient, ModelFailure

        name = request["context"]["config"]["models"].get("main", "")
        if name not in self._clients:
            found = self._models or await with_db_retry(
                lambda db: registry.models_of(db, self.agent.environment_id, [name])
            )
            if name not in found:
                return failed("unknown_model", f"models.main is {name!r}, which is not a registered model.", "platform")
            self._clients.setdefault(name, ModelClient(found[name], self._pause))
        try:
            loop = _Loop(self, self._clients[name], request)
        except Malformed as problem:
            return failed("template", f"The instructions do not fit this input: {problem.message}", "platform")
        try:
            await loop.run()
        except ModelFailure as problem:
            loop.answer.failure = problem.failure
            if problem.spent:
                loop.count(problem.spent)
        except Conflict as refusal:
            loop.answer.failure = Failure("gateway_refused", "agent", refusal.message)
        loop.answer.spans = loop.trace()
        return loop.answer


class _Loop:
    """One reply. A round is one model call, and the tool calls that it asks for."""

    def __init__(self, owner: PromptAgent, client: "ModelClient", request: AgentRequest) -> None:
        context, self._version, self._client = request["context"], owner.version, client
        self._run_id, self._attempt = attempts.read_token(context["gateway"]["token"])
        self._tools = {tool["name"]: tool for tool in self._version.tools}
        self._schema = versions.capability_of(self._version, request["capability"])["output_schema"]
        self._options = _options(context["config"]["params"], self._version.tools, self._schema)
        template = agent_contract.instructions_in(context["config"])
        instructions = template.fill(request)
        said = request.get("messages") or [{"role": "user", "content": _as_text(request["input"])}]
        self._opening = [{"role": "system", "content": instructions}, *said] if instructions else said
        read = ["models.main", "prompts.system", *(f"params.{name}" for name in MODEL_PARAMS)]
        self.answer = Answer(read=read + agent_contract.config_keys_in(template, context["config"]))
        self._model, self._redact = context["config"]["models"]["main"], redactor(owner.agent.environment_id)
        self._root = Span(secrets.token_hex(8), None, request["capability"], time.time_ns(), 0, kind="agent")
        self._root.input = self._redact(request["input"])
        self._recorder = SpanRecorder(self._redact, self._root.id)

    def trace(self) -> list[Span]:
        """Its calls of the model, inside a span of the whole reply. The gateway records its tools."""
        root, failure = self._root, self.answer.failure
        root.end, root.output = time.time_ns(), self._redact(self.answer.output)
        root.error = failure.message if failure else None
        return [root, *self._recorder.spans]

    async def run(self) -> None:
        answer = self.answer
        if self._tools and self._attempt > 1:
            saved = await with_db_retry(lambda db: attempts.load_checkpoint(db, self._run_id, CHECKPOINT))
            answer.steps = saved.get("steps", [])
        while await self._make_due_calls():
            rounds = self._rounds()
            if rounds >= self._version.target["max_rounds"]:
                answer.failure = Failure("too_many_rounds", "agent", f"The model gave no reply in {rounds} rounds.")
                return
            messages = _sendable(self._opening + answer.steps)
            reply = await self._recorder.complete(self._client, self._model, messages, **self._options)
            self.count(reply)
            if not reply.tool_calls:
                answer.output = self._output(reply.text or "")
                return
            step = {"role": "assistant", "content": reply.text, "tool_calls": reply.tool_calls}
            answer.steps.append(step | reply.reasoning)
            await with_db_retry(self._remember)

    def _rounds(self) -> int:
        return sum(step["role"] == "assistant" for step in self.answer.steps)

    def count(self, reply: "Completion") -> None:
        """Add a model call to the answer. A param that the model refused was not read."""
        answer = self.answer
        answer.usage.append(reply.usage)
        answer.duration, answer.rounds = (answer.duration or 0) + reply.seconds, self._rounds() + 1
        answer.refused = sorted(_SETTINGS[option] for option in reply.dropped)
        answer.read = [key for key in answer.read or () if key not in answer.refused]

    def _output(self, text: str) -> Any:
        if _wants_json(self._schema):
            with suppress(ValueError):
                return jsontext.loads(text)
        return text

    async def _remember(self, db: Session) -> None:
        """A resumed run makes these very calls: asked afresh, the model might ask for others."""
        attempt = await attempts.current(db, self._run_id, self._attempt)
        if attempt.has_real_tools:
            await attempts.store_checkpoint(attempt, CHECKPOINT, {"steps": self.answer.steps})
            await tools.move_on(db, self._run_id)

    async def _make_due_calls(self) -> bool:
        """False if the run stops at one of them."""
        steps = self.answer.steps
        for call in steps[-1]["tool_calls"] if steps else ():
            name, arguments = call["function"]["name"] or "", arguments_of(call["function"]["arguments"])
            given = await with_db_retry(partial(self._ask_gateway, name=name, arguments=arguments))
            given = await world_calls.answered(self._run_id, self._attempt, given)
            if "hold" in given:
                self.answer.hold = given["hold"]
                return False
            if given.get("run"):
                try:
                    given = await self._run_for_real(given["call"], name, given.get("arguments", arguments))
                except NoResult:
                    self.answer.failure = Failure("may_have_run", "agent", tools.may_have_run(name))
                    return False
            content = f"Error: {given['error']}" if "error" in given else _as_text(given["result"])
            steps.append({"role": "tool", "tool_call_id": call["id"], "content": content})
        return True

    async def _ask_gateway(self, db: Session, name: str, arguments: Any) -> dict[str, Any]:
        return await tools.call_tool(await attempts.current(db, self._run_id, self._attempt), name, arguments)

    async def _run_for_real(self, number: int, name: str, arguments: Any) -> dict[str, Any]:
        tool = self._tools.get(name, {})
        if not tool.get("url"):
            given = {"error": f"The tool {name} has no URL to call." if tool else f"There is no tool {name}."}
        elif not isinstance(arguments, dict):
            given = {"error": "The arguments must be a JSON object."}
        else:
            headers = await with_db_retry(lambda db: versions.tool_headers(db, self._version.agent_id, tool))
            watch = Stopwatch()
            given = await run_tool(tool, headers, arguments, f"{self._run_id}-{number}")
            self.answer.duration = (self.answer.duration or 0) + watch.seconds

        async def settle(db: Session) -> None:
            await tools.settle(await attempts.current(db, self._run_id, self._attempt), number, given)

        await with_db_retry(settle)
        return given


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _sendable(messages: list[Message]) -> list[Message]:
    """No provider takes a lone surrogate."""
    return [
        each | {"content": encodable(text_of(each["content"]))} if each.get("content") else each for each in messages
    ]


def _wants_json(schema: Any) -> bool:
    return isinstance(schema, dict) and schema.get("type") in ("object", "array")


def _options(params: dict[str, Any], declared: list[dict[str, Any]], schema: Any) -> dict[str, Any]:
    options = {name: params[name] for name in MODEL_PARAMS if name in params}
    if declared:
        options["tools"] = [{"type": "function", "function": _function(tool)} for tool in declared]
    if _wants_json(schema):
        options["response_format"] = {"type": "json_schema", "json_schema": {"name": "output", "schema": schema}}
        options["format_in_words"] = f"Give your answer as JSON alone, in this JSON Schema: {json.dumps(schema)}"
    return options


def _function(tool: dict[str, Any]) -> dict[str, Any]:
    parameters = tool["parameters"] or {"type": "object", "properties": {}}
    strict = {"strict": True} if tool.get("strict") else {}
    return {"name": tool["name"], "description": tool["description"] or "", "parameters": parameters, **strict}
