"""Transcripts, made from OpenAI chat messages, and which entry of a script or a recording answers a tool call."""

import json
from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from scoring.errors import Malformed
from scoring.text import shorten
from scoring.values import MISSING, Difference, Pointer, differences, parse_pointer, refuse_deep, show, spell

Step = dict[str, Any]
"""`{role: user or assistant, content}`, or `{role: tool, name, arguments, result or error}`.

Where a person edited a call, `arguments` are those that were sent, and `asked` those that the agent gave.
"""
NO_ANSWER = "The recording holds no answer to this call."
Entry = Mapping[str, Any]
PATHS_SHOWN, VALUES_SHOWN = 20, 5


def text_of(content: Any) -> str:
    """A message's content as plain text. Parts that are not text, such as images, are left out."""
    if isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content):
        return "\n".join(part["text"] for part in content if isinstance(part.get("text"), str))
    if content is None or isinstance(content, str):
        return content or ""
    return json.dumps(content, ensure_ascii=False)


def chat_in(value: Any) -> list[dict[str, Any]]:
    """The messages of a value that is a chat: a list of them, or an object with `messages`. Else nothing."""
    messages = value.get("messages") if isinstance(value, dict) else value
    if isinstance(messages, list) and all(isinstance(each, dict) and "role" in each for each in messages):
        return messages
    return []


def headline(given: Any, length: int = 200) -> str:
    """An input on one short line: of a chat the user's last message, and of an object with one field that field."""
    asked = [each for each in chat_in(given) if each["role"] in ("user", "human") and text_of(each.get("content"))]
    if asked:
        given = asked[-1]["content"]
    elif isinstance(given, dict) and len(given) == 1:
        [given] = given.values()
    return shorten(" ".join(text_of(given)[: 10 * length].split()), length)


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
        if "asked" in call:
            steps[-1]["asked"] = call["asked"]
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


def recording_of(transcript: Sequence[Step]) -> list[Step]:
    """Its calls as a replay matches them. Nobody edits a call there, so each has the arguments that the agent gave."""
    return [
        {key: value for key, value in call.items() if key != "asked"}
        | {"arguments": call.get("asked", call["arguments"])}
        for call in calls_in(transcript)
    ]


@dataclass(frozen=True)
class Divergence:
    # All that the agent is told.
    refusal: str
    # What the test wanted instead. It is for people: an agent could copy the right call from it.
    hint: str = ""
    # The script's entry or the recorded call that is most like this one, and the paths at which the two differ.
    nearest: dict[str, Any] | None = None
    paths: Sequence[str] = ()

    @property
    def reason(self) -> str:
        return f"{self.refusal} {self.hint}".strip()

    def stored(self) -> dict[str, Any]:
        return {"reason": self.reason, "nearest": self.nearest, "paths": self.paths}


def match_script(script: Sequence[Entry], used: Collection[int], name: str, arguments: Any) -> int | Divergence:
    """The first entry that fits and has not answered yet, or else the last that fits."""
    of_tool = [index for index, entry in enumerate(script) if entry["name"] == name]
    if not of_tool:
        return Divergence(f"The script has no answer for {name}.", _instead(script))
    wanted = {index: script[index].get("when") or {} for index in of_tool}
    apart = {index: list(_unmet(wanted[index], arguments)) for index in of_tool}
    if fitting := [index for index in of_tool if not apart[index]]:
        return next((index for index in fitting if index not in used), fitting[-1])
    best = min(of_tool, key=lambda index: _distance(apart[index]))
    return _near_miss("script", "entry", {"name": name, "arguments": wanted[best]}, apart[best])


def _unmet(wanted: Any, given: Any, at: Pointer = ()) -> Iterator[Difference]:
    """Where `given` lacks what is wanted. Its objects may have more fields, but not inside a list."""
    if isinstance(wanted, dict) and isinstance(given, dict):
        for name, value in wanted.items():
            yield from _unmet(value, given.get(name, MISSING), (*at, name))
    else:
        yield from differences(wanted, given, at=at)


def _instead(entries: Sequence[Entry]) -> str:
    names = dict.fromkeys(entry["name"] for entry in entries)
    return f"It has {shorten(', '.join(names), 500)}." if names else ""


def _distance(apart: Sequence[Difference]) -> tuple[int, float]:
    """Few differences count first, and then values that are spelt alike, as "1042" and 1042 are."""
    alike = (
        SequenceMatcher(None, show(left)[:40], show(right)[:40]).ratio() for _, left, right in apart[:VALUES_SHOWN]
    )
    return len(apart), -sum(alike)


def _near_miss(source: str, entry: str, nearest: dict[str, Any], apart: Sequence[Difference]) -> Divergence:
    """`source` and `entry` are what to call the script or recording, and one part of it."""
    shown = [
        f"{show(left)} at {spell(at)}, where this call has {show(right)}" for at, left, right in apart[:VALUES_SHOWN]
    ]
    more = f"; and {len(apart) - VALUES_SHOWN} more" if len(apart) > VALUES_SHOWN else ""
    return Divergence(
        f"The {source} has no answer for {nearest['name']} with these arguments.",
        f"Its nearest {entry} has {'; '.join(shown)}{more}.",
        nearest,
        [spell(each.at) for each in apart[:PATHS_SHOWN]],
    )


def match_recording(
    recording: Sequence[Entry], used: Collection[int], name: str, arguments: Any, ignore: Sequence[str] = ()
) -> int | Divergence:
    """The first recorded call with the same arguments that has not answered yet. None answers twice."""
    ignored = [pointer for tool, pointer in (parse_ignored(each, "ignore") for each in ignore) if tool in ("", name)]
    of_tool = [index for index, entry in enumerate(recording) if entry["name"] == name]
    if not of_tool:
        return Divergence(f"The recording has no call of {name}.", _instead(recording))
    for index in of_tool:
        if index not in used and next(differences(recording[index]["arguments"], arguments, ignored), None) is None:
            return index
    apart = {index: list(differences(recording[index]["arguments"], arguments, ignored)) for index in of_tool}
    best = min(of_tool, key=lambda index: (_distance(apart[index]), index in used))
    nearest = {"name": name, "arguments": recording[best]["arguments"]}
    if not apart[best]:
        return Divergence(f"{name} was called with these arguments more often than in the recording.", nearest=nearest)
    return _near_miss("recording", "call", nearest, apart[best])


def parse_ignored(text: str, field: str) -> tuple[str, Pointer]:
    """`/body` holds for every tool, and `send_email:/body` for that one."""
    tool, colon, rest = ("", "", "") if text.startswith("/") else text.partition(":/")
    return (tool, parse_pointer(f"/{rest}", field)) if colon else ("", parse_pointer(text, field))
