"""The one module that imports litellm. Only model workers load it."""

import os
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
        counted = response.usage and response.usage.prompt_tokens
        return vectors, {"model": self._name} | ({"input_tokens": counted, "output_tokens": 0} if counted else {})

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
        sent = {name: value for name, value in options.items() if name not in self._refused}
        if format_in_words and "response_format" not in sent:
            messages = _instructed(messages, format_in_words)
        watch = Stopwatch()
        response = await self._limited(
            watch, sent, litellm.acompletion(messages=messages, **_NO_RETRIES, **address, **sent)
        )
        try:
            completion = self._completion(response, options.keys() - sent.keys())
        except Exception as problem:
            raise self._explain(problem, sent) from None
        completion.seconds = watch.seconds
        self._require_whole(response.choices[0].model_dump(), completion)
        return completion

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
        message, counts = response.choices[0].message, getattr(response, "usage", None)
        usage: dict[str, Any] = {"model": self._name}
        # litellm reports zeros where the provider reported nothing.
        if counts and counts.total_tokens:
            usage |= counts_in(counts.model_dump())
        return Completion(message.content, [call.model_dump() for call in message.tool_calls or ()], usage, dropped)

    def _explain(self, problem: Exception, sent: dict[str, Any]) -> Exception:
        status, said = getattr(problem, "status_code", 0), without_secrets(str(problem), self._credentials.values())
        retry_after = (getattr(problem, "litellm_response_headers", None) or {}).get("retry-after")
        # litellm turns Anthropic's 529 into a 500.
        status = OVERLOADED if getattr(problem, "litellm_provider_origin_status", None) == OVERLOADED else status
        if status in (429, OVERLOADED) or (status == 503 and retry_after):
            return TryLater(f"the model {self._name} answered {status}.", busy=True, retry_after=retry_after)
        if isinstance(problem, litellm.ContentPolicyViolationError) or getattr(problem, "code", None) in _FILTERED:
            return ModelFailure(f"The call to the model {self._name} was filtered: {said[:500]}", "filtered", "agent")
        refused = {name for name, words in OPTIONAL.items() if name in sent and any(word in said for word in words)}
        if status in (400, 422) and refused:
            self._refused |= refused
            return _Refused()
        message = f"The model {self._name} failed: {said[:500]}"
        return _Broke(message) if status == 408 or status >= 500 else ModelFailure(message)


def _instructed(messages: list[dict[str, Any]], instruction: str) -> list[dict[str, Any]]:
    """Many chat templates take only one system message."""
    first, *rest = messages
    if first["role"] == "system":
        return [first | {"content": f"{first['content']}\n\n{instruction}"}, *rest]
    return [{"role": "system", "content": instruction}, *messages]


class _Refused(Exception):
    """The model refused an option that we can do without."""


class _Broke(Exception):
    """The model failed in a way that may pass."""
