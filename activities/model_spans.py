"""The spans of the model calls that we make ourselves, for a prompt agent or for a judge."""

import secrets
import time
from typing import TYPE_CHECKING, Any

from models.agent_contract import Message
from scoring.redaction import Redactor
from scoring.traces.spans import Span
from services.runs.span_reader import read_span

if TYPE_CHECKING:
    from activities.llm import Completion, ModelClient

SCOPE = "shipworthy"


class SpanRecorder:
    """Makes model calls, and keeps a span of each, whether it worked or not."""

    def __init__(self, redact: Redactor, parent: str | None = None, evaluator: str | None = None) -> None:
        self._redact, self._parent, self._evaluator = redact, parent, evaluator
        self.spans: list[Span] = []

    async def complete(
        self, client: "ModelClient", model: str, messages: list[Message], **options: Any
    ) -> "Completion":
        from activities.llm import ModelFailure

        span = Span(secrets.token_hex(8), self._parent, f"chat {model}", time.time_ns(), 0, scope=SCOPE)
        try:
            reply = await client.complete(messages, **options)
        except ModelFailure as failure:
            span.error = str(failure)
            self._keep(span, model, messages, options, failure.spent)
            raise
        self._keep(span, model, messages, options, reply)
        return reply

    def _keep(
        self, span: Span, model: str, messages: list[Message], options: dict[str, Any], reply: "Completion | None"
    ) -> None:
        span.end, span.evaluator = time.time_ns(), self._evaluator
        unsent = {"format_in_words", *(reply.dropped if reply else ())}
        attributes = {f"gen_ai.request.{name}": value for name, value in options.items() if name not in unsent}
        attributes |= {"gen_ai.operation.name": "chat", "gen_ai.request.model": model}
        attributes["gen_ai.input.messages"] = messages
        if reply:
            said = {"role": "assistant", "content": reply.text, "tool_calls": reply.tool_calls}
            attributes["gen_ai.output.messages"] = [said]
        self.spans.append(read_span(span, attributes, self._redact))
        if reply:
            span.usage = (span.usage or {}) | reply.usage
