"""`shipworthy datasets`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from shipworthy.cli.app import AsJson, client, described, json_option
from shipworthy.cli.output import show, show_all
from shipworthy.errors import ApiError, ShipworthyError

datasets = described("datasets", "Datasets and their items.")


@datasets.command("list")
def list_datasets(as_json: AsJson = False) -> None:
    """List the datasets."""
    show_all(client().datasets.list(), as_json, "name", "items", "version", "changed")


@datasets.command()
def create(
    name: str,
    item_schema: Annotated[str | None, typer.Option(help="A JSON Schema, or @file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Create an empty dataset."""
    show(client().datasets.create(name, json_option(item_schema)), as_json)


@datasets.command("import")
def import_file(
    name: str,
    file: Path,
    columns: Annotated[str | None, typer.Option(help='JSON such as {"Question": "input"}, or @file.')] = None,
    sheet: Annotated[str | None, typer.Option(help="A workbook's sheet.")] = None,
    preview: Annotated[bool, typer.Option("--preview", help="Store nothing; say what would happen.")] = False,
    as_json: AsJson = False,
) -> None:
    """Add a file's rows to a dataset's draft: all of them or none."""
    try:
        show(client().datasets.import_file(name, file, json_option(columns), sheet=sheet, preview=preview), as_json)
    except ApiError as error:
        if error.status != 404:
            raise
        raise ShipworthyError(f"{error.detail} To make it: shipworthy datasets create {shlex.quote(name)}") from None


@datasets.command()
def items(name: str, version: int | None = None, as_json: AsJson = False) -> None:
    """List the items of the draft, or of a version."""
    show_all(client().datasets.items(name, version), as_json, "id", "input", "expected")


@datasets.command()
def export(name: str, version: int | None = None) -> None:
    """Print the draft, or a version, as JSONL."""
    sys.stdout.buffer.writelines(client().datasets.export(name, version))


@datasets.command()
def publish(name: str, as_json: AsJson = False) -> None:
    """Freeze the draft as the next version."""
    show(client().datasets.publish(name), as_json)
