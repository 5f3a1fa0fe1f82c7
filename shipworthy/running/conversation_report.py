"""A run of conversation tests, for a person at a terminal."""

from shipworthy.cli.output import say, table
from shipworthy.client.conversation_tests import Report

_COLOURS = {"passed": "green", "failed": "red"}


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
    say("; ".join(facts), f"bold {_COLOURS.get(report['result'], 'yellow')}")
