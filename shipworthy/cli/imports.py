"""`shipworthy datasets import`: the plan of an import, the questions about it, and undoing it."""

import shlex
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shipworthy.cli.app import AsJson, client, json_option
from shipworthy.cli.datasets import datasets
from shipworthy.cli.output import say, show, show_all, table
from shipworthy.errors import ApiError, ShipworthyError

if TYPE_CHECKING:
    from shipworthy.client.schemas import ImportResult, Question

_SHOWN_ROWS = 5


@datasets.command("import")
def import_file(
    name: str,
    file: Path,
    columns: Annotated[str | None, typer.Option(help='JSON such as {"Question": "input"}, or @file.')] = None,
    sheet: Annotated[str | None, typer.Option(help="A workbook's sheet.")] = None,
    no_header: Annotated[bool, typer.Option("--no-header", help="The first row is already a case.")] = False,
    header_row: Annotated[int | None, typer.Option(help="The line that names the columns.")] = None,
    encoding: Annotated[str | None, typer.Option(help="Of a text file, such as windows-1252.")] = None,
    separator: Annotated[str | None, typer.Option(help="Between a text file's cells: , ; | or a tab.")] = None,
    skip_duplicates: Annotated[bool, typer.Option("--skip-duplicates", help="Leave out repeated cases.")] = False,
    preview: Annotated[bool, typer.Option("--preview", help="Store nothing; say what would happen.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask before adding or replacing items.")] = False,
    as_json: AsJson = False,
) -> None:
    """Add a file's rows to a dataset's draft: all of them or none. At a terminal, it shows its plan and asks first."""
    options = {"columns": json_option(columns), "sheet": sheet, "header": not no_header, "header_row": header_row}
    options |= {"encoding": encoding, "separator": separator, "skip_duplicates": skip_duplicates, "replace": yes}
    send = partial(client().datasets.import_file, name, file, strict=True)
    asks = sys.stdin.isatty() and sys.stdout.isatty() and not (preview or yes or as_json)
    try:
        result = send(**_agreed(send, options) if asks else options, preview=preview)
    except ApiError as error:
        if error.status != 404:
            raise
        raise ShipworthyError(f"{error.detail} To make it: shipworthy datasets create {shlex.quote(name)}") from None
    show(result, as_json, partial(_say_counts if asks else _say_plan, result))
    if result["id"] and not as_json:
        say(f"To undo it: shipworthy datasets undo-import {shlex.quote(name)} {result['id']}")


def _agreed(send: Callable[..., "ImportResult"], options: dict[str, Any]) -> dict[str, Any]:
    """The options, with the person's answers, once they have seen the plan and said yes."""
    plan = send(**options, preview=True)
    while question := next((each for each in plan["questions"] if each["about"] != "replace"), None):
        say(question["text"])
        options = options | (_ask_header(plan) if question["about"] == "header" else _ask_answer(plan, question))
        plan = send(**options, preview=True)
    _say_plan(plan)
    if not typer.confirm("Import it?"):
        raise ShipworthyError("Nothing was imported.")
    return options | {"replace": True}


def _ask_header(plan: "ImportResult") -> dict[str, Any]:
    return {"header_row": plan["header_row"]} if typer.confirm("It names the columns") else {"header": False}


def _ask_answer(plan: "ImportResult", question: "Question") -> dict[str, Any]:
    """Gives every column its place. One in doubt that is not the answer stays away from the agent, if there is one."""
    found = plan["columns"]
    table(["", "Column", "First value"], [[at, each["name"], each["example"]] for at, each in enumerate(found, 1)])
    number = -1
    while not 0 <= number <= len(found):
        number = typer.prompt("The number of the column with the right answer, or 0 for none", type=int)
    is_answered = any(each["to"].startswith("expected") for each in found)
    columns = {}
    for at, each in enumerate(found, 1):
        is_aside = each["to"].startswith("expected") or (is_answered and each["name"] in question["columns"])
        aside = "metadata." + each["name"].replace(".", "\\.")
        place = "expected" if at == number else aside if is_aside else each["to"]
        columns[each["name"]] = {"to": place, "type": each["type"]}
    return {"columns": columns}


def _say_plan(result: "ImportResult") -> None:
    parts = {"format": result["format"], "encoding": result["encoding"], "sheet": result["sheet"]}
    say("; ".join(f"{name}: {value}" for name, value in {**parts, "header row": result["header_row"]}.items() if value))
    places = [
        [each["name"], "left out" if each["to"] == "ignore" else each["to"], each["example"]]
        for each in result["columns"]
    ]
    table(["Column", "Goes to", "First value"], places)
    rows = [[row["line"], row["input"], row["expected"]] for row in result["rows"][:_SHOWN_ROWS]]
    table(["Line", "Input", "Expected"], rows)
    pairs = [(each["before"], each["after"]) for each in result["replacements"][:_SHOWN_ROWS]]
    replaced = [[old["id"], old["input"], old["expected"], new["input"], new["expected"]] for old, new in pairs]
    table(["Replaces", "Input", "Expected", "New input", "New expected"], replaced)
    for text in (*result["notes"], *(question["text"] for question in result["questions"])):
        say(text, "yellow")
    _say_counts(result)


def _say_counts(result: "ImportResult") -> None:
    would = "would be " if result["preview"] else ""
    counts = [f"{result['added']:,} {would}added", f"{result['updated']:,} {would}replaced"]
    others = {"unchanged": result["unchanged"], "duplicated": result["duplicates"], "left out": result["skipped"]}
    counts += [f"{count:,} {words}" for words, count in others.items() if count]
    items = "1 item" if result["imported"] == 1 else f"{result['imported']:,} items"
    say(f"{items}: {', '.join(counts)}. With an expected answer: {result['with_expected']:,}.", "bold")


@datasets.command()
def imports(name: str, as_json: AsJson = False) -> None:
    """List a dataset's imports, newest first."""
    show_all(client().datasets.imports(name), as_json, "id", "filename", "added", "updated", "created_at", "undone_at")


@datasets.command()
def undo_import(
    name: str,
    number: Annotated[int | None, typer.Argument(help="By default, the newest that is not undone.")] = None,
    as_json: AsJson = False,
) -> None:
    """Remove what an import added, and restore what it replaced. Items edited since then stay."""
    api = client().datasets
    number = number or next((each["id"] for each in api.imports(name) if not each["undone_at"]), None)
    if number is None:
        raise ShipworthyError(f"The dataset {name!r} has no import to undo.")
    undone = api.undo_import(name, number)
    counts = "{removed:,} removed, {restored:,} restored, {kept:,} changed since and left alone".format_map(undone)
    show(undone, as_json, partial(say, f"Import {number} is undone: {counts}."))
