"""Results, comparisons and next steps for a person at a terminal."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from heapq import nsmallest
from itertools import compress
from typing import TYPE_CHECKING

from shipworthy.cli.output import say, table
from shipworthy.reports.failures import Messages, show_failures, show_groups
from shipworthy.reports.results import (
    MOST_CLASSES,
    Result,
    brief,
    check_text,
    is_shown,
    item_name,
    overall,
    plain,
)

if TYPE_CHECKING:
    from shipworthy.client import schemas

MOST_ROWS = 50
MOST_WEAKEST = 5
_BARS = " ▁▂▃▄▅▆▇█"
_COLOURS = {"passed": "green", "better": "green", "failed": "red", "worse": "red"}


def _colour(verdict: str) -> str:
    return _COLOURS.get(verdict, "yellow")


def show_results(results: list[Result]) -> None:
    for result in results:
        if result.test_run:
            show_test_run(result.test_run)
        else:
            _show_heading(result.experiment)
            if result.failures and result.groups:
                show_groups(result.failures)
            show_verdict(result.report, result.comparison)
            show_figures(result.experiment, result.report)
            if not result.is_sound:
                show_failures(result.runs, set(result.regression["broken"] if result.regression else ()), result.groups)
            _show_weakest(result)
        _show_checks(result)
    if len(results) > 1:
        say(f"Overall: {overall(results)}.", f"bold {_colour(overall(results))}")


def _show_checks(result: Result) -> None:
    first = result.checks[0]
    own_line = first["name"] == "items_passed"
    passed = first["detail"] if own_line else f"{plain(result.report['tally'])}."
    say(f"{result.name}: {result.verdict}. {passed}", f"bold {_colour(result.verdict)}")
    if selection := result.experiment["selection"]:
        say(f"  {selection}", "yellow")
    for check in result.checks[1:] if own_line else result.checks:
        _show_check(check)
        if check["name"] == "must_pass":
            for each in result.first_failed(MOST_ROWS, lambda each: each.must_pass)[0]:
                say(f"    {each.label}")
    say(f"{result.url}\n" if result.url else "")


def _show_check(check: schemas.GateCheck) -> None:
    say(f"  {check['verdict']}: {check_text(check)}", _colour(check["verdict"]))


def show_experiment(experiment: schemas.ExperimentView, report: schemas.ExperimentReport) -> None:
    _show_heading(experiment)
    show_figures(experiment, report)
    if experiment["status"] == "running":
        say(f"For its result: shipworthy experiments show {experiment['id']} --wait")
        return
    say(plain(report["tally"]) + (f"; against its baseline: {experiment['verdict']}" if experiment["verdict"] else ""))
    if experiment["selection"]:
        say(experiment["selection"], "yellow")
    if gate := experiment["gate"]:
        say(f"Gate: {gate['result']}.", f"bold {_colour(gate['result'])}")
        for check in gate["checks"]:
            _show_check(check)


def _show_heading(experiment: schemas.ExperimentView | schemas.TestReport) -> None:
    subject = f"{experiment['eval'] or 'tests'} on {experiment['agent']} v{experiment['version']}"
    subject += f" ({variant.partition(' + ')[2]})" if " + " in (variant := str(experiment.get("variant"))) else ""
    subject += f", branch {experiment['branch']}" if experiment["branch"] else ""
    if experiment["sample"]:
        items, out_of = experiment["summary"]["items"], experiment["selected_from"]
        subject += f", only {items} of {out_of} items" if out_of else f", a sample of {items}"
    say(f"Shipworthy report: {subject} ({experiment['id']}, {experiment['status']})", "bold")


def show_verdict(report: schemas.ExperimentReport, comparison: schemas.Comparison | None) -> None:
    """The verdict and each figure's change, or why there is none."""
    if report["no_baseline"]:
        say(report["no_baseline"])
    if verdict := report["verdict"]:
        say(plain(verdict["paragraph"]), f"bold {_colour(verdict['result'])}")
        for note in verdict["notes"]:
            say(note)
    if comparison and comparison["changed_evaluators"] and not comparison["baseline"]["saved"]:
        new, base = comparison["experiment"]["id"], comparison["baseline"]["id"]
        say(f"    shipworthy experiments rescore {base} --like {new}\n    shipworthy experiments compare {new}")
    for figures in report["tables"]:
        changes = {row["name"]: row["change"] for row in figures["rows"] if row["change"] and is_shown(figures, row)}
        rows = [
            (name, each["before"], each["after"], each["interval"], each["fixed"], each["broken"], each["verdict"])
            for name, each in changes.items()
        ]
        change = f"change in {figures['unit']}" if figures["unit"] else "change"
        table([figures["subject"], "baseline", "now", change, *figures["changes"], "verdict"], rows)


def show_figures(experiment: schemas.ExperimentView, report: schemas.ExperimentReport) -> None:
    for notice in filter(None, (experiment["message"], *experiment["warnings"])):
        say(notice, "yellow")
    for figures in (each for each in report["tables"] if each["kind"] != "usage"):
        _show_table(figures)
    for matrix in (each for each in report["confusion"] if len(each["expected"]) <= MOST_CLASSES):
        cells = zip(matrix["expected"], matrix["runs"], strict=True)
        table(["expected \\ predicted", *matrix["predicted"]], [(name, *runs) for name, runs in cells])
    for line in report["facts"]:
        say(line)


def _show_table(figures: schemas.FigureTable) -> None:
    """A column that is empty throughout is left out."""
    headings = [figures["subject"], figures["measure"], "95% interval", "no score", "values"]
    counts_runs = figures["kind"] not in ("metrics", "classes")
    rows = [
        [
            row["name"],
            f"{row['text']} {row['note']}".strip(),
            row["interval"],
            row["no_score"] if counts_runs else "",
            _bars(row),
        ]
        for row in figures["rows"]
        if is_shown(figures, row)
    ]
    kept = [at for at in range(len(headings)) if at == 1 or any(row[at] != "" for row in rows)]
    table([headings[at] for at in kept], [[row[at] for at in kept] for row in rows])


def _bars(row: schemas.FigureRow) -> str:
    """Its histogram in one line."""
    if not (bins := row["histogram"]):
        return ""
    most = max(each["runs"] for each in bins)
    bars = "".join(_BARS[-(-each["runs"] * (len(_BARS) - 1) // most)] for each in bins)
    return f"{bins[0]['low']:.4g} {bars} {bins[-1]['high']:.4g}"


def _show_weakest(result: Result) -> None:
    """Where the goal is a mean, no item fails, so the reader is shown those that pull it down."""
    goal = result.experiment["summary"]["goal"]
    if goal is None or goal["kind"] not in ("means", "preferences"):
        return
    name, sign = goal["name"], -1 if goal["lower_is_better"] else 1

    def values() -> Iterator[tuple[float, schemas.RunView, schemas.ScoreView]]:
        scored = ((run, run["scores"].get(name)) for run in result.runs)
        return ((score["value"], run, score) for run, score in scored if score and score["value"] is not None)

    best = max((sign * value for value, _, _ in values()), default=0)
    weakest = nsmallest(
        MOST_WEAKEST, (each for each in values() if sign * each[0] < best), key=lambda each: sign * each[0]
    )
    rows = [
        (item_name(run), brief(run["input"]), f"{value:.4g}", brief(score["reason"], 400))
        for value, run, score in weakest
    ]
    table(["weakest item", "input", goal["name"], "reason"], rows)


def _heading(column: schemas.Column) -> str:
    flags = {
        "partial": column["partial"],
        "running": column["status"] == "running",
        "other evaluators": not column["same_evaluators"],
    }
    return f"{column['id']}\n" + ", ".join([column["variant"], *(name for name, on in flags.items() if on)])


def show_matrix(matrix: schemas.Matrix) -> None:
    columns = matrix["columns"]
    if not columns:
        return say(f"{matrix['eval']} has no experiments yet.")
    has_verdicts = matrix["scores"] or not matrix["numbers"]
    rows = [["items passed", *(column["items_passed"]["text"] for column in columns)]] if has_verdicts else []
    if any(column["gate"] for column in columns):
        rows.insert(0, ["gate", *(column["gate"]["result"] if column["gate"] else "" for column in columns)])
    for name in matrix["scores"]:
        rows.append([name, *(column["scores"][name]["text"] if name in column["scores"] else "" for column in columns)])
    for name in matrix["numbers"]:
        rows.append([name, *(each["numbers"][name]["text"] if name in each["numbers"] else "" for each in columns)])
    return table(["", *map(_heading, columns)], rows)


def show_slices(found: schemas.Slices) -> None:
    slices = found["slices"]
    numbers = list(dict.fromkeys(name for each in slices for name in each["numbers"]))
    has_verdicts = not numbers or any(score["rate"] is not None for each in slices for score in each["scores"].values())
    rows = [
        (
            "(none)" if each["value"] is None else each["value"],
            *([each["text"], each["interval_text"], each["flaky"]] if has_verdicts else [each["items"]]),
            *(each["numbers"][name]["with_interval"] if name in each["numbers"] else "" for name in numbers),
        )
        for each in slices
    ]
    table(["value", *(["items passed", "95% interval", "flaky"] if has_verdicts else ["items"]), *numbers], rows)
    if found["values"] > len(rows):
        say(f"These are the largest of {found['values']} groups.")


def show_sweep(sweep: schemas.SweepView) -> None:
    say(
        f"Shipworthy sweep: {sweep['eval']} on {sweep['agent']} v{sweep['version']} ({sweep['id']}, {sweep['status']})",
        "bold",
    )
    has_errors = any(each["missing"] for each in sweep["variants"])
    rows = [
        (
            *(each["rank"], each["name"], each["text"], each["interval_text"], each["items"]),
            each["missing"] if has_errors else "",
            "" if each["cost_per_item"] is None else f"${each['cost_per_item']:.4g}",
            "" if each["p95_duration"] is None else f"{each['p95_duration']:.2f} s",
            each["standing"],
        )
        for each in sweep["variants"]
    ]
    headings = ["", "variant", sweep["goal"], "95% interval", "items", "errors", "cost per item", "p95", ""]
    filled = [any(cell not in ("", None) for cell in column) for column in zip(*rows, strict=True)]
    table(list(compress(headings, filled)), [list(compress(row, filled)) for row in rows])
    say(sweep["message"], "bold")
    if sweep["best"] and sweep["best"][0]:
        say(f"To make the first a candidate: shipworthy sweeps candidate {sweep['id']}")


def show_test_run(report: schemas.TestReport) -> None:
    _show_heading(report)
    if report["message"]:
        say(report["message"], "yellow")
    rows: list[tuple[str | None, ...]] = []
    messages = Messages()
    for test in report["tests"]:
        rows.append((test["name"], test["result"], "", messages.of(test["name"], test["error"] or _turns(test))))
        open_checks = [check for check in test["checks"] if check["result"] != "passed" and not test["error"]]
        for check in open_checks:
            rows.append(("", check["summary"], check["description"], messages.of(test["name"], check["reason"] or "")))
        if test["refusal"] and not any(test["refusal"] in (check["reason"] or "") for check in open_checks):
            rows.append(("", "", "A tool call was refused", messages.of(test["name"], test["refusal"])))
    table(["test", "result", "check", "reason"], rows)
    if report["changes"]:
        say(f"What changed since {report['compared_with']}:")
        changes = [
            (each["test"], each["description"], each["before"] or "new", each["after"]) for each in report["changes"]
        ]
        table(["test", "check", "before", "now"], changes)
    cost = report["summary"]["cost"]
    facts = [", ".join(f"{count} {result}" for result, count in report["totals"].items() if count)]
    facts += [f"{report['repeats']} runs each"] if report["repeats"] > 1 else []
    facts += [f"answered by {', '.join(report['models'])}"] if report["models"] else []
    facts.append("cost unknown" if cost is None else f"cost ${cost:.4f}")
    if tokens := report["summary"]["user_tokens"]:
        price = f" for ${paid:.4f}" if (paid := report["summary"]["user_cost"]) else ""
        facts.append(f"{tokens} tokens of the simulated user{price}")
    say("; ".join(facts), f"bold {_colour(report['result'])}")


def _turns(test: schemas.TestResult) -> str:
    count = sum(run["out_of_turns"] for run in test["runs"])
    return f"The user ran out of turns{f' in {count} runs' if count > 1 else ''}." if count else ""


def _is_whole(experiment: schemas.ExperimentView) -> bool:
    ended = experiment["status"] == "completed" and not experiment["partial"]
    return ended and not (experiment["override"] or experiment["sample"] or experiment["selection"])


def next_steps(results: list[Result], live: int | None, *, saved: bool) -> Iterator[str]:
    """What to do after a run without --promote. `saved` says that the baseline came from a file."""
    yield from about_baselines(results, live, saved=saved)
    if example := next((run for result in results for group in result.groups for run in group["examples"]), None):
        yield f"To see the steps of a run that fell short: shipworthy runs trace {example}"
    if simulated := next((run["id"] for result in results for run in result.failed_conversations()), None):
        yield f"To read a conversation that fell short: shipworthy runs show {simulated}"
        yield f"To keep it as a scripted test: shipworthy tests freeze {simulated} --print"
    if any(result.has_failed_items for result in results) and not saved:
        yield "To run only what fell short, add --failed."
    tested = results[0].experiment
    if saved or tested["branch"] or live in (None, tested["version"]) or not _is_whole(tested):
        return
    version = tested["version"]
    yield f"v{version} is not live. Runs are compared with the live version, v{live}, until you promote another."
    if any(result.experiment["barred"] for result in results):
        return
    promote = f"shipworthy agents promote {shlex.quote(tested['agent'])} {version}"
    if overall(results) == "passed":
        yield f"To make it live, and the baseline: {promote}"
    elif overall(results) == "failed":
        yield f"To make it live, and the baseline, although it failed: {promote}"


def about_baselines(results: list[Result], live: int | None, *, saved: bool) -> Iterator[str]:
    """What to do where a baseline stands in the way."""
    for result in results:
        yield from _about_baseline(result, live, saved)


def _about_baseline(result: Result, live: int | None, saved: bool) -> Iterator[str]:
    experiment, errors = result.experiment, result.experiment["summary"]["outcomes"]["error"]
    is_unguarded = result.verdict == "passed" and all(check["name"] != "no_regression" for check in result.checks)
    if experiment["verdict"] == "worse" and is_unguarded:
        yield f"{result.name} passed although it is worse. To fail it, add `no_regression: true` to its `require`."
    if experiment["verdict"] == "worse" and errors:
        yield f"In {result.name}, {errors} errors count against it. Remove their cause, and run it again."
    would_be_baseline = live is None or (experiment["version"] == live and not experiment["branch"])
    left_out = result.comparison["left_out"] if result.comparison else {}
    was_picked = experiment["summary"]["items"] < (experiment["selected_from"] or 0)
    items_differ = left_out.get("changed") or (left_out.get("baseline_only") and not was_picked)
    if result.verdict == "inconclusive" and items_differ and not would_be_baseline:
        advice = f"Run the live agent on them{' on the main branch' if experiment['branch'] else ''}"
        yield f"The items of {result.name} differ from the baseline's. {advice}, then this one again."
    if experiment["barred"] and would_be_baseline and not experiment["override"]:
        how = "run it again with --accept" if saved else f"shipworthy experiments accept {experiment['id']}"
        yield f"This run of {result.name} will not be a baseline. If its results are as intended: {how}"
