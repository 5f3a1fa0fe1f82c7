"""Results for a person at a terminal."""

from collections.abc import Container

from shipworthy.cli.output import say, table
from shipworthy.client.experiments import Experiment, Run
from shipworthy.running.checks import percent, rate
from shipworthy.running.conversation_report import show_report
from shipworthy.running.results import Result, brief, gate_checks, overall, reasons
from shipworthy.running.verdicts import show_verdict, span

MOST_ROWS = 50
_COLOURS = {"passed": "green", "failed": "red", "inconclusive": "yellow"}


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
