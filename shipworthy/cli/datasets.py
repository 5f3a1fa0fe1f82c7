"""`shipworthy datasets`, `shipworthy files` and `shipworthy collect`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from shipworthy.cli.app import (
    AsJson,
    Edit,
    IfMatch,
    MaxCost,
    Metadata,
    Search,
    Set,
    client,
    command_group,
    config_of,
    edits_of,
    json_option,
    lasting_client,
)
from shipworthy.cli.catalog import catalog_group
from shipworthy.cli.output import say, show, show_all, table
from shipworthy.errors import ApiError, ShipworthyError

datasets = catalog_group("datasets", "Datasets and their items.", "name", "items", "version", "changed")


@datasets.command()
def create(
    name: str,
    item_schema: Annotated[str | None, typer.Option(help="A JSON Schema, or @file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Create an empty dataset."""
    show(client().datasets.create(name, json_option(item_schema)), as_json)


@datasets.command()
def items(
    name: str, version: int | None = None, search: Search = None, metadata: Metadata = None, as_json: AsJson = False
) -> None:
    """List or search the items of the draft, or of a version."""
    found = client().datasets.items(name, version, q=search, metadata=metadata)
    show_all(found, as_json, "id", "key", "input", "expected")


@datasets.command()
def remove_items(name: str, ids: list[int], as_json: AsJson = False) -> None:
    """Remove items from the draft, by their ids: all of them or none."""
    left = client().datasets.remove_items(name, ids)
    show(left, as_json, lambda: say(f"Removed {len(set(ids)):,}. The draft has {left['items']:,} left."))


@datasets.command()
def propose_schema(name: str, as_json: AsJson = False) -> None:
    """Print, always as JSON, an item schema that all items fit. Nothing is saved."""
    show(client().datasets.propose_schema(name), as_json=True)


@datasets.command()
def set_schema(
    name: str, schema: Annotated[str, typer.Argument(help="JSON or @file; null for none.")], as_json: AsJson = False
) -> None:
    """Save the item schema, and list the items that do not fit it."""
    client().datasets.change(name, item_schema=json_option(schema))
    fit(name, as_json)


@datasets.command()
def fit(name: str, as_json: AsJson = False) -> None:
    """List the items that do not fit the item schema."""
    misfits = list(client().datasets.misfits(name))
    if as_json:
        return show_all(misfits, as_json)
    rows = [[each["item_id"], problem] for each in misfits for problem in each["problems"]]
    return table(["item", "problem"], rows) if rows else say("All items fit.")


@datasets.command()
def export(name: str, version: int | None = None) -> None:
    """Print the draft, or a version, as JSONL."""
    sys.stdout.buffer.writelines(client().datasets.export(name, version))


@datasets.command()
def publish(name: str, as_json: AsJson = False) -> None:
    """Freeze the draft as the next version."""
    show(client().datasets.publish(name), as_json)


@datasets.command()
def fill(
    name: str,
    agent: Annotated[str, typer.Option()],
    model: Annotated[str | None, typer.Option(help="A stronger model, in place of the agent's own.")] = None,
    settings: Set = None,
    capability: str | None = None,
    mapping: Annotated[str | None, typer.Option(help="JSON, or @file.")] = None,
    max_cost: MaxCost = None,
    as_json: AsJson = False,
) -> None:
    """Propose answers for the items that have none. Nothing is saved."""
    api = lasting_client()
    options = {"model": model, "override": config_of(settings), "capability": capability, "max_cost": max_cost}
    started = api.labelling.fill(agent, dataset=name, mapping=json_option(mapping), **options)
    ended = api.experiments.wait(started["id"])
    show_all(api.labelling.answers(ended["id"]), as_json, "item_id", "input", "expected", "problem")
    print(
        *ended["warnings"],
        f"To keep them: shipworthy experiments save-outputs {ended['id']}",
        sep="\n",
        file=sys.stderr,
    )


files = command_group("files", "Documents for agents to read.")


@files.command()
def add(
    paths: Annotated[list[Path], typer.Argument(exists=True, dir_okay=False)],
    dataset: Annotated[str | None, typer.Option(help="Make each an item of this dataset.")] = None,
    field: Annotated[str, typer.Option(help="The field of the item's input that holds the id.")] = "file_id",
    as_json: AsJson = False,
) -> None:
    """Upload files."""
    if empty := [str(path) for path in paths if not path.stat().st_size]:
        raise ShipworthyError(f"Nothing was uploaded; leave out what is empty: {', '.join(empty)}.")
    api, added = client(), []
    for path in paths:
        try:
            added.append(dict(api.files.add_document(dataset, path, field) if dataset else api.files.upload(path)))
        except ApiError as error:
            kept = " The files before it were added." if added else ""
            raise ApiError(f"{path}: {error}{kept}", error.status) from None
    show_all(added, as_json, *(("id", "input", "metadata") if dataset else ("id", "filename", "size")))


@files.command("list")
def list_files(as_json: AsJson = False) -> None:
    """List the files."""
    show_all(client().files.list(), as_json, "id", "filename", "size")


@files.command()
def download(file_id: str, target: Path) -> None:
    """Save a file's content."""
    client().files.download(file_id, target)


@files.command()
def remove(file_id: str) -> None:
    """Delete a file."""
    client().files.remove(file_id)


collect = command_group("collect", "Collect production runs into a dataset.")


@collect.command("set")
def set_rule(
    dataset: str,
    agent: Annotated[str, typer.Option()],
    capability: str = "answer",
    when: Annotated[str, typer.Option(help="decided or edited, of a hold; low_score; or bad_feedback.")] = "decided",
    score: Annotated[str | None, typer.Option(help="Only the score or feedback of this name.")] = None,
    below: Annotated[float | None, typer.Option(help="A value below this counts too.")] = None,
    to: Annotated[str, typer.Option(help="candidates or draft.")] = "candidates",
    if_match: IfMatch = None,
    as_json: AsJson = False,
) -> None:
    """Set a dataset's collect rule."""
    rule = {"capability": capability, "when": when, "score": score, "below": below, "to": to}
    show(client().collecting.set_rule(dataset, agent, etag=if_match, **rule), as_json)


@collect.command("show")
def show_rule(dataset: str, as_json: AsJson = False) -> None:
    """Show a dataset's collect rule."""
    show(client().collecting.rule(dataset), as_json)


@collect.command()
def stop(dataset: str) -> None:
    """Remove a dataset's collect rule."""
    client().collecting.remove_rule(dataset)


@collect.command()
def candidates(dataset: str, as_json: AsJson = False) -> None:
    """List the collected runs that wait to be accepted."""
    show_all(client().collecting.candidates(dataset), as_json, "id", "input", "expected", "problems")


@collect.command()
def accept(dataset: str, candidate: int, input: Edit = None, expected: Edit = None, as_json: AsJson = False) -> None:  # noqa: A002
    """Add a candidate to the draft."""
    show(client().collecting.accept(dataset, candidate, **edits_of(input=input, expected=expected)), as_json)


@collect.command()
def reject(dataset: str, candidate: int) -> None:
    """Drop a candidate for good."""
    client().collecting.reject(dataset, candidate)
