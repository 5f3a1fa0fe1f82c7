"""What a span's attributes mean: in OpenTelemetry's GenAI conventions, OpenInference's, OpenLLMetry's, Pydantic AI's
and the Vercel AI SDK's.

An attribute that is read into a field of the span is taken out of the attributes, so that it is stored once.
"""

import re
from functools import lru_cache
from typing import Any

from models import jsontext
from models.usage import MOST_TOKENS
from scoring.traces.messages import Message, first_of, messages_in, read_call, read_messages, reply_in
from scoring.traces.spans import Kind, Span

Attributes = dict[str, Any]
_KIND = ("gen_ai.operation.name", "openinference.span.kind", "traceloop.span.kind", "llm.request.type")
_KIND_NAMES: dict[Kind, str] = {
    "agent": "invoke_agent invoke_workflow agent",
    "model": "chat text_completion generate_content llm completion dogenerate dostream",
    "tool": "execute_tool tool toolcall",
    "retriever": "retrieval retriever reranker",
    "embedding": "embeddings embedding embed embedmany doembed",
    "guardrail": "guardrail evaluator",
}
_KINDS = {name: kind for kind, names in _KIND_NAMES.items() for name in names.split()}
_ANSWERING_MODEL = ("gen_ai.response.model", "ai.response.model", "llm.model_name", "embedding.model_name")
_REQUESTED_MODEL = ("gen_ai.request.model", "ai.model.id")
_DATE = re.compile(r"-(\d{4}-\d\d-\d\d|\d{8}|\d{4})")
_TOKENS = {
    "input_tokens": (
        *("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
        *("ai.usage.inputTokens", "ai.usage.promptTokens", "ai.usage.tokens"),
    ),
    "output_tokens": (
        *("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
        *("ai.usage.outputTokens", "ai.usage.completionTokens"),
    ),
    "cache_read_tokens": (
        *("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"),
        *("gen_ai.usage.details.cache_read_tokens", "llm.token_count.prompt_details.cache_read"),
        "ai.usage.cachedInputTokens",
    ),
    "cache_write_tokens": (
        *("gen_ai.usage.cache_write.input_tokens", "gen_ai.usage.cache_creation.input_tokens"),
        *("gen_ai.usage.cache_creation_input_tokens", "gen_ai.usage.details.cache_write_tokens"),
        "llm.token_count.prompt_details.cache_write",
    ),
    "reasoning_tokens": (
        *("gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.details.reasoning_tokens"),
        *("llm.token_count.completion_details.reasoning", "ai.usage.reasoningTokens"),
    ),
}
_COST = ("gen_ai.usage.cost", "llm.cost.total", "operation.cost")
# Facts about the whole run, which any span or its resource may hold.
_FACTS = {
    "agent": ("shipworthy.agent",),
    "agent_name": ("gen_ai.agent.name", "agent.name", "ai.telemetry.functionId"),
    "service": ("service.name",),
    "capability": ("shipworthy.capability",),
    "version": ("shipworthy.version",),
    "session": ("session.id", "ai.telemetry.metadata.sessionId"),
    "conversation": ("gen_ai.conversation.id",),
    "user": ("user.id", "enduser.id", "ai.telemetry.metadata.userId"),
    "our_run": ("shipworthy.run_id",),
}
_UUID7 = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")
# Lists that come flattened, as `llm.input_messages.0.message.role`, and the name that each goes by here.
_LISTS = {
    "llm.input_messages": "asked",
    "gen_ai.prompt": "asked",
    "llm.output_messages": "answered",
    "gen_ai.completion": "answered",
    "retrieval.documents": "found",
    "reranker.output_documents": "found",
    "reranker.input_documents": "ranked",
}
_FLATTENED = re.compile(rf"({'|'.join(map(re.escape, _LISTS))})\.([0-9]{{1,6}}(?:\.[^.]+){{1,12}})")
_WRAPPERS = ("message", "message_content", "tool_call", "document")
_SETTINGS = ("gen_ai.request.", "ai.settings.")


def read_attributes(span: Span, attributes: Attributes, resource: Attributes) -> None:
    """Fills in the span, and leaves in `attributes` those that no field holds."""
    span.kind, span.facts = _kind(attributes), _facts(attributes, resource, span.scope)
    lists = _take_lists(attributes)
    if span.kind == "model":
        span.parameters = _take_parameters(attributes)
    span.usage = _usage(attributes, span)
    if span.kind == "tool":
        _read_tool(span, attributes)
    elif span.kind != "other":
        _read_content(span, attributes, lists)
    if span.kind != "other":
        span.documents = _documents(lists.get("found") or _take_list(attributes, "gen_ai.retrieval.documents"))
    if "ranked" in lists:
        span.input, span.chat = _documents(lists["ranked"]), False


def _take(attributes: Attributes, *names: str) -> Any:
    return next((attributes.pop(name) for name in names if attributes.get(name) is not None), None)


def _parsed(value: Any) -> Any:
    """Structured values often travel as JSON text. Text that was cut short stays text."""
    try:
        return jsontext.loads(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _take_list(attributes: Attributes, name: str) -> list[Any]:
    """One that cannot be read, as when its exporter cut it short, stays among the attributes."""
    listed = _parsed(attributes.get(name))
    if not isinstance(listed, list):
        return []
    del attributes[name]
    return [_parsed(each) if isinstance(each, str) and each.startswith("{") else each for each in listed]


def _kind(attributes: Attributes) -> Kind:
    if (stated := first_of(attributes, *_KIND)) is not None:
        return _KINDS.get(str(stated).lower(), "step")
    if (operation := attributes.get("ai.operationId")) is not None:
        return _KINDS.get(str(operation).rpartition(".")[2].lower(), "step")
    if first_of(attributes, *_ANSWERING_MODEL, *_REQUESTED_MODEL):
        return "embedding" if "embedding.model_name" in attributes else "model"
    if "gen_ai.tool.name" in attributes:
        return "tool"
    content = ("input.value", "gen_ai.input.messages", "pydantic_ai.all_messages")
    if first_of(attributes, *content) is not None:
        return "step"
    return "step" if any(map(_flattened, attributes)) else "other"


def _facts(attributes: Attributes, resource: Attributes, scope: str | None) -> dict[str, Any]:
    stated = resource | attributes
    facts = {fact: value for fact, names in _FACTS.items() if (value := first_of(stated, *names))}
    # Pydantic AI makes up such an id for each run that is given none.
    if scope == "pydantic-ai" and _UUID7.fullmatch(str(facts.get("conversation"))):
        del facts["conversation"]
    return facts


@lru_cache(maxsize=8192)
def _flattened(name: str) -> tuple[str, tuple[int | str, ...]] | None:
    """The list that an attribute is part of, and the path to its place there."""
    if not (found := _FLATTENED.fullmatch(name)):
        return None
    parts = (part for part in found[2].split(".") if part not in _WRAPPERS)
    return _LISTS[found[1]], tuple(int(part) if part.isdecimal() and len(part) < 7 else part for part in parts)


def _take_lists(attributes: Attributes) -> dict[str, list[Any]]:
    trees: dict[str, Any] = {}
    for name in [name for name in attributes if _flattened(name)]:
        listed, path = _flattened(name) or ("", ())
        node = trees.setdefault(listed, {})
        for part in path[:-1]:
            node = node.setdefault(part, {}) if isinstance(node, dict) else None
        if isinstance(node, dict) and path[-1] not in node:
            node[path[-1]] = attributes.pop(name)
    return {listed: _with_lists(tree) for listed, tree in trees.items()}


def _with_lists(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if node and all(isinstance(key, int) for key in node):
        return [_with_lists(node[index]) for index in sorted(node)]
    return {str(key): _with_lists(value) for key, value in node.items()}


def _take_parameters(attributes: Attributes) -> dict[str, Any]:
    names = [name for name in attributes if name.startswith(_SETTINGS)]
    parameters = {name.split(".", 2)[2]: attributes.pop(name) for name in names}
    if isinstance(stated := _parsed(attributes.get("llm.invocation_parameters")), dict):
        del attributes["llm.invocation_parameters"]
        parameters |= stated
    return {name: value for name, value in parameters.items() if value is not None}


def _count(value: Any) -> int | None:
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,12}(\.0)?", value):
        value = float(value)
    is_whole = type(value) is int or (type(value) is float and value.is_integer())
    return int(value) if is_whole and 0 <= value <= MOST_TOKENS else None


def _usage(attributes: Attributes, span: Span) -> dict[str, Any] | None:
    stated: dict[str, Any] = {}
    for kind, names in _TOKENS.items():
        count = _count(first_of(attributes, *names))
        if count or (count == 0 and kind in ("input_tokens", "output_tokens")):
            stated[kind] = count
    if type(cost := _parsed(first_of(attributes, *_COST))) in (int, float) and 0 <= cost <= 10**9:
        stated["cost"] = float(cost)
    if not stated and span.kind not in ("model", "embedding"):
        return None
    # An embedding has no output tokens to state.
    received = 0 if span.kind in ("embedding", "step") and "input_tokens" in stated else None
    return {"model": _model(attributes, span.parameters), "input_tokens": None, "output_tokens": received} | stated


def _model(attributes: Attributes, parameters: dict[str, Any]) -> str | None:
    """The one that answered, without a date that was not asked for: a failed call has only the name asked for."""
    asked = parameters.get("model") or first_of(attributes, *_REQUESTED_MODEL)
    model = first_of(attributes, *_ANSWERING_MODEL) or asked
    if model is None:
        return None
    return asked if isinstance(asked, str) and _DATE.fullmatch(str(model).removeprefix(asked)) else str(model)


def _take_value(attributes: Attributes, side: str) -> Any:
    if f"{side}.value" not in attributes:
        return _parsed(_take(attributes, f"traceloop.entity.{side}"))
    value, is_json = attributes.pop(f"{side}.value"), attributes.pop(f"{side}.mime_type", None) == "application/json"
    return _parsed(value) if is_json else value


def _read_tool(span: Span, attributes: Attributes) -> None:
    name = _take(attributes, "gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
    call_id = _take(attributes, "gen_ai.tool.call.id", "tool.id", "ai.toolCall.id")
    arguments = _take(attributes, "gen_ai.tool.call.arguments", "tool_arguments", "ai.toolCall.args")
    span.input = _parsed(_take_value(attributes, "input") if arguments is None else arguments)
    span.output = _take(attributes, "gen_ai.tool.call.result", "tool_response")
    if span.output is None:
        span.output = _parsed(_take(attributes, "ai.toolCall.result"))
    if span.output is None:
        span.output = _take_value(attributes, "output")
    # LangChain gives the message that carries the result.
    match messages_in({"messages": [span.output]}) if isinstance(span.output, dict) else None:
        case [{"role": "tool", "tool_call_id": str(call_id), "content": content}]:
            span.output = content
    span.tool, span.call_id = (None if each is None else str(each) for each in (name, call_id))


def _read_content(span: Span, attributes: Attributes, lists: dict[str, list[Any]]) -> None:
    """On a model's span the values are the provider's raw request and reply, and the messages are what was said."""
    asked, answered = _take_asked(attributes, lists), _take_answered(attributes, lists)
    if asked and (span.kind == "model" or "input.value" not in attributes):
        span.input, span.chat = asked, True
    elif (value := _take_value(attributes, "input")) is not None:
        span.input = value
    else:
        span.input = _take(attributes, "gen_ai.retrieval.query.text", "reranker.query")
    if answered and (span.kind == "model" or "output.value" not in attributes):
        # Several whole answers are alternatives. An agent's span may list each message on the way to its answer.
        alternatives = span.kind == "model" and span.parameters.get("n", span.parameters.get("choice.count", 1)) != 1
        reply = reply_in(answered[:1] if alternatives else answered if span.kind == "model" else answered[-1:])
        span.output, span.tool_calls = reply["content"] or None, reply["tool_calls"]
        span.reasoning = reply["reasoning"] or None
    else:
        span.output = _take_value(attributes, "output")
    if (result := _take(attributes, "final_result", "ai.response.object")) is not None:
        span.output = _parsed(result) if str(result).startswith(("{", "[")) else result


def _take_asked(attributes: Attributes, lists: dict[str, list[Any]]) -> list[Message]:
    listed = _take_list(attributes, "gen_ai.input.messages") or _take_list(attributes, "ai.prompt.messages")
    messages = read_messages(listed or lists.get("asked") or _take_vercel_prompt(attributes))
    if not messages or (instructions := _parsed(attributes.pop("gen_ai.system_instructions", None))) is None:
        return messages
    return [*read_messages([{"role": "system", "content": instructions}]), *messages]


def _take_vercel_prompt(attributes: Attributes) -> list[Any]:
    if not isinstance(prompt := _parsed(attributes.get("ai.prompt")), dict):
        return []
    del attributes["ai.prompt"]
    said = first_of(prompt, "messages", "prompt")
    instructions = [{"role": "system", "content": prompt["system"]}] if prompt.get("system") else []
    return instructions + (said if isinstance(said, list) else [{"role": "user", "content": said}])


def _take_answered(attributes: Attributes, lists: dict[str, list[Any]]) -> list[Message]:
    if listed := _take_list(attributes, "gen_ai.output.messages") or lists.get("answered"):
        return read_messages(listed)
    text = _take(attributes, "ai.response.text", "ai.result.text")
    calls = _take_list(attributes, "ai.response.toolCalls") or _take_list(attributes, "ai.result.toolCalls")
    if text is None and not calls:
        return []
    return [{"role": "assistant", "content": text, "tool_calls": [read_call(c) for c in calls if isinstance(c, dict)]}]


def _documents(listed: list[Any]) -> list[dict[str, Any]]:
    records = (each if isinstance(each, dict) else {"content": each} for each in listed)
    return [
        {"content": None} | record | ({"metadata": _parsed(record["metadata"])} if "metadata" in record else {})
        for record in records
    ]
