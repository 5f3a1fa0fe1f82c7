"""What a trace says that its run was asked, found, did and answered. The order of the spans makes no difference."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from scoring.traces.messages import INSTRUCTING, Message, messages_in
from scoring.traces.spans import Span, ancestors, descendants, in_order, without_echoes
from scoring.transcripts import Step, text_of
from scoring.values import MISSING

# Pydantic AI has a model give a structured answer by calling a tool of this name, which nobody runs.
_ANSWER_TOOL = "final_result"
# The scope of the spans that our own code makes, of a function that was marked by hand or of a prompt agent.
_OUR_SCOPE = "shipworthy"
# What OpenInference records in place of a text that it was told to hide.
_WITHHELD = "__REDACTED__"
# An attribute of a root span: calls of models or tools would have had spans, so a trace without any made none.
INSTRUMENTED = "shipworthy.instrumented"
_HELPERS = ("tool", "retriever", "guardrail")


def input_of(spans: Iterable[Span], *, in_session: bool = False) -> Any:
    """Of a chat, the user's message. Earlier turns stay with it, unless a session holds them."""
    span = next((span for span in _speakers(in_order(spans)) if span.input is not None), None)
    if span is None:
        return None
    is_chat = isinstance(span.input, dict) and span.input.keys() == {"messages"}
    messages = span.input if span.chat else messages_in(span.input) if is_chat else None
    if not span.chat and not messages:
        return span.input
    said = [{"role": each["role"], "content": each["content"]} for each in _spoken(messages or [])]
    return said[-1]["content"] if said and (len(said) == 1 or in_session) else said or None


def output_of(spans: Iterable[Span]) -> Any:
    """Of a graph's state, its structured response or else its last message."""
    answering = [span for span in _speakers(in_order(spans)) if span.output is not None]
    if not answering:
        return None
    output = max(answering, key=lambda span: span.end).output
    messages = messages_in(output)
    if not messages or messages[-1]["role"] != "assistant":
        return output
    return messages[-1]["content"] if output.get("structured_response") is None else output["structured_response"]


def _speakers(spans: Sequence[Span]) -> list[Span]:
    """The spans whose input and output may be the run's: the outermost ones, and the agent's calls of models."""
    of_ai = [span for span in spans if span.kind != "other"]
    inner = descendants(spans, of_ai)
    outermost = [span for span in of_ai if span.id not in inner]
    speaking = [
        span for span in of_ai if span.kind == "model" or (span.kind in ("agent", "step") and span.id not in inner)
    ]
    # A search is the run only if the run does nothing else.
    return _outside_helpers(spans, speaking) or speaking or [span for span in outermost if span.kind != "tool"]


def _outside_helpers(spans: Sequence[Span], some: Sequence[Span]) -> list[Span]:
    """A tool, a retriever or a guardrail may call a model of its own, and what that one says is not the agent's."""
    inside = descendants(spans, [span for span in spans if span.kind in _HELPERS])
    return [span for span in some if span.id not in inside]


def _spoken(messages: Sequence[Message]) -> list[Message]:
    return [each for each in messages if each["content"] and each["role"] not in ("tool", *INSTRUCTING)]


def documents_of(unordered: Iterable[Span]) -> list[dict[str, Any]] | None:
    """What the run's searches found, in order and each once. None if the trace has no search.

    Of a search that wraps others, as a reranker may, only its own documents count.
    """
    spans = in_order(unordered)
    searches = [span for span in spans if span.documents or span.kind == "retriever"]
    if not searches:
        return None
    inner = descendants(spans, [span for span in searches if span.documents])
    found: dict[str, dict[str, Any]] = {}
    for span in searches:
        if span.id in inner:
            continue
        own = {_identity(document): document for document in span.documents}
        # A reranker puts its own choice and order in place of what it was given.
        for document in span.input if span.kind == "retriever" and _are_documents(span.input) else ():
            found.pop(_identity(document), None)
        found |= {key: document for key, document in own.items() if key not in found}
    return list(found.values())


def _are_documents(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, dict) and "content" in each for each in value)


def _identity(document: dict[str, Any]) -> str:
    return repr((document.get("id"), document["content"]))


def shows_tool_calls(spans: Sequence[Span]) -> bool:
    """Whether a trace without tool calls means that none were made, and not that nothing recorded them."""
    if any(span.kind == "tool" for span in spans):
        return True
    if models := model_calls(spans):
        return all(span.tool_calls or span.error is not None or span.output not in (None, _WITHHELD) for span in models)
    return any(span.attributes.get(INSTRUMENTED) is True for span in spans)


def tool_calls_of(spans: Iterable[Span], with_spans: Collection[str] = ()) -> list[dict[str, Any]]:
    """In order, each `{name, arguments}` with its `result` or `error`.

    An agent that is only a loop around a model's SDK makes no span for a tool. Its calls are those that the model asked
    for, with the results that the model was sent next. The tools in `with_spans` are known to make one if they run.
    """
    return [call for _, call in _timed_calls(in_order(spans), with_spans)]


def _timed_calls(spans: Sequence[Span], with_spans: Collection[str] = ()) -> list[tuple[int, dict[str, Any]]]:
    every_tool = [span for span in spans if span.kind == "tool"]
    tools = without_echoes(every_tool, [span.tool or span.name for span in every_tool])
    models, results = model_calls(spans), _results(spans)
    unmatched: dict[str, list[dict[str, Any]]] = {}
    for asked in (asked for span in models for asked in span.tool_calls):
        unmatched.setdefault(asked["name"], []).append(asked)
    calls, begun = [], {}
    for span in tools:
        request = _take_request(span, unmatched.get(span.tool or span.name, []))
        calls.append((span.start, _made(span, request["arguments"] if request else {})))
        begun[id(request)] = span.start
    recorded, records_all = {call["name"] for _, call in calls}, _records_every_tool(spans)
    for span in models:
        time = span.end
        for asked in span.tool_calls:
            # A call without a span comes after those that the model asked for before it.
            time, name = max(time, begun.get(id(asked), 0)), asked["name"]
            if id(asked) in begun or name in with_spans:
                continue
            answer = next((content for at, content in results.get(asked["id"], ()) if at >= span.end), MISSING)
            # A call that would have had a span, and has no result either, was never made.
            if answer is not MISSING or not (records_all or name in recorded or name.startswith(_ANSWER_TOOL)):
                result = None if answer is MISSING else answer
                calls.append((time, {"name": name, "arguments": asked["arguments"], "result": result}))
    return sorted(calls, key=lambda timed: timed[0])


def _records_every_tool(spans: Sequence[Span]) -> bool:
    """A framework's instrumentor records models and tools alike. A tool that is marked by hand speaks for no other."""
    of_models, of_tools = ({span.scope for span in spans if span.kind == kind} for kind in ("model", "tool"))
    return bool(of_models & of_tools - {None, _OUR_SCOPE})


def _results(spans: Sequence[Span]) -> dict[str | None, list[tuple[int, Any]]]:
    """By call id, each result that a model was sent, and when. Providers reuse ids, so a request's last one counts."""
    results: dict[str | None, list[tuple[int, Any]]] = {}
    for span in spans:
        if span.chat and span.kind == "model":
            sent = {each.get("tool_call_id"): each["content"] for each in span.input if each["role"] == "tool"}
            for call_id, content in sent.items():
                results.setdefault(call_id, []).append(((span.start + span.end) // 2, content))
    return results


def _take_request(span: Span, requests: list[dict[str, Any]]) -> dict[str, Any] | None:
    """The model's request for the call that a tool's span records. It is taken out of `requests`."""
    fitting = (
        index
        for index, asked in enumerate(requests)
        if (asked["id"] == span.call_id if span.call_id else asked["arguments"] == span.input)
    )
    return requests.pop(next(fitting, 0)) if requests else None


def _made(span: Span, asked: Any) -> dict[str, Any]:
    """The call that a tool's span records. `asked` are the arguments that the model gave."""
    # LangChain records a tool's arguments as Python prints them, or only the value of a lone one.
    arguments = span.input if isinstance(span.input, dict) or (span.input is not None and not asked) else asked
    answer = {"result": span.output} if span.error is None else {"error": span.error}
    return {"name": span.tool or span.name, "arguments": arguments, **answer}


def model_calls(spans: Sequence[Span]) -> list[Span]:
    """One span for each call of a model, however many instrumentors recorded it. `spans` are in order."""
    calls = [span for span in spans if span.kind == "model"]
    outer = ancestors(spans, [span for span in calls if span.chat])
    inner = descendants(spans, [span for span in calls if span.chat and span.id not in outer])
    calls = [span for span in calls if span.id not in outer and span.id not in inner]
    return without_echoes(calls, [repr((span.output, [call["name"] for call in span.tool_calls])) for span in calls])


def transcript_of(unordered: Iterable[Span]) -> list[Step]:
    """The run as a conversation, in the form of `scoring.transcripts`. Empty if the trace holds no content."""
    spans = in_order(unordered)
    models = _outside_helpers(spans, model_calls(spans))
    timed = [(time, {"role": "tool", **call}) for time, call in _timed_calls(spans)]
    timed += [(span.end - 1, {"role": "assistant", "content": text_of(span.output)}) for span in models if span.output]
    steps = [*_opening(input_of(spans)), *(step for _, step in sorted(timed, key=lambda timed: timed[0]))]
    if (output := output_of(spans)) is not None and not (steps and steps[-1]["role"] == "assistant"):
        steps.append({"role": "assistant", "content": text_of(output)})
    return steps


def _opening(asked: Any) -> list[Step]:
    is_chat = isinstance(asked, list) and all(isinstance(each, dict) and "role" in each for each in asked)
    if is_chat and (turns := _spoken(messages_in({"messages": asked}))):
        return [{"role": each["role"], "content": each["content"]} for each in turns]
    return [] if asked is None else [{"role": "user", "content": text_of(asked)}]
