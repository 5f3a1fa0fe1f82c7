"""`shipworthy files`."""

from pathlib import Path
from typing import Annotated

import typer

from shipworthy.cli.app import AsJson, client, described
from shipworthy.cli.output import show_all
from shipworthy.errors import ApiError, ShipworthyError

files = described("files", "Documents for agents to read.")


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
