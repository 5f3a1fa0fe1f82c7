"""Results for a person at a terminal."""

from shipworthy.cli.output import say, table
from shipworthy.client.experiments import Experiment, Run
from shipworthy.running.reports import brief
from shipworthy.running.results import Result, overall, reasons

MOST_ROWS = 50
_COLOURS = {"passed": "green", "failed": "red", "inconclusive": "yellow"}


def rate(count: int, total: int) -> str:
    return f"{count}/{total} ({count / total:.1%})" if total else "0/0"


def show_results(results: list[Result]) -> None:
    for result in results:
        show_experiment(result.experiment)
        show_failures(result.runs)
        summary = result.experiment["summary"]
        passed = rate(summary["items_passed"], summary["items"])
        line = f"{result.name}: {result.verdict}. {passed} items passed; {result.require.items_passed * 100:g}% must."
        say(line + "\n", f"bold {_COLOURS[result.verdict]}")
    if len(results) > 1:
        say(f"Overall: {overall(results)}.", f"bold {_COLOURS[overall(results)]}")


def show_experiment(experiment: Experiment) -> None:
    summary = experiment["summary"]
    subject = f"{experiment['eval'] or 'tests'} on {experiment['agent']} v{experiment['version']}"
    say(f"Shipworthy report: {subject} ({experiment['id']}, {experiment['status']})", "bold")
    if experiment["message"]:
        say(experiment["message"])
    scores = [
        (name, rate(score["passed"], score["passed"] + score["failed"]), score["no_score"])
        for name, score in summary["scores"].items()
    ]
    table(["score", "runs passed", "no score"], scores)
    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in summary["outcomes"].items() if count)
    facts = [f"{summary['runs']} runs: {outcomes or 'none finished'}"]
    facts.append("cost unknown" if summary["cost"] is None else f"cost ${summary['cost']:.4f}")
    if summary["tokens_per_item"] is not None:
        facts.append(f"{summary['tokens_per_item']:.0f} tokens per item")
    if summary["p95_duration"] is not None:
        facts.append(f"p95 {summary['p95_duration']:.2f} s")
    if summary["judge_tokens"]:
        facts.append(f"{summary['judge_tokens']} judge tokens")
    say("; ".join(facts))


def show_failures(runs: list[Run]) -> None:
    """Repeats of an item that went wrong in the same way share a row."""
    rows: dict[tuple[int, str, str], Run] = {}
    for run in runs:
        if run["outcome"] != "passed":
            rows.setdefault((run["item_id"], run["outcome"], "\n".join(brief(r, 400) for r in reasons(run))), run)
    ordered = sorted(rows.items(), key=lambda row: row[0][1] != "failed")[:MOST_ROWS]
    shown = [(item, brief(run["input"]), outcome, why) for (item, outcome, why), run in ordered]
    table(["item", "input", "outcome", "reason"], shown)
    if len(rows) > MOST_ROWS:
        say(f"And {len(rows) - MOST_ROWS} more; --json and --junit list every one.")
