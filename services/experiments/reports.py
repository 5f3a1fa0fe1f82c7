"""The words of an experiment's report: its verdict, its tables of figures, and its facts.

Only this module and `tables` word them. The terminal, Markdown and the pages lay out what they give.
"""

import re
from collections.abc import Iterable, Iterator

from models.schemas.comparisons import Comparison, Side
from models.schemas.experiments import ExperimentView, Summary
from models.schemas.reports import ExperimentReport, FigureChange, Phrase, VerdictText
from scoring.statistics import percent, tally
from services.experiments import tables

_LEADS = {"better": "Better than", "worse": "Worse than", "undecided": "Undecided against"}
_LEFT_OUT = {
    "changed": "new or changed since the baseline",
    "baseline_only": "in the baseline only",
    "unfinished": "not finished",
    "platform": "not run, or spoiled by Shipworthy, a world or a simulated user",
    "judge": "spoiled by an evaluator",
    "unscored": "without a score",
}
_DIGEST, _FIRST_DIGITS = re.compile(r"(sha256:[0-9a-f]{12})[0-9a-f]{52}"), r"\1"
MOST_NAMED = 8
_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))


def counted(count: int, noun: str, nouns: str = "") -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def short_image(image: str | None) -> str:
    return plain(_image(image))


def plain(phrases: Iterable[Phrase]) -> str:
    return "".join(phrase.text for phrase in phrases)


def _user(text: str) -> Phrase:
    return Phrase(text=text, kind="user")


def _phrases(*parts: str | Phrase) -> list[Phrase]:
    """A string is our own text."""
    return [Phrase(text=part) if isinstance(part, str) else part for part in parts if part]


def _joined(groups: Iterable[list[Phrase]], separator: str) -> list[Phrase]:
    return [phrase for group in groups for phrase in (Phrase(text=separator), *group)][1:]


def report_of(experiment: ExperimentView, comparison: Comparison | None, no_baseline: str | None) -> ExperimentReport:
    """`no_baseline` is why there is no comparison, where one was looked for."""
    summary = experiment.summary
    # Scores by different evaluators have no difference to show.
    compared = comparison if comparison and not comparison.changed_evaluators else None
    return ExperimentReport(
        tally=_tally(summary),
        verdict=verdict_text(comparison) if comparison else None,
        no_baseline=no_baseline and f"There is no baseline yet: {no_baseline}.",
        tables=tables.tables_of(summary, compared),
        confusion=tables.confusion_tables(summary),
        facts=list(_facts(experiment)),
    )


def _tally(summary: Summary) -> list[Phrase]:
    if summary.goal is None:
        return _phrases(f"{tally(summary.items_passed, summary.items)} items passed")
    score = summary.scores.get(summary.goal.name)
    lacking = (
        f" ({counted(score.no_score, 'run')} without a value)"
        if score and score.no_score and score.mean is not None
        else ""
    )
    return _phrases(_user(summary.goal.name), f" is {summary.goal.text}, on {counted(summary.items, 'item')}{lacking}")


def _facts(experiment: ExperimentView) -> Iterator[str]:
    summary = experiment.summary
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in summary.outcomes.items() if count)
    facts = [f"{counted(summary.runs, 'run')}: {outcomes or 'none finished'}"]
    facts.append("cost unknown" if summary.cost is None else f"cost ${summary.cost:.4f}")
    if summary.tokens_per_item is not None:
        facts.append(f"{summary.tokens_per_item:.0f} tokens per item")
    if summary.p95_duration is not None:
        facts.append(f"p95 {summary.p95_duration:.2f} s")
    if summary.p95_time_to_first_token is not None:
        facts.append(f"first token p95 {summary.p95_time_to_first_token:.2f} s")
    if summary.judge_tokens:
        facts.append(f"{summary.judge_tokens} judge tokens")
    if summary.user_tokens:
        price = f" for ${summary.user_cost:.4f}" if summary.user_cost else ""
        facts.append(f"{summary.user_tokens} tokens of the simulated user{price}")
    if summary.out_of_turns:
        facts.append(f"{summary.out_of_turns:,} ran out of turns")
    if experiment.source:
        facts.append(f"made from {experiment.source} with {experiment.spent.agent_calls} agent calls")
    yield "; ".join(facts)
    if experiment.judged_against:
        yield f"Pairwise scores are against {experiment.judged_against}"
    if experiment.repeats > 1 and summary.pass_k:
        chances = ", ".join(f"pass^{k} {percent(chance)}" for k, chance in summary.pass_k.items())
        yield f"{chances}; {summary.flaky} flaky"


def verdict_text(comparison: Comparison) -> VerdictText:
    lead, scope, obstacle = _LEADS[comparison.verdict], _scope(comparison), _obstacle(comparison)
    style = tables.style_of(comparison.goal.kind if comparison.goal else "scores")
    change = style.change(comparison)
    findings = [obstacle] if obstacle else list(_findings(comparison, change))
    # A figure follows a colon, and a sentence a full stop.
    stop = ". " if comparison.goal or findings[0][0].text[0].isalpha() else ": "
    headline = _phrases(Phrase(text=lead, kind="strong"), " ", *_baseline_name(comparison.baseline), *scope, stop)
    return VerdictText(
        result=comparison.verdict,
        paragraph=headline + _joined(findings, " "),
        lead=lead,
        scope=scope,
        findings=findings,
        difference=None if obstacle else change.difference,
        ends=list(map(style.gain, comparison.interval or ())),
        notes=[] if comparison.changed_evaluators or _is_running(comparison) else comparison.notes,
    )


def _is_running(comparison: Comparison) -> bool:
    return "running" in (comparison.experiment.status, comparison.baseline.status)


def _image(image: str | None) -> list[Phrase]:
    return _phrases("image ", _user(_DIGEST.sub(_FIRST_DIGITS, image))) if image else _phrases("no image")


def _baseline_name(side: Side) -> list[Phrase]:
    """Its id counts as the user's text, since a saved report may give any."""
    version = f" (version {side.version}{' with an override' if side.override else ''}"
    branch = _phrases(" of the branch ", _user(side.branch)) if side.branch else []
    age = side.age_seconds
    ago = next((f"{counted(int(age // length), unit)} ago" for unit, length in _UNITS if age >= length), "just now")
    return _phrases(_user(side.id), version, *branch, ", ", *_image(side.image), f", run {ago})")


def _scope(comparison: Comparison) -> list[Phrase]:
    """What is worse, if the goal is not."""
    if comparison.verdict == comparison.goal_verdict:
        return []
    worse = [_phrases("items passed")] * (comparison.items_verdict == "worse")
    for name in comparison.worse_scores[:MOST_NAMED]:
        score = comparison.scores.get(name)
        worse.append(_phrases(_user(name), f" ({score.broken:,} broken)" if score and score.verdict == "worse" else ""))
    more = len(comparison.worse_scores) - MOST_NAMED
    return _phrases(" on ", *_joined(worse, ", "), f" and {more:,} more" if more > 0 else "")


def _obstacle(comparison: Comparison) -> list[Phrase]:
    """Why no difference in the goal can be given. Empty if one can."""
    if comparison.changed_evaluators:
        saved = comparison.baseline.saved
        cure = "Save a new report on the main branch" if saved else "Re-score it, which calls no agent"
        names = _joined(([_user(name)] for name in comparison.changed_evaluators), ", ")
        return _phrases("The baseline was scored differently (", *names, f"). {cure}.")
    if _is_running(comparison):
        return _phrases("There is no verdict until both have ended.")
    if comparison.goal and (comparison.difference is None or comparison.interval is None):
        return _phrases("The goal, ", _user(comparison.goal.name), ", cannot be tested against the baseline's.")
    if comparison.difference is None or comparison.interval is None:
        return _phrases("No whole item can be paired with the baseline.")
    return []


def _findings(comparison: Comparison, change: FigureChange) -> Iterator[list[Phrase]]:
    goal, items = comparison.goal, counted(comparison.pairs, "item")
    measured = f"{change.difference} (95% interval {change.interval})"
    if goal is None:
        where = "" if comparison.verdict == comparison.items_verdict else "In items that pass every score: "
        yield _phrases(f"{where}{measured}, {change.fixed:,} fixed and {change.broken:,} broken of {items}.")
        yield _phrases(f"{change.after} pass, against {change.before} in the baseline.")
    elif goal.kind == "preferences":
        yield _phrases(_user(goal.name), f": {tables.record(comparison.preferences[goal.name])}.")
        yield _phrases(f"Wins minus losses: {measured}.")
    else:
        yield _phrases(_user(goal.name), f": {measured}, on {items}.")
        lower = ", and lower is better" * goal.lower_is_better
        yield _phrases(f"It is {change.after}, against {change.before} in the baseline{lower}.")
    if comparison.items_needed:
        yield _phrases(f"About {counted(comparison.items_needed, 'more item')} would settle it.")


def notes_on(comparison: Comparison) -> list[str]:
    was_picked = comparison.experiment.selected_from is not None and comparison.experiment.sample
    not_run = "not picked for this run" if was_picked else "not in the sample"
    causes = _LEFT_OUT | ({"baseline_only": not_run} if comparison.experiment.sample else {})
    found = [f"Left out: {counted(n, 'item')} {causes[cause]}." for cause, n in comparison.left_out.items() if n]
    if was_picked:
        found.append("Items that were picked for having failed can pass by chance. Only a whole run shows a gain.")
    if comparison.partial:
        found.append("Partial: an experiment was cut short, so only what ran is compared.")
    if comparison.test == "sequential":
        found.append("The verdict is the early-stopping test's; the interval is only a guide.")
    if comparison.experiment.repeats != comparison.baseline.repeats:
        found.append("The repeats differ, and an item passes more easily with fewer: read fixed and broken with care.")
    return found
