"""From OpenAI chat messages to a transcript: what was said, and each tool call together with its answer."""

import json
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

from scoring.errors import Malformed
from scoring.values import refuse_deep, show

Step = dict[str, Any]
"""`{role: user or assistant, content}`, or `{role: tool, name, arguments, result or error}`."""

NO_ANSWER = "The recording holds no answer to this call."


def text_of(content: Any) -> str:
    """A message's content as plain text. Parts that are not text, such as images, are left out."""
    if isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content):
        return "\n".join(part["text"] for part in content if isinstance(part.get("text"), str))
    if content is None or isinstance(content, str):
        return content or ""
    return json.dumps(content, ensure_ascii=False)


def arguments_of(written: Any) -> Any:
    """Models write arguments as JSON text. Text that is not JSON stays text."""
    if not isinstance(written, str):
        return {} if written is None else written
    try:
        arguments = json.loads(written or "{}")
        refuse_deep(arguments)
        json.dumps(arguments, allow_nan=False)
    except (ValueError, RecursionError):
        return written
    return arguments


def transcript_of(messages: Sequence[dict[str, Any]]) -> list[Step]:
    """Providers reuse call ids, so an answer goes to the newest message that has an open call with its id."""
    steps: list[Step] = []
    unanswered: dict[Any, deque[Step]] = {}
    for index, message in enumerate(messages):
        role, text = message["role"], text_of(message.get("content"))
        if role == "user" or (role == "assistant" and (text or not message.get("tool_calls"))):
            steps.append({"role": role, "content": text})
        if role == "assistant":
            unanswered |= _open_calls(message, steps)
        elif role == "tool":
            if not (waiting := unanswered.get(message.get("tool_call_id"))):
                problem = f"No earlier tool call with the id {show(message.get('tool_call_id'))} awaits an answer."
                raise Malformed(f"{index}.tool_call_id", problem)
            step = waiting.popleft()
            del step["error"]
            step |= _answer_in(message, text)
    return steps


def _answer_in(message: dict[str, Any], text: str) -> dict[str, Any]:
    """A conversation that is made of production runs also knows what each tool really gave: any JSON, or an error."""
    match message.get("tool_answer"):
        case {"error": str(error)}:
            return {"error": error}
        case {"result": result}:
            return {"result": result}
    return {"result": text}


def _open_calls(message: dict[str, Any], steps: list[Step]) -> dict[Any, deque[Step]]:
    opened: dict[Any, deque[Step]] = defaultdict(deque)
    for call in message.get("tool_calls") or ():
        name, arguments = call["function"]["name"], arguments_of(call["function"].get("arguments"))
        steps.append({"role": "tool", "name": name, "arguments": arguments, "error": NO_ANSWER})
        opened[call.get("id")].append(steps[-1])
    return opened


def answered_part(transcript: Sequence[Step]) -> list[Step]:
    """From the first thing that the person said to the last thing that the agent did."""
    first = next((index for index, step in enumerate(transcript) if step["role"] == "user"), len(transcript))
    last = max((index for index, step in enumerate(transcript) if step["role"] != "user"), default=-1)
    return list(transcript[first : last + 1])


def said_by(role: str, transcript: Sequence[Step]) -> list[str]:
    return [step["content"] for step in transcript if step["role"] == role]


def calls_in(transcript: Sequence[Step]) -> list[Step]:
    return [{key: step[key] for key in step if key != "role"} for step in transcript if step["role"] == "tool"]
