"""The commands that `agents`, `evals`, `datasets`, `evaluators` and `models` all have."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shipworthy.cli.app import AsJson, client, command_group
from shipworthy.cli.output import say, show, show_all
from shipworthy.errors import ShipworthyError

if TYPE_CHECKING:
    from shipworthy.client import schemas
    from shipworthy.client.catalog import Catalog

Archived = Annotated[bool, typer.Option("--archived", help="List the archived ones instead.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask.")]


def catalog_group(plural: str, summary: str, *columns: str) -> typer.Typer:
    """A command group that can list, rename, archive and delete. `columns` are those of its list."""
    group = command_group(plural, summary)

    def entries() -> "Catalog[Any]":
        found: Catalog[Any] = getattr(client(), plural)
        return found

    @group.command("list", help=f"List the {plural}.")
    def list_entries(archived: Archived = False, as_json: AsJson = False) -> None:
        show_all(entries().list(archived=archived), as_json, *columns)

    @group.command(help="Give one a new name. It still answers to the old one.")
    def rename(name: str, new_name: str, as_json: AsJson = False) -> None:
        show(entries().rename(name, new_name), as_json, lambda: say(f"{name} is now {new_name}."))

    @group.command(help="Leave one out of lists, and rest its schedules.")
    def archive(name: str, as_json: AsJson = False) -> None:
        show(entries().archive(name), as_json, lambda: say(f"{name} is archived. `restore` undoes that."))

    @group.command(help="Bring an archived one back.")
    def restore(name: str, as_json: AsJson = False) -> None:
        show(entries().restore(name), as_json, lambda: say(f"{name} is restored."))

    @group.command(help="Say what depends on one, and what deleting it would erase.")
    def dependents(name: str, as_json: AsJson = False) -> None:
        found = entries().dependents(name)
        show(found, as_json, lambda: _show_dependents(found))

    @group.command(help="Delete one that nothing depends on. Past results stay.")
    def delete(name: str, yes: Yes = False) -> None:
        _delete(entries(), name, yes)

    return group


def _show_dependents(found: "schemas.Dependents") -> None:
    uses = [
        f"{each['message']} ({each['name']})" if each["kind"] in ("experiment", "run") else each["message"]
        for each in found["in_use_by"]
    ]
    if not uses:
        say("Nothing depends on it.")
    for title, lines in (("In use:", uses), ("Deleting it erases:", found["erased"]), ("It keeps:", found["kept"])):
        if lines:
            say("\n  ".join([title, *lines]))


def _delete(entries: "Catalog[Any]", name: str, yes: bool) -> None:
    found = entries.dependents(name)
    _show_dependents(found)
    if found["in_use_by"]:
        raise ShipworthyError(f"{name!r} is in use, so nothing was deleted. You can archive it instead.")
    if not (yes or sys.stdin.isatty()):
        raise ShipworthyError("Nothing was deleted. Add --yes to go ahead.")
    if yes or typer.confirm(f"Delete {name}?", abort=True):
        entries.delete(name)
        say(f"{name} is deleted.")
