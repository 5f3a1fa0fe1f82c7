"""What `shipworthy demo` does and says."""

from shipworthy.cli.output import say
from shipworthy.reports.failures import show_failures
from shipworthy.reports.results import Result
from shipworthy.reports.terminal import show_figures, show_verdict
from shipworthy.runner.session import Session

PARAM, BETTER_VALUE = "amount", "beside_currency"


def run_demo(session: Session) -> bool:
    """False if an experiment did not run as it should."""
    say("1. Baseline: the agent as it is, on notes about expenses.", "bold")
    baseline = session.run_eval(0)
    show_figures(baseline.experiment, baseline.report)
    show_failures(baseline.runs, groups=baseline.groups)
    if not _ran_whole(baseline):
        return False

    say(f"\n2. Override: it mistakes other numbers for the amount. Try --set params.{PARAM}={BETTER_VALUE}", "bold")
    tried = session.run_eval(0, override={"params": {PARAM: BETTER_VALUE}})
    show_failures(tried.runs, groups=tried.groups)
    if not _ran_whole(tried):
        return False

    say("\n3. Verdict: is the difference more than chance?", "bold")
    show_verdict(session.client.experiments.report(tried.experiment["id"], baseline.experiment["id"]), None)

    say("4. Candidate: the same code, with the override in its config.", "bold")
    agent, version = tried.experiment["agent"], session.client.experiments.make_candidate(tried.experiment["id"])
    say(f"{agent} v{version['version']}: {version['status']}.")
    if version["status"] != "live":
        say(f"To make it live: shipworthy agents promote {agent} {version['version']}")
    say("\nTo test your own agent: shipworthy init")
    return True


def _ran_whole(result: Result) -> bool:
    say(f"{result.report['tally']}.")
    return result.experiment["status"] == "completed" and not result.experiment["summary"]["outcomes"]["error"]
