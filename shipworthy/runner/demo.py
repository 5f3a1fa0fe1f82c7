"""What `shipworthy demo` does and says."""

from shipworthy.cli.output import say, say_all, table
from shipworthy.evalfile.request import sweep_of
from shipworthy.reports import traces
from shipworthy.reports.results import Result, plain, reasons
from shipworthy.reports.terminal import show_figures, show_verdict
from shipworthy.runner.session import Session


def run_demo(session: Session) -> str | None:
    """The page that shows its verdict, or None if an experiment did not run as it should."""
    experiments = session.client.experiments
    say("1. Baseline: an agent reads notes about expenses. Three scores pass or fail, and one is a number.", "bold")
    baseline = session.run_eval(0)
    show_figures(baseline.experiment, baseline.report)
    say(f"{plain(baseline.report['tally'])}.")
    if not _ran_whole(baseline):
        return None

    say("\n2. Trace: the steps of a run that failed.", "bold")
    _show_a_failure(session, baseline)

    say("\n3. Sweep: three ways to find the amount, raced against each other.", "bold")
    sweep = session.run_sweep(0, sweep_of(session.file, 0))
    rows = [(each["name"], each["text"], each["interval_text"], each["items"]) for each in sweep["variants"]]
    table(["variant", "passed", "95% interval", "items that it ran"], rows)
    say(sweep["message"])
    if not sweep["best"]:
        return None

    say("\n4. Verdict: the winner runs on every item. Is its gain more than chance?", "bold")
    winner = session.run_eval(0, override=sweep["best"][0])
    show_verdict(experiments.report(winner.experiment["id"], baseline.experiment["id"]), None)
    if not _ran_whole(winner):
        return None

    say("5. Candidate: the same code, with the winner in its config.", "bold")
    agent, version = winner.experiment["agent"], experiments.make_candidate(winner.experiment["id"])
    say(f"{agent} v{version['version']}: {version['status']}.")
    if version["status"] != "live":
        say(f"To make it live: shipworthy agents promote {agent} {version['version']}")
    say("\nTo test your own agent: shipworthy init")
    # On a home that has seen another demo, the live version is not this baseline's.
    return f"experiments/{winner.experiment['id']}?with={baseline.experiment['id']}"


def _ran_whole(result: Result) -> bool:
    return result.experiment["status"] == "completed" and not result.experiment["summary"]["outcomes"]["error"]


def _show_a_failure(session: Session, result: Result) -> None:
    run = next(run for run in result.runs if run["outcome"] == "failed")
    say(f'"{run["input"]}" failed on {"; ".join(reasons(run))}')
    say_all(traces.outline(session.client.runs.trace(run["id"])))
