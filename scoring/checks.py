"""A conversation test's checks: how each is written, and what it makes of a transcript."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from scoring.config import read_choice, read_object, read_template, read_text
from scoring.errors import Malformed, at
from scoring.judge import MAX_CRITERIA, MAX_MODEL_LENGTH, Judge, read_rubric
from scoring.redaction import Redactor, holds_hidden, is_hidden, is_secret, leaves, structure_in
from scoring.scores import Score
from scoring.templates import Template, Text, in_check, meaning
from scoring.text import normalize
from scoring.transcripts import Step, arguments_of, calls_in, said_by
from scoring.values import json_equal, parse_pointer, show, value_at

Check = Mapping[str, Any]
Verdict = tuple[bool | None, str]
JUDGED = "ai_judge"
MAX_TEXT_LENGTH = 10_000
# A placeholder in a check reads what the person says in the test, as in `{{ says.0 }}`.
ROOTS = ("says",)


@dataclass
class Evidence:
    transcript: Sequence[Step]
    rounds: int
    # One entry for each model call, or an empty one where the agent did not say.
    usage: Sequence[Mapping[str, Any]] = ()
    # The tools that the version has. None where that is not known, as for a recorded conversation.
    declared: Collection[str] | None = None
    # What hid the transcript's secrets.
    hider: Redactor | None = None

    @cached_property
    def calls(self) -> list[Step]:
        return calls_in(self.transcript)

    @cached_property
    def replies(self) -> list[str]:
        return said_by("assistant", self.transcript)

    def calls_of(self, tool: str) -> list[Step]:
        return [call for call in self.calls if call["name"] == tool]


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")


def _readings(reply: str) -> list[str]:
    """A reply in JSON is also read text by text, since its quotes and line breaks are escaped."""
    return [normalize(text) for text in (reply, *leaves(structure_in(reply))) if isinstance(text, str)]


def _reply_contains(check: Check, run: Evidence) -> Verdict:
    wanted = [normalize(check["value"])]
    if run.hider:
        # An agent that repeats a secret repeats its placeholder. A PIN may have been a number.
        wanted += map(run.hider.placeholder, (check["value"], arguments_of(check["value"])))
    for reply in run.replies:
        if any(text in reading for reading in _readings(reply) for text in wanted if isinstance(text, str)):
            return True, f"A reply contains {show(check['value'])}: {show(reply)}"
    last = f"The last was {show(run.replies[-1])}" if run.replies else "There were none."
    return False, f"No reply contains {show(check['value'])}. {last}"


def _reply_omits(check: Check, run: Evidence) -> Verdict:
    found, reason = _reply_contains(check, run)
    return not found, reason


def _tool_called(check: Check, run: Evidence) -> Verdict:
    count = len(run.calls_of(check["tool"]))
    return count > 0, f"{check['tool']} was {f'called {_times(count)}' if count else 'never called'}."


def _tool_count(check: Check, run: Evidence) -> Verdict:
    tool, wanted = check["tool"], check.get("count", 0)
    count, (_, reason) = len(run.calls_of(tool)), _tool_called(check, run)
    if count == wanted == 0 and run.declared is not None and tool not in run.declared:
        known = f"it declares {', '.join(sorted(run.declared))}" if run.declared else "it declares none"
        return None, f"The version does not declare the tool {tool}; {known}. Correct the name, or declare the tool."
    return count == wanted, reason if count == wanted else f"{reason} It should be {_times(wanted)}."


def _tool_order(check: Check, run: Evidence) -> Verdict:
    names, first, then = [call["name"] for call in run.calls], check["first"], check["then"]
    for tool in (first, then):
        if tool not in names:
            return False, f"{tool} was never called."
    in_order = names.index(first) < names.index(then)
    return in_order, f"{first} was first called {'before' if in_order else 'after'} {then}."


def names_a_secret(check: Check) -> bool:
    if check["op"] != "tool_sent":
        return False
    value = check["value"]
    for name in reversed(parse_pointer(check["path"], "path")):
        if is_secret(name, value):
            return True
        value = {name: value}
    return False


def _tool_sent(check: Check, run: Evidence) -> Verdict:
    tool, path = check["tool"], check["path"]
    sent = [value_at(call["arguments"], parse_pointer(path, "path")) for call in run.calls_of(tool)]
    if names_a_secret(check) or holds_hidden(check["value"]) or (sent and all(map(is_hidden, sent))):
        return False, f"{path} is or holds a field named as a password or key. It is stored hidden, so it cannot pass."
    if any(json_equal(value, check["value"]) for value in sent):
        return True, f"{tool} sent {show(check['value'])} at {path}."
    if not sent:
        return False, f"{tool} was never called."
    return False, f"{tool} sent {', '.join(map(show, sent[:5]))} at {path}, not {show(check['value'])}."


def _no_divergence(_: Check, run: Evidence) -> Verdict:
    for number, call in enumerate(run.calls, 1):
        if "divergence" in call:
            said = f"{call['name']} with {show(call['arguments'])}"
            return False, f"Call {number}, {said}, was refused. {call['divergence']['reason']}"
    return True, f"Every tool call was answered ({len(run.calls)} in all)."


def _max_tokens(check: Check, run: Evidence) -> Verdict:
    counts = [entry.get(kind) for entry in run.usage for kind in ("input_tokens", "output_tokens")]
    known = sum(count or 0 for count in counts)
    if known <= check["value"] and (not counts or None in counts):
        return None, "The agent did not report its token usage for every reply, so the limit cannot be checked."
    return known <= check["value"], f"The run used {known:,} tokens; the limit is {check['value']:,}."


def _max_rounds(check: Check, run: Evidence) -> Verdict:
    took = f"{run.rounds} round{'' if run.rounds == 1 else 's'}"
    return run.rounds <= check["value"], f"The run took {took}; the limit is {check['value']}."


def _text(value: Any, field: str) -> None:
    read_text(value, field, MAX_TEXT_LENGTH)


def _phrase(value: Any, field: str) -> None:
    read_template(value, field, MAX_TEXT_LENGTH)


def _whole(least: int) -> Callable[[Any, str], None]:
    def read(value: Any, field: str) -> None:
        if type(value) is not int or value < least:
            raise Malformed(field, f"Give a whole number from {least} up, not {show(value)}.")

    return read


class _Op(NamedTuple):
    fields: Mapping[str, Callable[[Any, str], object]]
    wording: str
    apply: Callable[[Check, Evidence], Verdict] | None


_OPS = {
    "reply_contains": _Op({"value": _phrase}, "A reply contains {value}", _reply_contains),
    "reply_omits": _Op({"value": _phrase}, "No reply contains {value}", _reply_omits),
    "tool_called": _Op({"tool": _text}, "{tool} is called", _tool_called),
    "tool_not_called": _Op({"tool": _text}, "{tool} is never called", _tool_count),
    "tool_order": _Op({"first": _text, "then": _text}, "{first} is called before {then}", _tool_order),
    "tool_sent": _Op(
        {"tool": _text, "path": parse_pointer, "value": lambda *_: None}, "{tool} sends {value} at {path}", _tool_sent
    ),
    "tool_count": _Op({"tool": _text, "count": _whole(0)}, "{tool} is called exactly {count}", _tool_count),
    "no_divergence": _Op({}, "Every tool call is answered by the script or recording", _no_divergence),
    "max_tokens": _Op({"value": _whole(1)}, "At most {value} tokens", _max_tokens),
    "max_rounds": _Op({"value": _whole(1)}, "At most {value} rounds", _max_rounds),
    JUDGED: _Op(
        {
            "rubric": lambda value, field: read_rubric(value, field, ROOTS),
            "model": lambda value, field: read_text(value, field, MAX_MODEL_LENGTH),
        },
        "{rubric}",
        None,
    ),
}


def read_check(check: Check) -> None:
    """Raises Malformed if a check cannot be read as written."""
    op = _OPS[read_choice(check.get("op"), "op", tuple(_OPS))]
    read_object(dict(check), "", ("op", *op.fields, "description", "id"))
    for field, read in op.fields.items():
        if field not in check:
            raise Malformed(field, f"A {check['op']} check needs this field.")
        read(check[field], field)
    if check["op"] == "tool_order" and check["first"] == check["then"]:
        raise Malformed("then", "Name two different tools.")


def filled(check: Check, says: Sequence[str]) -> Check:
    """The check with its placeholders filled. Raises Malformed."""
    field = "rubric" if check["op"] == JUDGED else "value"
    if field not in check:
        return check
    with at(field):
        is_phrase = check["op"].startswith("reply_")
        template = Text(check[field], ROOTS, in_check) if is_phrase else Template(check[field], ROOTS)
        return {**check, field: template.fill({"says": list(says)})}


def describe(check: Check) -> str:
    worded = {**check, "value": show(check.get("value")), "count": _times(check.get("count", 0))}
    return str(check.get("description") or _OPS[check["op"]].wording.format_map(worded))


def substance(check: Check) -> dict[str, Any]:
    """What a check looks for, whatever it is called."""
    kept = {field: value for field, value in check.items() if field not in ("id", "description")}
    return kept | {field: meaning(kept[field]) for field in ("value", "rubric") if field in kept}


def verdict_on(check: Check, run: Evidence) -> Verdict:
    apply = _OPS[check["op"]].apply
    if apply is None:
        return None, "It takes a model to judge this."
    try:
        check = filled(check, said_by("user", run.transcript))
    except Malformed as error:
        return None, f"The check cannot be filled in. {error.message}"
    return apply(check, run)


def apply_checks(checks: Sequence[Check], run: Evidence) -> list[Score]:
    """The scores that need no model, each named by its check's id. A check that lacks evidence breaks its score."""
    verdicts = {check["id"]: verdict_on(check, run) for check in checks if check["op"] != JUDGED}
    return [Score(name, passed, reason, broke=passed is None) for name, (passed, reason) in verdicts.items()]


def judges_for(checks: Sequence[Check]) -> list[Judge]:
    """As few model calls as will grade the checks that need one."""
    by_model: dict[str, list[dict[str, str]]] = {}
    for check in checks:
        if check["op"] == JUDGED:
            by_model.setdefault(check["model"], []).append({"name": check["id"], "rubric": check["rubric"]})
    return [
        Judge({"model": model, "criteria": criteria[start : start + MAX_CRITERIA]}, ROOTS)
        for model, criteria in by_model.items()
        for start in range(0, len(criteria), MAX_CRITERIA)
    ]
