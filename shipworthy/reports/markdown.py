"""A summary for a pull request: the verdict first, then what broke."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING
from urllib.parse import quote

from shipworthy.reports.results import FailedItem, Result, brief, is_shown, worst

if TYPE_CHECKING:
    from shipworthy.client import schemas

# GitHub takes a comment of 65,536 characters, and a step summary of 1 MiB.
MOST_BYTES = 60_000
MOST_ITEMS = 25
MOST_GROUPS = 10
_SIGNS = {"passed": "✅", "failed": "❌", "inconclusive": "⚠️"}
_CUT = "\n_Cut short to fit. The JSON and JUnit reports have it all._\n"
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def text(value: str, width: int = 200) -> str:
    """The user's text in a code span, where nothing is markup, a link or a mention. Not safe in a table's cell."""
    line = _UNPRINTABLE.sub("\ufffd", brief(value, width)) or "(empty)"
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"


def as_markdown(results: list[Result], promotion: schemas.GateCheck | None = None) -> str:
    kept: list[str] = []
    size = len(_CUT)
    for line in _lines(sorted(results, key=lambda result: result.verdict), promotion):
        if (size := size + len(line.encode()) + 1) > MOST_BYTES:
            return "".join(kept) + _CUT
        kept.append(line + "\n")
    return "".join(kept)


def _lines(results: list[Result], promotion: schemas.GateCheck | None) -> Iterator[str]:
    verdict = worst([each.verdict for each in results] + ([promotion["verdict"]] if promotion else []))
    yield from (f"## {_SIGNS[verdict]} Shipworthy: {verdict}", "<!-- shipworthy report -->", "")
    for result in results:
        yield from _verdict(result)
    if promotion:
        yield f"- {_check(promotion)}"
    for result in results:
        yield from _groups(result)
    for result in results:
        yield from _items(f"Broken in {text(result.name)}", *result.first_failed(MOST_ITEMS, _broke))
    for result in results:
        others = result.first_failed(MOST_ITEMS, lambda each: not _broke(each))
        yield from _items(f"Did not pass in {text(result.name)}", *others)
    for result in results:
        yield from _figures(result)


def _broke(failed: FailedItem) -> bool:
    return failed.broken or failed.must_pass


def _check(check: schemas.GateCheck) -> str:
    names = check["names"] and f" {text(check['names'])}"
    return f"{_SIGNS[check['verdict']]} {text(check['name'])}: {check['detail']}{names}"


def _phrase(phrase: schemas.Phrase) -> str:
    if phrase["kind"] == "user":
        return text(phrase["text"])
    return f"**{phrase['text']}**" if phrase["kind"] == "strong" else phrase["text"]


def _verdict(result: Result) -> Iterator[str]:
    sample = " in a sample" if result.experiment["sample"] and not result.experiment["selection"] else ""
    link = f" [Open the results]({quote(result.url, safe=':/%[]')})" if result.url else ""
    passed = "" if result.test_run else f" {''.join(map(_phrase, result.report['tally']))}{sample}."
    yield f"- {text(result.name)} **{result.verdict}**.{passed}{link}"
    verdict = result.report["verdict"]
    lines = ["".join(map(_phrase, verdict["paragraph"])), *verdict["notes"]] if verdict else []
    lines = [f"**{selection}**", *lines] if (selection := result.experiment["selection"]) else lines
    yield from (f"  - {line}" for line in [*lines, *map(_check, result.checks)])


def _groups(result: Result) -> Iterator[str]:
    """Left out where each group has a single run, since the items say as much."""
    if result.failures and any(group["runs"] > 1 for group in result.groups):
        yield from ("", f"### Causes in {text(result.name)}", "")
        for group in (*result.groups[:MOST_GROUPS], *result.failures["metadata"]):
            message = f": {text(group['message'], 300)}" if group["message"] else ""
            yield f"- {group['runs']:,} × {text(group['title'])}{message}"


def _items(heading: str, items: list[FailedItem], count: int) -> Iterator[str]:
    if items:
        yield from ("", f"### {heading} ({count})", "")
    for each in items:
        yield f"- {text(each.label)}{' **must pass**' if each.must_pass else ''}"
        yield from (f"  - {text(reason, 300)}" for reason in each.reasons[:3])
    if count > len(items):
        yield f"- And {count - len(items)} more."


def _figure(figures: schemas.FigureTable, row: schemas.FigureRow) -> str:
    is_rate, change = figures["kind"] == "scores", row["change"]
    line = (
        f"- {text(row['name'])}: {row['text']} {figures['measure']}"
        if is_rate
        else f"- {text(row['name'])}: {row['text']}"
    )
    line += f" (95% interval {row['interval']})" if row["interval"] and not is_rate else ""
    line += f" {text(row['note'])}" if row["note"] else ""
    line += f", {row['no_score']} without a score" if row["no_score"] else ""
    if change and is_rate:
        return f"{line}; {change['fixed']} fixed and {change['broken']} broken, {change['verdict']}"
    return (
        f"{line}; {change['difference']} from {change['before']}, {change['verdict']}"
        if change and change["difference"]
        else line
    )


def _figures(result: Result) -> Iterator[str]:
    if result.test_run:
        return
    yield from ("", f"### Scores of {text(result.name)}", "")
    for figures in result.report["tables"]:
        yield from (_figure(figures, row) for row in figures["rows"] if is_shown(figures, row))
    message = result.experiment["message"]
    yield from ("", ". ".join(result.report["facts"]) + "." + (f" {text(message, 400)}" if message else ""))
