"""A conversation test's checks: how each is written, and what it makes of a transcript.

Each test brings its own, in its expected answer. So a test run has two evaluators of its own, which read them from
there: one for the checks that are rules, and one for those that make a call.
"""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import AfterValidator, Field, create_model

from scoring import evaluators
from scoring.errors import Config, Malformed, at, validated
from scoring.evaluators.base import Calls, Evaluator, Grader, ModelName, Rule, no_score, scores_of
from scoring.evaluators.judge import MAX_CRITERIA, Judge, Rubric
from scoring.mapping import item_values
from scoring.redaction import holds_hidden, is_hidden, is_secret, leaves, structure_in
from scoring.scores import Case, Score, as_conversation, outcome_of
from scoring.templates import Template, Text, as_read, in_check, meaning
from scoring.text import normalize, shorten
from scoring.traces.evidence import with_traced_calls
from scoring.transcripts import Step, arguments_of, calls_in, said_by
from scoring.values import MISSING, Pointer, digest, json_equal, parse_pointer, show, spell, value_at

Check = Mapping[str, Any]
Verdict = tuple[bool | None, str]
JUDGED, EVALUATOR = "ai_judge", "evaluator"
OF_STATE = ("state_equals", "state_unchanged")
MAX_TEXT_LENGTH = 10_000
# A placeholder in a check reads what the person says in the test, as in `{{ says.0 }}`.
ROOTS = ("says",)


def _calls(run: Case, tool: str | None = None) -> list[Step]:
    return [call for call in with_traced_calls(calls_in(run.transcript), run) if tool in (None, call["name"])]


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")


def _readings(reply: str) -> list[str]:
    """A reply in JSON is also read text by text, since its quotes and line breaks are escaped."""
    return [normalize(text) for text in (reply, *leaves(structure_in(reply))) if isinstance(text, str)]


def _reply_contains(check: Check, run: Case) -> Verdict:
    wanted = [normalize(check["value"])]
    if run.redactor:
        # An agent that repeats a secret repeats its placeholder. A PIN may have been a number.
        wanted += map(run.redactor.placeholder, (check["value"], arguments_of(check["value"])))
    replies = said_by("assistant", run.transcript)
    for reply in replies:
        if any(text in reading for reading in _readings(reply) for text in wanted if isinstance(text, str)):
            return True, f"A reply contains {show(check['value'])}: {show(reply)}"
    last = f"The last was {show(replies[-1])}" if replies else "There were none."
    return False, f"No reply contains {show(check['value'])}. {last}"


def _reply_omits(check: Check, run: Case) -> Verdict:
    found, reason = _reply_contains(check, run)
    return not found, reason


def _tool_called(check: Check, run: Case) -> Verdict:
    count = len(_calls(run, check["tool"]))
    return count > 0, f"{check['tool']} was {f'called {_times(count)}' if count else 'never called'}."


def _tool_count(check: Check, run: Case) -> Verdict:
    tool, wanted = check["tool"], check.get("count", 0)
    count, (_, reason) = len(_calls(run, tool)), _tool_called(check, run)
    if count == wanted == 0 and run.declared_tools is not None and tool not in run.declared_tools:
        known = f"it declares {', '.join(sorted(run.declared_tools))}" if run.declared_tools else "it declares none"
        return None, f"The version does not declare the tool {tool}; {known}. Correct the name, or declare the tool."
    return count == wanted, reason if count == wanted else f"{reason} It should be {_times(wanted)}."


def _tool_order(check: Check, run: Case) -> Verdict:
    names, first, then = [call["name"] for call in _calls(run)], check["first"], check["then"]
    for tool in (first, then):
        if tool not in names:
            return False, f"{tool} was never called."
    in_order = names.index(first) < names.index(then)
    return in_order, f"{first} was first called {'before' if in_order else 'after'} {then}."


def names_a_secret(check: Check) -> bool:
    if "path" not in check or "value" not in check:
        return False
    value = check["value"]
    for name in reversed(parse_pointer(check["path"], "path")):
        if is_secret(name, value):
            return True
        value = {name: value}
    return False


def _tool_sent(check: Check, run: Case) -> Verdict:
    tool, path = check["tool"], check["path"]
    sent = [value_at(call["arguments"], parse_pointer(path, "path")) for call in _calls(run, tool)]
    if names_a_secret(check) or holds_hidden(check["value"]) or (sent and all(map(is_hidden, sent))):
        return False, f"{path} is or holds a field named as a password or key. It is stored hidden, so it cannot pass."
    if any(json_equal(value, check["value"]) for value in sent):
        return True, f"{tool} sent {show(check['value'])} at {path}."
    if not sent:
        return False, f"{tool} was never called."
    return False, f"{tool} sent {', '.join(map(show, sent[:5]))} at {path}, not {show(check['value'])}."


def _no_divergence(_: Check, run: Case) -> Verdict:
    for number, call in enumerate(calls := calls_in(run.transcript), 1):
        if "divergence" in call:
            said = f"{call['name']} with {show(call['arguments'])}"
            return False, f"Call {number}, {said}, was refused. {call['divergence']['reason']}"
    return True, f"Every tool call was answered ({len(calls)} in all)."


def _unreadable(run: Case, pointer: Pointer) -> str | None:
    """Why the end state can say nothing about a path."""
    if run.state is None:
        return "The run had no world, so there is no state to check."
    if pointer and pointer[0] not in run.state:
        return (
            f"The world's state has no {spell(pointer[:1])}; it has {shorten(', '.join(run.state), 500) or 'nothing'}."
        )
    if any(is_hidden(value_at(run.state, pointer[:depth])) for depth in range(len(pointer))):
        return f"{spell(pointer)} lies in a field that is named as a password or key, which is stored hidden."
    return None


def _state_equals(check: Check, run: Case) -> Verdict:
    """A field that the state lacks altogether is taken for a slip. Below one, the agent may have failed to add it."""
    path, pointer = check["path"], parse_pointer(check["path"], "path")
    if problem := _unreadable(run, pointer):
        return None, problem
    found = value_at(run.state, pointer)
    wanted = run.redactor.placeholder(check["value"]) if run.redactor and is_hidden(found) else check["value"]
    if json_equal(found, wanted):
        return True, f"{path} ended as {show(found)}."
    if found is not MISSING:
        return False, f"{path} ended as {show(found)}, not {show(wanted)}."
    while value_at(run.state, pointer) is MISSING:
        pointer = pointer[:-1]
    return False, f"There is nothing at {path}: {spell(pointer)} ended as {show(value_at(run.state, pointer))}."


def _state_unchanged(check: Check, run: Case) -> Verdict:
    path = check.get("path") or ""
    pointer = parse_pointer(path, "path") if path else ()
    for change in run.state_changes:
        below = pointer[change["path"].count("/") :]
        before, after = (value_at(change.get(side, MISSING), below) for side in ("before", "after"))
        is_within = f"{change['path']}/".startswith(f"{path}/")
        if is_within or (path.startswith(f"{change['path']}/") and (before, after) != (MISSING, MISSING)):
            return False, f"{change['path'] if is_within else path} changed from {show(before)} to {show(after)}."
    if problem := _unreadable(run, pointer):
        return None, problem
    if value_at(run.state, pointer) is MISSING:
        return None, f"There was nothing at {path}, before or after. Check the list or object that would hold it."
    return True, f"{path or 'The state'} did not change."


def _max_tokens(check: Check, run: Case) -> Verdict:
    counts = [entry.get(kind) for entry in run.usage for kind in ("input_tokens", "output_tokens")]
    known = sum(count or 0 for count in counts)
    if known <= check["value"] and (not counts or None in counts):
        return None, "The agent did not report its token usage for every reply, so the limit cannot be checked."
    return known <= check["value"], f"The run used {known:,} tokens; the limit is {check['value']:,}."


def _max_rounds(check: Check, run: Case) -> Verdict:
    took = f"{run.rounds} round{'' if run.rounds == 1 else 's'}"
    return run.rounds <= check["value"], f"The run took {took}; the limit is {check['value']}."


def _filled_in(text: str) -> str:
    if not text.strip() or len(as_read(text)) > MAX_TEXT_LENGTH:
        raise ValueError(f"Give text of 1 to {MAX_TEXT_LENGTH:,} characters.")
    return text


_Text = Annotated[str, AfterValidator(_filled_in)]
_Limit = Annotated[int, Field(ge=1)]


class _Op:
    """`apply` is None for a check that takes a call. `fields` are those of its config."""

    def __init__(self, wording: str, apply: Callable[[Check, Case], Verdict] | None, **fields: Any) -> None:
        self.wording, self.apply = wording, apply
        self.config = create_model("Check", __base__=Config, op=str, **fields, description=(Any, None), id=(Any, None))


def _by_rule(check: Check, run: Case) -> Verdict:
    evaluator = _evaluator_of(check)
    assert isinstance(evaluator, Rule)
    return _all_of(evaluator.apply(_last_reply(check, run)))


_OPS = {
    "reply_contains": _Op("A reply contains {value}", _reply_contains, value=_Text),
    "reply_omits": _Op("No reply contains {value}", _reply_omits, value=_Text),
    "tool_called": _Op("{tool} is called", _tool_called, tool=_Text),
    "tool_not_called": _Op("{tool} is never called", _tool_count, tool=_Text),
    "tool_order": _Op("{first} is called before {then}", _tool_order, first=_Text, then=_Text),
    "tool_sent": _Op("{tool} sends {value} at {path}", _tool_sent, tool=_Text, path=str, value=(Any, ...)),
    "tool_count": _Op("{tool} is called exactly {count}", _tool_count, tool=_Text, count=Annotated[int, Field(ge=0)]),
    "no_divergence": _Op("Every tool call is answered by the script or recording", _no_divergence),
    "state_equals": _Op("{path} ends as {value}", _state_equals, path=str, value=(Any, ...)),
    "state_unchanged": _Op("{path} does not change", _state_unchanged, path=(str | None, None)),
    "max_tokens": _Op("At most {value} tokens", _max_tokens, value=_Limit),
    "max_rounds": _Op("At most {value} rounds", _max_rounds, value=_Limit),
    JUDGED: _Op("{rubric}", None, rubric=Rubric, model=ModelName),
    # `pinned` is the stored evaluator as it read when the check was saved or last run.
    EVALUATOR: _Op(
        "{evaluator} passes the last reply", _by_rule, evaluator=str, expected=(Any, None), pinned=(Any, None)
    ),
}


def read_check(check: Check) -> None:
    """Raises Malformed if a check cannot be read as written."""
    if check.get("op") not in _OPS:
        raise Malformed("op", f"Give one of {', '.join(_OPS)}, not {show(check.get('op'))}.")
    validated(_OPS[check["op"]].config, dict(check))
    if check.get("path") is not None:
        parse_pointer(check["path"], "path")
    if "first" in check and check["first"] == check["then"]:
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
    worded = {"path": "The state", **check, "value": show(check.get("value")), "count": _times(check.get("count", 0))}
    return str(check.get("description") or _OPS[check["op"]].wording.format_map(worded))


def substance(check: Check) -> dict[str, Any]:
    """What a check looks for, whatever it is called."""
    kept = {field: value for field, value in check.items() if field not in ("id", "description")}
    if "pinned" in kept:
        kept["pinned"] = [kept["pinned"]["kind"], _evaluator_of(check).hashed()]
    return kept | {field: meaning(kept[field]) for field in ("value", "rubric") if field in kept}


def _evaluator_of(check: Check) -> Evaluator[Any]:
    return evaluators.from_pinned(check["pinned"])


def takes_a_call(check: Check) -> bool:
    return evaluators.KINDS[check["pinned"]["kind"]].makes_calls if "pinned" in check else check["op"] == JUDGED


def models_of(check: Check) -> list[str]:
    """The registered models that it calls."""
    if "pinned" in check:
        return list(_evaluator_of(check).models().values())
    return [check["model"]] if "model" in check else []


def _last_reply(check: Check, run: Case) -> Case:
    """What a stored evaluator is given: the last message as the input, and the agent's reply to it as the output."""
    said, expected = said_by("user", run.transcript)[-1], check.get("expected")
    output = run.output if run.output is not None else "".join(said_by("assistant", run.transcript)[-1:])
    values = item_values(said, expected, None) | {"input": said}
    last = replace(run, input=said, output=output, compared=output, is_simulated=False)
    return replace(last, expected=expected, values=values, metadata=None)


def _all_of(scores: Sequence[Score]) -> Verdict:
    """A check passes if its evaluator gave a score, and every one passed."""
    if (outcome := outcome_of(scores)) == "scored":
        return None, "The evaluator gave only numbers or labels. Give it a `threshold`."
    passed = {"passed": True, "failed": False}.get(outcome)
    reasons = [f"{score.name}: {score.reason}" for score in scores if score.passed is passed]
    return passed, " ".join(reasons) or "The evaluator gave no score. Does it need an `expected` answer?"


def verdict_on(check: Check, run: Case) -> Verdict:
    apply = _OPS[check["op"]].apply
    if apply is None or takes_a_call(check):
        return None, "It takes a call to judge this."
    try:
        check = filled(check, said_by("user", run.transcript))
    except Malformed as error:
        return None, f"The check cannot be filled in. {error.message}"
    return apply(check, run)


def _score(check: Check, verdict: Verdict) -> Score:
    """A check that lacks evidence breaks its score."""
    return Score(check["id"], verdict[0], verdict[1], broke=verdict[0] is None)


def _checks_in(expected: Any, *, with_calls: bool) -> list[Check]:
    return [check for check in (expected or {}).get("checks", []) if takes_a_call(check) == with_calls]


def judged_case(run: Case) -> Case:
    """What a judge is shown of a test's run."""
    return Case(run.input, None, as_conversation(run.transcript), None, values={"says": run.input})


class RuleChecks(Rule[Config]):
    kind = "checks"

    def prepare(self) -> None:
        self.reads_trace = True  # A check may be a stored evaluator that does.

    def score_names(self, expected: Any) -> list[str]:
        return [check["id"] for check in _checks_in(expected, with_calls=False)]

    def score(self, case: Case) -> list[Score]:
        return [_score(check, verdict_on(check, case)) for check in _checks_in(case.expected, with_calls=False)]


class _CheckJudge(Judge):
    roots = ROOTS


class GradedChecksConfig(Config):
    # Those that any test of the run calls.
    models: list[str]


class GradedChecks(Grader[GradedChecksConfig]):
    kind = "graded_checks"

    def prepare(self) -> None:
        self.reads_trace = True  # A check may be a stored evaluator that does.

    def score_names(self, expected: Any) -> list[str]:
        return [check["id"] for check in _checks_in(expected, with_calls=True)]

    def models(self) -> dict[str, str]:
        return {f"models.{index}": name for index, name in enumerate(self.config.models)}

    def fingerprint(self, compared_path: str, models: Mapping[str, Any]) -> str:
        """The checks are in each test's own key, so runs of different tests can be compared."""
        return digest([self.kind])

    def broken(self, cause: str, case: Case) -> list[Score]:
        return [no_score(name, cause) for name in self.score_names(case.expected)]

    async def grade(self, case: Case, calls: Calls) -> list[Score]:
        async def by_evaluator(check: Check) -> list[Score]:
            return [_score(check, _all_of(await scores_of(_evaluator_of(check), _last_reply(check, case), calls)))]

        checks = _checks_in(case.expected, with_calls=True)
        judged = [judge.grade(judged_case(case), calls) for judge in _judges_for(checks)]
        graded = await asyncio.gather(*judged, *(by_evaluator(check) for check in checks if "pinned" in check))
        return [score for scores in graded for score in scores]


def _judges_for(checks: Sequence[Check]) -> list[Judge]:
    """As few model calls as will grade the checks that have a rubric."""
    by_model: dict[str, list[dict[str, str]]] = {}
    for check in checks:
        if check["op"] == JUDGED:
            by_model.setdefault(check["model"], []).append({"name": check["id"], "rubric": check["rubric"]})
    return [
        _CheckJudge({"model": model, "criteria": criteria[start : start + MAX_CRITERIA]})
        for model, criteria in by_model.items()
        for start in range(0, len(criteria), MAX_CRITERIA)
    ]
