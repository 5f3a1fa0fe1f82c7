"""A comparison in plain words."""

import re

from models.shapes.comparisons import Comparison, Side
from scoring.statistics import percent as percent

_LEFT_OUT = {
    "changed": "new or changed since the baseline",
    "baseline_only": "in the baseline only",
    "unfinished": "not finished",
    "platform": "not run, or spoiled by Shipworthy",
    "judge": "spoiled by an evaluator",
    "unscored": "without a score",
}
_DIGEST, _FIRST_DIGITS = re.compile(r"(sha256:[0-9a-f]{12})[0-9a-f]{52}"), r"\1"
_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))


def counted(count: int, noun: str, nouns: str = "") -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def _age(seconds: float) -> str:
    spans = (f"{counted(int(seconds // length), unit)} ago" for unit, length in _UNITS if seconds >= length)
    return next(spans, "just now")


def short_image(image: str | None) -> str:
    return f"image {_DIGEST.sub(_FIRST_DIGITS, image)}" if image else "no image"


def _named(side: Side) -> str:
    override = " with an override" if side.override else ""
    image = short_image(side.image)
    branch = f" of the branch {side.branch}" if side.branch else ""
    return f"{side.id} (version {side.version}{override}{branch}, {image}, run {_age(side.age_seconds)})"


def verdict(result: Comparison) -> str:
    baseline = _named(result.baseline)
    if result.changed_evaluators:
        cure = "Save a new report on the main branch" if result.baseline.saved else "Re-score it, which calls no agent"
        changed = ", ".join(result.changed_evaluators)
        return f"Undecided: the baseline {baseline} was scored differently ({changed}). {cure}."
    if "running" in (result.experiment.status, result.baseline.status):
        return f"Undecided against {baseline} until both have ended."
    if result.difference is None or result.interval is None:
        if result.worse_scores:
            return f"Worse than {baseline} on {_worse_scores(result)}."
        return f"Undecided: no item can be paired with {baseline}."
    low, high = (f"{100 * bound:+.1f}" for bound in result.interval)
    figures = (
        f"{100 * result.difference:+.1f} points (95% interval {low} to {high}), "
        f"{result.fixed:,} fixed and {result.broken:,} broken of {counted(result.pairs, 'item')}."
    )
    if result.verdict != result.items_verdict:
        return f"Worse than {baseline} on {_worse_scores(result)}. In items that pass every score: {figures}"
    lead = "Undecided against" if result.verdict == "undecided" else f"{result.verdict.capitalize()} than"
    return f"{lead} {baseline}: {figures}{_outlook(result)}"


def _worse_scores(result: Comparison) -> str:
    return ", ".join(f"{name} ({result.scores[name].broken:,} broken)" for name in result.worse_scores)


def _outlook(result: Comparison) -> str:
    if result.items_needed:
        return f" About {counted(result.items_needed, 'more item')} would settle it."
    return " The pass rates are equal on these items." if result.difference == 0 else ""


def notes(result: Comparison) -> list[str]:
    causes = _LEFT_OUT | ({"baseline_only": "not in the sample"} if result.experiment.sample else {})
    found = [f"Left out: {counted(n, 'item')} {causes[cause]}." for cause, n in result.left_out.items() if n]
    if result.partial:
        found.append("Partial: an experiment was cut short, so only what ran is compared.")
    if result.test == "sequential":
        found.append("The verdict is the early-stopping test's; the interval is only a guide.")
    if result.experiment.repeats != result.baseline.repeats:
        found.append("The repeats differ, and an item passes more easily with fewer: read fixed and broken with care.")
    return found
