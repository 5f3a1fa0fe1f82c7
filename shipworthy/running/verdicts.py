"""Comparisons for a person at a terminal."""

from collections.abc import Iterable
from itertools import islice

from shipworthy.cli.output import say, table
from shipworthy.client.comparisons import Cell, Column, Comparison, Matrix, PairedItem, Slices
from shipworthy.running.checks import percent
from shipworthy.running.results import brief, reasons

MOST_BROKEN = 20
_COLOURS = {"better": "green", "worse": "red", "undecided": "yellow"}


def span(interval: list[float] | None) -> str:
    """Of a rate."""
    return " to ".join(percent(bound).removesuffix("%") for bound in interval or ())


def points(interval: list[float] | None) -> str:
    """Of a difference between rates."""
    return " to ".join(f"{100 * bound:+.1f}" for bound in interval or ())


def show_verdict(comparison: Comparison) -> None:
    say(comparison["message"], f"bold {_COLOURS[comparison['verdict']]}")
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
