"""An agent without code: our own loop over a model, with the version's instructions and tools."""

import json
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from activities.agents.live_tools import NoResult, run_tool
from activities.agents.replies import failed
from activities.patience import Pause
from models import jsontext
from models.tables.agents import Agent, AgentVersion
from models.tables.registry import Model
from scoring.errors import Malformed
from scoring.text import encodable
from scoring.transcripts import arguments_of, text_of
from services import placeholders, prompt_targets, registry, versions
from services.database import Session, patiently
from services.errors import Conflict
from services.experiments.results import OUTPUT_SCHEMA, Answer, Failure
from services.gateway import attempts, checkpoints, journal, tokens, tools
from shipworthy.clock import Stopwatch

if TYPE_CHECKING:
    from activities.llm import Completion, ModelClient

Message = dict[str, Any]
# Only these params reach litellm. Members may set params, and others, such as api_base, would send the key elsewhere.
MODEL_PARAMS = ("temperature", "top_p", "max_tokens", "seed", "stop", "reasoning_effort", "parallel_tool_calls")
CHECKPOINT = "loop"
# The setting of the version behind each option that a model may refuse.
_SETTINGS = {"temperature": "params.temperature", "response_format": OUTPUT_SCHEMA}


class PromptAgent:
    def __init__(
        self, agent: Agent, version: AgentVersion, pause: Pause, models: dict[str, Model] | None = None
    ) -> None:
        """Without `models`, the registry is asked."""
        self._models = models
        self.agent = agent
        self.version = version
        self._pause = pause
        self._clients: dict[str, ModelClient] = {}

    async def call(self, request: dict[str, Any], idempotency_key: str | None = None) -> Answer:
        from activities.llm import ModelClient, ModelFailure

        name = request["context"]["config"]["models"].get("main", "")
        if name not in self._clients:
            found = self._models or await patiently(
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
        return loop.answer


class _Loop:
    """One reply. A round is one model call, and the tool calls that it asks for."""

    def __init__(self, owner: PromptAgent, client: "ModelClient", request: dict[str, Any]) -> None:
        context, self._version, self._client = request["context"], owner.version, client
        self._run_id, self._attempt = tokens.read_token(context["gateway"]["token"])
        self._tools = {tool["name"]: tool for tool in self._version.tools}
        self._schema = versions.capability_of(self._version, request["capability"])["output_schema"]
        self._options = _options(context["config"]["params"], self._version.tools, self._schema)
        template = placeholders.instructions_in(context["config"])
        instructions = template.fill(request)
        said = request.get("messages") or [{"role": "user", "content": _as_text(request["input"])}]
        self._opening = [{"role": "system", "content": instructions}, *said] if instructions else said
        read = ["models.main", "prompts.system", *(f"params.{name}" for name in MODEL_PARAMS)]
        self.answer = Answer(read=read + placeholders.config_keys_in(template, context["config"]))

    async def run(self) -> None:
        answer = self.answer
        if self._tools and self._attempt > 1:
            saved = await patiently(lambda db: checkpoints.load(db, self._run_id, CHECKPOINT))
            answer.steps = saved.get("steps", [])
        while await self._make_due_calls():
            rounds = self._rounds()
            if rounds >= self._version.target["max_rounds"]:
                answer.failure = Failure("too_many_rounds", "agent", f"The model gave no reply in {rounds} rounds.")
                return
            reply = await self._client.complete(_sendable(self._opening + answer.steps), **self._options)
            self.count(reply)
            if not reply.tool_calls:
                answer.output = self._output(reply.text or "")
                return
            answer.steps.append({"role": "assistant", "content": reply.text, "tool_calls": reply.tool_calls})
            await patiently(self._remember)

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
            await checkpoints.store(attempt, CHECKPOINT, {"steps": self.answer.steps})
            await journal.move_on(db, self._run_id)

    async def _make_due_calls(self) -> bool:
        """False if the run stops at one of them."""
        steps = self.answer.steps
        for call in steps[-1]["tool_calls"] if steps else ():
            name, arguments = call["function"]["name"] or "", arguments_of(call["function"]["arguments"])
            given = await patiently(partial(self._ask_gateway, name=name, arguments=arguments))
            if "hold" in given:
                self.answer.hold = given["hold"]
                return False
            if given.get("run"):
                try:
                    given = await self._run_for_real(given["call"], name, given.get("arguments", arguments))
                except NoResult:
                    self.answer.failure = Failure("may_have_run", "agent", journal.may_have_run(name))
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
            headers = await patiently(lambda db: prompt_targets.tool_headers(db, self._version.agent_id, tool))
            watch = Stopwatch()
            given = await run_tool(tool, headers, arguments, f"{self._run_id}-{number}")
            self.answer.duration = (self.answer.duration or 0) + watch.seconds

        async def settle(db: Session) -> None:
            await journal.settle(await attempts.current(db, self._run_id, self._attempt), number, given)

        await patiently(settle)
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
    return {"name": tool["name"], "description": tool["description"] or "", "parameters": parameters}
