"""`shipworthy documents` and `shipworthy generations`: having a model write cases from a team's own documents."""

import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shipworthy.cli.app import AsJson, MaxCost, Yes, agrees_to_pay, client, command_group, interrupt_on_sigterm
from shipworthy.cli.output import say, show, show_all, tell
from shipworthy.errors import ApiError, ShipworthyError

if TYPE_CHECKING:
    from shipworthy.client import schemas

# What is taken from a folder. A file that is named itself is always sent, and the server says what is wrong with it.
SUFFIXES = (".pdf", ".docx", ".md", ".markdown", ".html", ".htm", ".txt")
_BAD_FILE = (413, 422)
Ids = Annotated[list[int] | None, typer.Argument(help="The cases' numbers. By default all that are proposed.")]

documents = command_group("documents", "The documents that a dataset's cases can be written from.")


def _files_in(folder: Path) -> list[Path]:
    """Their paths within it. Hidden files and Word's lock files are left out."""
    inside = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    shown = [path for path in inside if not any(part.startswith((".", "~$")) for part in path.parts)]
    readable = [path for path in shown if path.suffix.lower() in SUFFIXES]
    if not readable:
        raise ShipworthyError(f"{folder} holds no file that ends in {', '.join(SUFFIXES)}.")
    if others := Counter(path.suffix.lower() or "no ending" for path in shown if path.suffix.lower() not in SUFFIXES):
        tell(f"Skipped in {folder}: {', '.join(f'{count:,} with {suffix}' for suffix, count in others.items())}.")
    return readable


def _named_files(paths: list[Path]) -> dict[str, Path]:
    from shipworthy.client.documents import document_name

    files: dict[str, Path] = {}
    for path in paths:
        path.stat()  # A path that is missing stops the command before anything is sent.
        for inside in _files_in(path) if path.is_dir() else [Path()]:
            name, file = (document_name(path) / inside).as_posix(), path / inside
            if not files.setdefault(name, file).samefile(file):
                raise ShipworthyError(f"{files[name]} and {file} have one name. Name a folder that holds both.")
    return files


def _upload(dataset: str, paths: list[Path]) -> "list[schemas.SourceDocumentView]":
    """A file that cannot be read is skipped if it was found in a folder, and is an error if it was named."""
    files, api, added = _named_files(paths), client(), []
    try:
        api.datasets.get(dataset)
    except ApiError as error:
        if error.status != 404:
            raise
        tell(f"Created the dataset {api.datasets.create(dataset)['name']}.")
    for name, file in files.items():
        try:
            added.append(document := api.documents.add(dataset, file, name))
        except ApiError as error:
            if error.status not in _BAD_FILE or file in paths:
                raise
            tell(f"Skipped: {error}" if name in str(error) else f"Skipped {name}: {error}")
            continue
        if blank := document["pages_without_text"]:
            tell(f"{name} has no text on {blank:,} of its {document['pages']:,} pages.")
    if not added:
        raise ShipworthyError("None of the files could be read.")
    return added


@documents.command()
def add(
    dataset: str,
    paths: Annotated[list[Path], typer.Argument(help="PDF, Word, Markdown, HTML or text files, or folders of them.")],
    as_json: AsJson = False,
) -> None:
    """Read documents, and keep their text with a dataset, which is created if it is missing."""
    show_all(_upload(dataset, paths), as_json, "id", "name", "characters", "pages")


@documents.command("list")
def list_documents(dataset: str, as_json: AsJson = False) -> None:
    """List a dataset's documents."""
    show_all(client().documents.list(dataset), as_json, "id", "name", "characters", "pages")


@documents.command()
def remove(dataset: str, ids: list[int]) -> None:
    """Erase the text of documents, by their ids."""
    for document in ids:
        client().documents.remove(dataset, document)


generations = command_group("generations", "Have a model write cases from documents, and accept them.")


@generations.command()
def start(
    dataset: str,
    paths: Annotated[
        list[Path] | None, typer.Argument(help="Files or folders. By default the documents that were added before.")
    ] = None,
    count: Annotated[int | None, typer.Option(help="How many questions to ask for. By default 20.")] = None,
    unanswerable: Annotated[float | None, typer.Option(help="The share with no answer. By default 0.2.")] = None,
    model: Annotated[str | None, typer.Option(help="A registered model. By default the only one.")] = None,
    max_cost: MaxCost = None,
    question_field: Annotated[str | None, typer.Option(help="Make each input an object with this field.")] = None,
    answer_field: Annotated[str | None, typer.Option(help="The same, for the expected answer.")] = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Have a model propose cases from documents. It says the price first; Ctrl-C cancels. No item is added."""
    api, ids = client(), [each["id"] for each in _upload(dataset, paths)] if paths else None
    options = {"documents": ids, "count": count, "unanswerable": unanswerable, "model": model, "max_cost": max_cost}
    options |= {"question_field": question_field, "answer_field": answer_field}
    if agrees_to_pay(api.generations.estimate(dataset, **options)["message"], yes):
        interrupt_on_sigterm()
        ended = _follow(api.generations.start(dataset, **options))
        show(ended, as_json, lambda: _show_summary(ended))
        raise typer.Exit(0 if ended["status"] == "completed" else 3)


def _follow(generation: "schemas.GenerationView") -> "schemas.GenerationView":
    api = client()
    with suppress(KeyboardInterrupt):
        while generation["status"] == "running":
            if sys.stderr.isatty():
                print(f"Made {generation['finished']:,} of {generation['calls']:,} calls.\r", end="", file=sys.stderr)
            generation = api.generations.get(generation["id"], wait=1)
        return generation
    return api.generations.cancel(generation["id"])


def _show_summary(generation: "schemas.GenerationView") -> None:
    number, cost, dropped = generation["id"], generation["cost"], generation["dropped"]
    price = "at an unknown cost" if cost is None else f"for ${cost:,.4f}"
    calls = f"{generation['finished']:,} of {generation['calls']:,} calls"
    say(f"Generation {number}: {generation['status']}, {calls} {price}. {generation['message'] or ''}".strip())
    counts = {name: generation[name] for name in ("proposed", "accepted", "discarded")}
    counts["dropped"] = sum(each["count"] for each in dropped)
    say(", ".join(f"{count:,} {name}" for name, count in counts.items() if count or name == "proposed") + ".")
    for each in dropped:
        say(f"  {each['count']:,} dropped: {each['title']}.")
    if generation["proposed"]:
        say(f"Read them with `shipworthy generations cases {number}`, then `shipworthy generations accept {number}`.")


@generations.command("list")
def list_generations(dataset: str, as_json: AsJson = False) -> None:
    """List a dataset's generations, newest first."""
    show_all(client().generations.list(dataset), as_json, "id", "status", "model", "proposed", "accepted", "cost")


@generations.command("show")
def show_generation(generation: int, as_json: AsJson = False) -> None:
    """Show how a generation stands, and how many cases were dropped for each reason."""
    found = client().generations.get(generation)
    show(found, as_json, lambda: _show_summary(found))


@generations.command()
def cases(
    generation: int,
    status: Annotated[str, typer.Option(help="proposed, dropped, accepted or discarded.")] = "proposed",
    as_json: AsJson = False,
) -> None:
    """Show a generation's cases, each with its passage."""
    found = list(client().generations.cases(generation, status))
    if as_json or not found:
        return show_all(found, as_json)
    for case in found:
        place = [case["document"], f"page {case['page']}" if case["page"] else None, case["heading"]]
        lines = {"Answer": case["answer"], "Passage": case["passage"], "Dropped": case["detail"]}
        lines["From"] = ", ".join(filter(None, place)) if case["passage"] else None
        say(f"{case['id']}. {' '.join(case['question'].split())}", "bold")
        for label, text in lines.items():
            if text:
                say(f"   {label}: {' '.join(text.split())}")
    return None


@generations.command()
def accept(
    generation: int,
    ids: Ids = None,
    question: Annotated[str | None, typer.Option(help="In place of the model's. Name one case.")] = None,
    answer: Annotated[str | None, typer.Option(help="In place of the model's. Name one case.")] = None,
    as_json: AsJson = False,
) -> None:
    """Add proposed cases to the dataset's draft, marked as model-written."""
    if question is None and answer is None:
        done = client().generations.accept(generation, ids or None)
    elif ids and len(ids) == 1:
        done = client().generations.accept_edited(generation, ids[0], question=question, answer=answer)
    else:
        raise ShipworthyError("--question and --answer edit one case. Name exactly one.")
    show(done, as_json, lambda: say(f"Added {done['added']:,} to the draft."))


@generations.command()
def discard(generation: int, ids: Ids = None, as_json: AsJson = False) -> None:
    """Turn down proposed cases."""
    left = client().generations.discard(generation, ids or None)
    show(left, as_json, lambda: say(f"{left['discarded']:,} discarded, {left['proposed']:,} still proposed."))


@generations.command()
def cancel(generation: int, as_json: AsJson = False) -> None:
    """Make no more calls. What was proposed so far stays."""
    ended = client().generations.cancel(generation)
    show(ended, as_json, lambda: _show_summary(ended))


@generations.command()
def delete(generation: int) -> None:
    """Erase a generation and its cases. The items that were accepted from it stay."""
    client().generations.delete(generation)
