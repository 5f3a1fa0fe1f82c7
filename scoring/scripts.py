"""Which entry of a script, or of a recording, answers a tool call."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from scoring.pointers import Pointer, differences, parse_pointer, spell
from scoring.values import MISSING, json_equal, show

Entry = Mapping[str, Any]
PATHS_SHOWN = 20


@dataclass(frozen=True)
class Divergence:
    reason: str
    # The recorded call that is most like this one, and the paths at which the two differ.
    nearest: dict[str, Any] | None = None
    paths: Sequence[str] = ()


def match_script(script: Sequence[Entry], used: Collection[int], name: str, arguments: Any) -> int | Divergence:
    """The first entry that fits and has not answered yet, or else the last that fits."""
    of_tool = [index for index, entry in enumerate(script) if entry["name"] == name]
    fitting = [index for index in of_tool if _within(script[index].get("when") or {}, arguments)]
    if not fitting:
        return Divergence(f"The script has no answer for {name}{' with these arguments' if of_tool else ''}.")
    return next((index for index in fitting if index not in used), fitting[-1])


def _within(wanted: Any, given: Any) -> bool:
    if isinstance(wanted, dict) and isinstance(given, dict):
        return all(_within(value, given.get(name, MISSING)) for name, value in wanted.items())
    return json_equal(wanted, given)


def match_recording(
    recording: Sequence[Entry], used: Collection[int], name: str, arguments: Any, ignore: Sequence[str] = ()
) -> int | Divergence:
    """The first recorded call with the same arguments that has not answered yet. None answers twice."""
    ignored = [pointer for tool, pointer in (parse_ignored(each, "ignore") for each in ignore) if tool in ("", name)]
    of_tool = [index for index, entry in enumerate(recording) if entry["name"] == name]
    if not of_tool:
        return Divergence(f"The recording has no call of {name}.")
    for index in of_tool:
        if index not in used and next(differences(recording[index]["arguments"], arguments, ignored), None) is None:
            return index
    apart = {index: list(differences(recording[index]["arguments"], arguments, ignored)) for index in of_tool}
    best = min(of_tool, key=lambda index: (len(apart[index]), index in used))
    nearest = {"name": name, "arguments": recording[best]["arguments"]}
    paths = [spell(pointer) for pointer in apart[best][:PATHS_SHOWN]]
    if not paths:
        return Divergence(f"{name} was called with these arguments more often than in the recording.", nearest)
    reason = f"The nearest recorded call of {name}, {show(nearest['arguments'])}, differs at {', '.join(paths)}."
    return Divergence(reason, nearest, paths)


def parse_ignored(text: str, field: str) -> tuple[str, Pointer]:
    """`/body` holds for every tool, and `send_email:/body` for that one."""
    tool, colon, rest = ("", "", "") if text.startswith("/") else text.partition(":/")
    return (tool, parse_pointer(f"/{rest}", field)) if colon else ("", parse_pointer(text, field))
