"""A summary for a pull request: the verdict first, then what broke."""

import re
from collections.abc import Iterator
from urllib.parse import quote

from shipworthy.client.experiments import Comparison
from shipworthy.reports.results import Check, Result, Shortfall, brief, rate, worst
from shipworthy.reports.terminal import points

# GitHub takes a comment of 65,536 characters, and a step summary of 1 MiB.
MOST_BYTES = 60_000
MOST_ITEMS = 25
_SIGNS = {"passed": "✅", "failed": "❌", "inconclusive": "⚠️"}
_CUT = "\n_Cut short to fit. The JSON and JUnit reports have it all._\n"
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def text(value: str, width: int = 200) -> str:
    """Inside a code span, nothing is markup, a link or a mention. A table's cell would not be safe, so we use none."""
    line = _UNPRINTABLE.sub("\ufffd", brief(value, width)) or "(empty)"
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"


def as_markdown(results: list[Result], promotion: Check | None = None) -> str:
    kept: list[str] = []
    size = len(_CUT)
    for line in _lines(sorted(results, key=lambda result: result.verdict), promotion):
        if (size := size + len(line.encode()) + 1) > MOST_BYTES:
            return "".join(kept) + _CUT
        kept.append(line + "\n")
    return "".join(kept)


def _lines(results: list[Result], promotion: Check | None) -> Iterator[str]:
    verdict = worst([each.verdict for each in results] + ([promotion.verdict] if promotion else []))
    yield from (f"## {_SIGNS[verdict]} Shipworthy: {verdict}", "<!-- shipworthy report -->", "")
    for result in results:
        yield from _verdict(result)
    if promotion:
        yield f"- {_check(promotion)}"
    for result in results:
        yield from _items(f"Broken in {text(result.name)}", [s for s in result.shortfalls.values() if _broke(s)])
    for result in results:
        others = [each for each in result.shortfalls.values() if not _broke(each)]
        yield from _items(f"Did not pass in {text(result.name)}", others)
    for result in results:
        yield from _figures(result)


def _broke(shortfall: Shortfall) -> bool:
    return shortfall.broken or shortfall.must_pass


def _check(check: Check) -> str:
    return f"{_SIGNS[check.verdict]} {text(check.name)}: {check.detail}" + (check.names and f" {text(check.names)}")


def _verdict(result: Result) -> Iterator[str]:
    summary, sample = result.experiment["summary"], " in a sample" if result.experiment["sample"] else ""
    link = f" [Open the results]({quote(result.url, safe=':/%[]')})" if result.url else ""
    passed = "" if result.report else f" {rate(summary['items_passed'], summary['items'])} items passed{sample}."
    yield f"- {text(result.name)} **{result.verdict}**.{passed}{link}"
    if found := result.comparison:
        yield from (f"  - {line}" for line in _comparison(found))
    yield from (f"  - {_check(check)}" for check in result.checks)


def _comparison(found: Comparison) -> Iterator[str]:
    if found["changed_evaluators"]:
        return
    base = found["baseline"]
    place = f" of {text(base['branch'])}" if base["branch"] else ""
    lead = "**Undecided** against" if found["verdict"] == "undecided" else f"**{found['verdict'].title()}** than"
    line = f"{lead} the baseline (version {base['version']}{place}, {base['ran_at'][:10]})"
    if found["verdict"] != found["items_verdict"]:
        scores = (f"{text(name)} ({found['scores'][name]['broken']} broken)" for name in found["worse_scores"])
        line += f" on {', '.join(scores)}. In items that pass every score"
    if found["difference"] is None:
        yield f"{line}: no item can be paired."
    else:
        yield (
            f"{line}: {100 * found['difference']:+.1f} points (95% interval {points(found['interval'])}), "
            f"{found['fixed']} fixed and {found['broken']} broken of {found['pairs']}."
        )
    yield from found["notes"]


def _items(heading: str, shortfalls: list[Shortfall]) -> Iterator[str]:
    if shortfalls:
        yield from ("", f"### {heading} ({len(shortfalls)})", "")
    for each in shortfalls[:MOST_ITEMS]:
        yield f"- {text(each.label)}{' **must pass**' if each.must_pass else ''}"
        yield from (f"  - {text(reason, 300)}" for reason in each.reasons[:3])
    if len(shortfalls) > MOST_ITEMS:
        yield f"- And {len(shortfalls) - MOST_ITEMS} more."


def _figures(result: Result) -> Iterator[str]:
    if result.report:
        return
    summary, comparison = result.experiment["summary"], result.comparison
    changes = comparison["scores"] if comparison and not comparison["changed_evaluators"] else {}
    yield from ("", f"### Scores of {text(result.name)}", "")
    for name, score in summary["scores"].items():
        line = f"- {text(name)}: {rate(score['passed'], score['passed'] + score['failed'])} runs passed"
        line += f", {score['no_score']} without a score" if score["no_score"] else ""
        if change := changes.get(name):
            line += f"; {change['fixed']} fixed and {change['broken']} broken, {change['verdict']}"
        yield line
    cost = "unknown" if summary["cost"] is None else f"${summary['cost']:.4f}"
    p95 = "unknown" if summary["p95_duration"] is None else f"{summary['p95_duration']:.2f} s"
    yield from ("", " ".join(filter(None, [f"Cost {cost}; p95 {p95}.", result.experiment["message"]])))
