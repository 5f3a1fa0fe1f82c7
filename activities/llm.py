"""The one module that imports litellm. Only model workers load it."""

import os
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from activities.retry import Pause, RetryPolicy, TryLater
from activities.targets import replies
from models.enums import Fault
from models.tables.agents import Model
from models.usage import counts_in
from services.agents.credentials import UnsafeAddress, address_of
from services.core.secrets import decrypt, without_secrets
from services.runs.answers import Failure
from shipworthy.clock import Stopwatch

# Left to itself, litellm fetches prices and tokenizers from the internet and loads a `.env` file when imported.
os.environ.update(LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_OFFLINE_MODE="true", LITELLM_MODE="PRODUCTION")

import litellm

litellm.suppress_debug_info = True
litellm.telemetry = False

TIMEOUT_SECONDS = 180
# litellm's own time-out is put out of the way too, since that would count the time in which this worker stood still.
_NO_RETRIES = {"timeout": 3600, "max_retries": 0, "num_retries": 0}
T = TypeVar("T")
PATIENCE_SECONDS = 90
TRIES_AFTER_ERRORS = 3
OVERLOADED = 529
# litellm knows a filtered request by the words of the error, which change; these are its codes.
_FILTERED = ("content_policy_violation", "content_filter")
# What we can do without when a model refuses it, and how each is named in a refusal.
OPTIONAL = {
    "temperature": ("temperature",),
    # For some models, litellm asks for a format by forcing a tool.
    "response_format": ("response_format", "json_schema", "output_format", "tool_choice", "toolChoice"),
}
# A model's reasoning, as litellm names it for each provider. In a tool round, some answer 400 unless it comes back.
REASONING = ("reasoning_content", "thinking_blocks", "reasoning_items", "provider_specific_fields")
_UNKNOWN_FIELD = re.compile(r"unsupported|not supported|not permitted|not allowed|unknown|unrecognized", re.IGNORECASE)
_BUSY = re.compile(r"overloaded|high demand", re.IGNORECASE)


class ModelFailure(Exception):
    """The model gave no whole answer. The message is safe to show: it holds no key."""

    def __init__(
        self, message: str, code: str = "model_failed", fault: Fault = "platform", spent: "Completion | None" = None
    ) -> None:
        super().__init__(message)
        self.failure = Failure(code, fault, message)
        # The call that was paid for all the same, as one that was cut off is.
        self.spent = spent


@dataclass
class Completion:
    text: str | None
    tool_calls: list[dict[str, Any]]
    usage: dict[str, Any]
    # What belongs in the assistant's message when that is sent back.
    reasoning: dict[str, Any] = field(default_factory=dict)
    # Options that the model refused, and was called without.
    dropped: set[str] = field(default_factory=set)
    # Without the waits for a rate limit.
    seconds: float = 0


class ModelClient:
    def __init__(self, model: Model, pause: Pause) -> None:
        self._name = model.name
        self._pause = pause
        self._credentials = decrypt(model.encrypted_credentials)
        self._model = model
        self._patience = RetryPolicy(PATIENCE_SECONDS, pause, f"model {model.id}", model.requests_per_minute)
        # What the model has refused. litellm knows this only of the names on its list, and so of no deployment.
        self._refused: set[str] = set()

    async def complete(self, messages: list[dict[str, Any]], format_in_words: str = "", **options: Any) -> Completion:
        """A finished reply, or ModelFailure. All retries are made here; litellm's own differ by provider and are off.

        `format_in_words` joins the instructions if the model refuses `response_format`.
        """
        return await self._call(lambda address: self._send(address, messages, format_in_words, options))

    async def embed(self, texts: list[str]) -> tuple[list[list[float]], dict[str, Any]]:
        """A vector for each text, and the call's usage; or ModelFailure."""

        async def send(address: dict[str, Any]) -> Any:
            return await self._limited(Stopwatch(), {}, litellm.aembedding(input=texts, **_NO_RETRIES, **address))

        response = await self._call(send)
        vectors = [each["embedding"] for each in sorted(response.data, key=lambda each: each["index"])]
        if len(vectors) != len(texts):
            raise ModelFailure(f"The model {self._name} gave {len(vectors)} embeddings for {len(texts)} texts.")
        return vectors, self._usage(response)

    async def _call(self, send: Callable[[dict[str, Any]], Awaitable[T]]) -> T:
        try:
            address = address_of(self._model, self._credentials)
        except UnsafeAddress as refusal:
            raise ModelFailure(f"The model {self._name} was not called: {refusal}") from None
        errors = 0
        while True:
            try:
                return await self._patience.call(lambda: send(address))
            except TryLater as refusal:
                raise ModelFailure(f"Gave up waiting: {refusal.reason}") from None
            except _Refused:
                continue
            except _Broke as problem:
                errors += 1
                if errors == TRIES_AFTER_ERRORS:
                    raise ModelFailure(str(problem)) from None
                await self._pause(f"Waiting to try the model {self._name} again after an error.", errors / 2)

    async def _send(
        self, address: dict[str, Any], messages: list[dict[str, Any]], format_in_words: str, options: dict[str, Any]
    ) -> Completion:
        sent, dropped = self._accepted(options)
        if format_in_words and "response_format" not in sent:
            messages = _instructed(messages, format_in_words)
        if "reasoning" in self._refused:
            messages = [{name: value for name, value in each.items() if name not in REASONING} for each in messages]
        sent["messages"], watch = messages, Stopwatch()
        response = await self._limited(watch, sent, litellm.acompletion(**_NO_RETRIES, **address, **sent))
        try:
            completion = self._completion(response, dropped)
        except Exception as problem:
            raise self._explain(problem, sent) from None
        completion.seconds = watch.seconds
        self._require_whole(response.choices[0].model_dump(), completion)
        return completion

    def _accepted(self, options: dict[str, Any]) -> tuple[dict[str, Any], set[str]]:
        """The options in the form that the model takes, and those that it goes without."""
        dropped = self._refused & OPTIONAL.keys() & options.keys()
        sent = {name: value for name, value in options.items() if name not in dropped}
        if "max_tokens" in self._refused and "max_tokens" in sent:
            sent["max_completion_tokens"] = sent.pop("max_tokens")
        if "reasoning_effort" in self._refused and "tools" in sent and sent.get("reasoning_effort") != "none":
            sent["reasoning_effort"] = "none"
            dropped.add("reasoning_effort")
        if "reasoning_effort" in sent and self._model.model.startswith(("openai/", "azure/", "litellm_proxy/")):
            # These take it as it is, and litellm would refuse it for a name that it does not know.
            sent["allowed_openai_params"] = ["reasoning_effort"]
        return sent, dropped

    async def _limited(self, watch: Stopwatch, sent: dict[str, Any], call: Awaitable[Any]) -> Any:
        try:
            async with watch.limit(TIMEOUT_SECONDS):
                return await call
        except TimeoutError:
            raise _Broke(f"The model {self._name} did not answer within {TIMEOUT_SECONDS} seconds.") from None
        except Exception as problem:
            raise self._explain(problem, sent) from None

    def _require_whole(self, choice: dict[str, Any], completion: Completion) -> None:
        # litellm calls a finish reason that it does not know "stop", and keeps the provider's own among these fields.
        parts = (choice, choice["message"])
        envelopes = [*parts, *(part.get("provider_specific_fields") or {} for part in parts)]
        subject = f"The reply of the model {self._name}"
        if failure := replies.failure_in(envelopes, completion.tool_calls or completion.text, subject):
            message = without_secrets(failure.message, self._credentials.values())
            if failure.code == replies.ERROR:
                raise ModelFailure(message, spent=completion)
            raise ModelFailure(message, failure.code, failure.fault, completion)

    def _completion(self, response: Any, dropped: set[str]) -> Completion:
        message = response.choices[0].message.model_dump()
        reasoning = {name: message[name] for name in REASONING if message.get(name)}
        if not any((message.get("provider_specific_fields") or {}).values()):
            reasoning.pop("provider_specific_fields", None)
        return Completion(message["content"], message["tool_calls"] or [], self._usage(response), reasoning, dropped)

    def _usage(self, response: Any) -> dict[str, Any]:
        usage: dict[str, Any] = {"model": self._name}
        # litellm reports zeros where the provider reported nothing.
        if (counts := getattr(response, "usage", None)) and (counts.total_tokens or counts.prompt_tokens):
            usage |= {"output_tokens": 0} | counts_in(counts.model_dump())
        if self._model.model.startswith("azure/") and response.model:
            usage["deployed_model"] = f"azure/{response.model.removeprefix('azure/')}"
        return usage

    def _explain(self, problem: Exception, sent: dict[str, Any]) -> Exception:
        status, said = getattr(problem, "status_code", 0), without_secrets(str(problem), self._credentials.values())
        retry_after = (getattr(problem, "litellm_response_headers", None) or {}).get("retry-after")
        # litellm turns Anthropic's 529 and Gemini's 503 into a 500.
        origin = getattr(problem, "litellm_provider_origin_status", None)
        status = origin if origin in (503, OVERLOADED) else status
        if "insufficient_quota" in f"{getattr(problem, 'body', '')} {said}":
            return ModelFailure(f"The account of the model {self._name} has run out of credit: {said[:500]}")
        if status in (429, OVERLOADED) or (status == 503 and (retry_after or _BUSY.search(said))):
            return TryLater(f"the model {self._name} answered {status}.", busy=True, retry_after=retry_after)
        if isinstance(problem, litellm.ContentPolicyViolationError) or getattr(problem, "code", None) in _FILTERED:
            return ModelFailure(f"The call to the model {self._name} was filtered: {said[:500]}", "filtered", "agent")
        if status in (400, 422) and (refused := _refused_in(said, sent)):
            self._refused |= refused
            return _Refused()
        message = f"The model {self._name} failed: {said[:500]}"
        return _Broke(message) if status == 408 or status >= 500 else ModelFailure(message)


def _refused_in(said: str, sent: dict[str, Any]) -> set[str]:
    """What an error says that the model does not take, of what we can change. The next request is without it."""
    refused = {name for name, words in OPTIONAL.items() if name in sent and any(word in said for word in words)}
    if "max_tokens" in sent and "max_completion_tokens" in said:
        refused.add("max_tokens")
    if "tools" in sent and sent.get("reasoning_effort") != "none" and "tools with reasoning_effort" in said:
        refused.add("reasoning_effort")
    returned = {name for each in sent.get("messages", ()) for name in REASONING if name in each}
    if any(name in said for name in returned) and _UNKNOWN_FIELD.search(said):
        refused.add("reasoning")
    return refused


def _instructed(messages: list[dict[str, Any]], instruction: str) -> list[dict[str, Any]]:
    """Many chat templates take only one system message."""
    first, *rest = messages
    if first["role"] == "system":
        return [first | {"content": f"{first['content']}\n\n{instruction}"}, *rest]
    return [{"role": "system", "content": instruction}, *messages]


class _Refused(Exception):
    """The model refused something that we can do without, or say in another way."""


class _Broke(Exception):
    """The model failed in a way that may pass."""
