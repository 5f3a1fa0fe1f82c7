"""Results, comparisons and next steps for a person at a terminal."""

import shlex
from collections.abc import Container, Iterable, Iterator
from itertools import islice

from shipworthy.cli.output import say, table
from shipworthy.client.conversation_tests import Report
from shipworthy.client.experiments import Cell, Column, Comparison, Experiment, Matrix, PairedItem, Run, Slices
from shipworthy.reports.results import Result, brief, gate_checks, overall, percent, rate, reasons

MOST_ROWS = 50
_COLOURS = {"passed": "green", "failed": "red", "inconclusive": "yellow"}
MOST_BROKEN = 20
_VERDICT_COLOURS = {"better": "green", "worse": "red", "undecided": "yellow"}
_TEST_COLOURS = {"passed": "green", "failed": "red"}


def show_results(results: list[Result]) -> None:
    for result in results:
        if result.report:
            show_report(result.report)
            _show_checks(result)
            continue
        show_heading(result.experiment)
        if result.comparison:
            show_verdict(result.comparison)
        elif result.regression:
            say(f"There is no baseline yet: {result.regression['no_baseline']}.")
        show_figures(result.experiment)
        show_failures(result.runs, set(result.regression["broken"] if result.regression else ()))
        _show_checks(result)
    if len(results) > 1:
        say(f"Overall: {overall(results)}.", f"bold {_COLOURS[overall(results)]}")


def _show_checks(result: Result) -> None:
    summary, first = result.experiment["summary"], result.checks[0]
    own_line = first.name == "items_passed"
    passed = first.detail if own_line else f"{rate(summary['items_passed'], summary['items'])} items passed."
    say(f"{result.name}: {result.verdict}. {passed}", f"bold {_COLOURS[result.verdict]}")
    for check in result.checks[1:] if own_line else result.checks:
        say(f"  {check.verdict}: {check}", _COLOURS[check.verdict])
        broken = [each for each in result.shortfalls.values() if each.must_pass] if check.name == "must_pass" else []
        for each in broken[:MOST_ROWS]:
            say(f"    {each.label}")
    say(f"{result.url}\n" if result.url else "")


def show_experiment(experiment: Experiment) -> None:
    show_heading(experiment)
    show_figures(experiment)
    summary, gate = experiment["summary"], experiment["gate"]
    if experiment["status"] == "running":
        return say(f"For its result: shipworthy experiments show {experiment['id']} --wait")
    verdict = f"; against its baseline: {experiment['verdict']}" if experiment["verdict"] else ""
    say(f"{rate(summary['items_passed'], summary['items'])} items passed{verdict}")
    if gate:
        say(f"Gate: {gate['result']}.", f"bold {_COLOURS[gate['result']]}")
    for check in gate_checks(experiment):
        say(f"  {check.verdict}: {check}", _COLOURS[check.verdict])
    return None


def show_heading(experiment: Experiment) -> None:
    subject = f"{experiment['eval'] or 'tests'} on {experiment['agent']} v{experiment['version']}"
    subject += f", branch {experiment['branch']}" if experiment["branch"] else ""
    subject += f", a sample of {experiment['summary']['items']}" if experiment["sample"] else ""
    say(f"Shipworthy report: {subject} ({experiment['id']}, {experiment['status']})", "bold")


def show_figures(experiment: Experiment) -> None:
    summary = experiment["summary"]
    for notice in filter(None, (experiment["message"], *experiment["warnings"])):
        say(notice, "yellow")
    scores = [
        (name, rate(score["passed"], score["passed"] + score["failed"]), span(score["interval"]), score["no_score"])
        for name, score in summary["scores"].items()
    ]
    table(["score", "runs passed", "95% interval", "no score"], scores)
    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in summary["outcomes"].items() if count)
    facts = [f"{summary['runs']} {'run' if summary['runs'] == 1 else 'runs'}: {outcomes or 'none finished'}"]
    facts.append("cost unknown" if summary["cost"] is None else f"cost ${summary['cost']:.4f}")
    if summary["tokens_per_item"] is not None:
        facts.append(f"{summary['tokens_per_item']:.0f} tokens per item")
    if summary["p95_duration"] is not None:
        facts.append(f"p95 {summary['p95_duration']:.2f} s")
    if summary["judge_tokens"]:
        facts.append(f"{summary['judge_tokens']} judge tokens")
    if experiment["source"]:
        facts.append(f"made from {experiment['source']} with {experiment['spent']['agent_calls']} agent calls")
    say("; ".join(facts))
    if experiment["repeats"] > 1 and summary["pass_k"]:
        chances = ", ".join(f"pass^{k} {percent(chance)}" for k, chance in summary["pass_k"].items())
        say(f"{chances}; {summary['flaky']} flaky")


def show_failures(runs: list[Run], broken: Container[int] = ()) -> None:
    """Items that passed in the baseline come first. Repeats that went wrong in the same way share a row."""
    rows: dict[tuple[int, str, str], Run] = {}
    for run in runs:
        if run["outcome"] != "passed" and (run["error"] or {}).get("code") != "not_started":
            rows.setdefault((run["item_id"], run["outcome"], "\n".join(brief(r, 400) for r in reasons(run))), run)
    ordered = sorted(rows.items(), key=lambda row: (row[0][0] not in broken, row[0][1] != "failed"))[:MOST_ROWS]
    shown = [
        (item, brief(run["input"]), outcome + " (broken)" * (item in broken), why)
        for (item, outcome, why), run in ordered
    ]
    table(["item", "input", "outcome", "reason"], shown)
    if len(rows) > MOST_ROWS:
        say(f"And {len(rows) - MOST_ROWS} more; --json and --junit list every one.")


def span(interval: list[float] | None) -> str:
    """Of a rate."""
    return " to ".join(percent(bound).removesuffix("%") for bound in interval or ())


def points(interval: list[float] | None) -> str:
    """Of a difference between rates."""
    return " to ".join(f"{100 * bound:+.1f}" for bound in interval or ())


def show_verdict(comparison: Comparison) -> None:
    say(comparison["message"], f"bold {_VERDICT_COLOURS[comparison['verdict']]}")
    if comparison["changed_evaluators"] and comparison["baseline"]["saved"]:
        return
    if comparison["changed_evaluators"]:
        new, base = comparison["experiment"]["id"], comparison["baseline"]["id"]
        say(f"    shipworthy experiments rescore {base} --like {new}\n    shipworthy experiments compare {new}")
        return
    for note in comparison["notes"]:
        say(note)
    rows = [
        (
            name,
            percent(score["baseline_rate"]),
            percent(score["rate"]),
            points(score["interval"]),
            score["fixed"],
            score["broken"],
            score["verdict"],
        )
        for name, score in comparison["scores"].items()
    ]
    table(["score", "baseline", "now", "change in points", "fixed", "broken", "verdict"], rows)


def show_broken(items: Iterable[PairedItem], count: int) -> None:
    rows = []
    for item in islice(items, MOST_BROKEN):
        why = dict.fromkeys(brief(reason, 400) for run in item["runs"] for reason in reasons(run))
        rows.append((item["item_id"], brief(item["runs"][0]["input"]), "\n".join(why)))
    table(["broken item", "input", "reason"], rows)
    if count > MOST_BROKEN:
        say(f"And {count - MOST_BROKEN} more; `shipworthy experiments runs --change broken` lists every one.")


def _heading(column: Column) -> str:
    marks = {
        "override": column["override"],
        "partial": column["partial"],
        "running": column["status"] == "running",
        "other evaluators": not column["same_evaluators"],
    }
    return f"{column['id']}\n" + ", ".join([f"v{column['version']}", *(name for name, on in marks.items() if on)])


def _cell(cell: Cell | None) -> str:
    if cell is None:
        return ""
    change = f" ({100 * cell['difference']:+.1f})" if cell["difference"] else ""
    return f"{cell['passed']}/{cell['out_of']} {percent(cell['rate'])}{change}"


def show_matrix(matrix: Matrix) -> None:
    columns = matrix["columns"]
    if not columns:
        return say(f"{matrix['eval']} has no experiments yet.")
    rows = [["items passed", *(_cell(column["items_passed"]) for column in columns)]]
    if any(column["gate"] for column in columns):
        rows.insert(0, ["gate", *(column["gate"]["result"] if column["gate"] else "" for column in columns)])
    rows += [[name, *(_cell(column["scores"].get(name)) for column in columns)] for name in matrix["scores"]]
    return table(["", *map(_heading, columns)], rows)


def show_slices(found: Slices) -> None:
    rows = [
        (
            "(none)" if each["value"] is None else each["value"],
            f"{each['items_passed']}/{each['items']} {percent(each['items_passed_rate'])}",
            span(each["items_passed_interval"]),
            each["flaky"],
        )
        for each in found["slices"]
    ]
    table(["value", "items passed", "95% interval", "flaky"], rows)
    if found["values"] > len(rows):
        say(f"These are the largest of {found['values']} groups.")


def show_report(report: Report) -> None:
    say(
        f"Shipworthy report: tests on {report['agent']} v{report['version']} ({report['id']}, {report['status']})",
        "bold",
    )
    if report["message"]:
        say(report["message"], "yellow")
    rows: list[tuple[str | None, ...]] = []
    for test in report["tests"]:
        rows.append((test["name"], test["result"], "", test["error"]))
        open_checks = [check for check in test["checks"] if check["result"] != "passed" and not test["error"]]
        rows += [("", check["summary"], check["description"], check["reason"]) for check in open_checks]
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
    say("; ".join(facts), f"bold {_TEST_COLOURS.get(report['result'], 'yellow')}")


def _is_whole(experiment: Experiment) -> bool:
    ended = experiment["status"] == "completed" and not experiment["partial"]
    return ended and not (experiment["override"] or experiment["sample"])


def next_steps(results: list[Result], live: int | None, *, saved: bool) -> Iterator[str]:
    """For a run without --promote. A `saved` baseline does not follow the live version."""
    for result in results:
        yield from _about_baselines(result, live, saved)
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


def _about_baselines(result: Result, live: int | None, saved: bool) -> Iterator[str]:
    experiment, errors = result.experiment, result.experiment["summary"]["outcomes"]["error"]
    if experiment["verdict"] == "worse" and result.verdict == "passed":
        yield f"{result.name} passed although it is worse. To fail it, add `no_regression: true` to its `require`."
    if experiment["verdict"] == "worse" and errors:
        yield f"In {result.name}, {errors} errors count against it. Remove their cause, and run it again."
    would_be_baseline = live is None or (experiment["version"] == live and not experiment["branch"])
    if experiment["barred"] and would_be_baseline and not experiment["override"]:
        how = "run it again with --accept" if saved else f"shipworthy experiments accept {experiment['id']}"
        yield f"This run of {result.name} will not be a baseline. If its results are as intended: {how}"
