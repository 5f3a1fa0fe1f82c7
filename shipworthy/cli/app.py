"""The Typer application, and the options and connections that its commands share."""

import json
import os
import signal
import sys
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shipworthy.errors import ShipworthyError

if TYPE_CHECKING:
    from shipworthy.client import Client
app = typer.Typer(
    help="Is this version of your agent good enough, and better than the live one?",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
# Closed when the command ends.
cleanup = ExitStack()
Search = Annotated[str | None, typer.Option("--search", "-q", help='Words to find, or a "phrase".')]
Metadata = Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="Only with this metadata. May repeat.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="As in models.main=gpt-5.4, or prompts.system=@file. May repeat."),
]
Label = Annotated[str | None, typer.Option(help="A name for the override. By default, what it changes.")]
Against = Annotated[
    str | None, typer.Option(metavar="ID", help="What pairwise evaluators judge it against, if not its baseline.")
]
StopEarly = Annotated[bool, typer.Option("--stop-early", help="End once the comparison with the baseline is settled.")]
Branch = Annotated[str | None, typer.Option(help="By default as CI or git says. Only `main` changes what others see.")]
MaxCost = Annotated[float | None, typer.Option(min=1e-9, max=1e9, metavar="USD", help="Start no call after this much.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask before spending.")]
IfMatch = Annotated[
    str | None, typer.Option(metavar="ETAG", help="The etag that `show` gave. Refuse if it has changed since.")
]
Edit = Annotated[str | None, typer.Option(help="In place of the run's: JSON, plain text, or @file.")]


def _print_version(wanted: bool) -> None:
    if not wanted:
        return
    from importlib import metadata

    # The same package comes in two distributions.
    for distribution in ("shipworthy", "shipworthy-sdk"):
        with suppress(metadata.PackageNotFoundError):
            print(distribution, metadata.version(distribution))
            raise typer.Exit
    raise ShipworthyError("This copy of Shipworthy is not installed, so it has no version. Install it with pip.")


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


def command_group(name: str, summary: str) -> typer.Typer:
    """The commands of `shipworthy NAME ...`."""
    group = typer.Typer(help=summary, no_args_is_help=True, rich_markup_mode=None)
    app.add_typer(group, name=name)
    return group


@cache
def client() -> "Client":
    """Like `shipworthy run`, it starts a server if none is running."""
    from shipworthy.runner.server import connected

    return cleanup.enter_context(connected())


def lasting_client(*, hold: bool = True) -> "Client":
    """A client of a server that is already running, for work that outlasts the command or needs a hosted agent."""
    from shipworthy.runner.server import connected

    return cleanup.enter_context(connected(start=False, hold=hold))


def agrees_to_pay(estimate: str, yes: bool) -> bool:
    """Says the price, and asks. Where nobody can be asked, it takes `--yes`."""
    print(estimate, file=sys.stderr)
    if not (yes or sys.stdin.isatty()):
        raise ShipworthyError("Nothing was started. To go ahead at that price, add --yes.")
    return yes or typer.confirm("Go ahead?", err=True)


def json_option(text: str | None) -> Any:
    """JSON typed on the command line, or `@file`."""
    if text is None:
        return None
    try:
        return json.loads(Path(text[1:]).read_bytes() if text.startswith("@") else text)
    except ValueError as error:
        raise ShipworthyError(f"{text[:60]!r} is not JSON: {error}.") from None


def json_or_text(text: str) -> Any:
    """Like `json_option`, but plain words need no JSON quotes. What opens like an object or a list must be one."""
    try:
        return json_option(text)
    except ShipworthyError:
        if text.startswith(("@", "{", "[")):
            raise
        return text


def secret_in(variable: str, option: str) -> str:
    """Secrets are given by the name of an environment variable, which keeps them out of the shell's history."""
    if not (secret := os.environ.get(variable)):
        raise typer.BadParameter("that variable is not set", param_hint=option)
    return secret


def interrupt_on_sigterm() -> None:
    """Treats SIGTERM and SIGHUP as Ctrl-C, so that a cancelled CI job or a closed terminal cleans up too."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Under nohup, it carries on.
        signal.signal(signal.SIGHUP, signal.default_int_handler)


def config_of(settings: list[str] | None) -> dict[str, dict[str, Any]] | None:
    """The values of `--set`. A param is JSON where it reads as JSON, and else text."""
    config: dict[str, dict[str, Any]] = {}
    for setting in settings or ():
        name, equals, text = setting.partition("=")
        group, _, key = name.strip().partition(".")
        if not (equals and key and group in ("models", "prompts", "params")):
            raise ShipworthyError(f"--set {name}: write models.KEY=VALUE, prompts.KEY=VALUE or params.KEY=VALUE.")
        if key in config.get(group, {}):
            raise ShipworthyError(f"--set {group}.{key} is given twice. Give each key one value.")
        text = _read(name, Path(text[1:])) if text.startswith("@") and group != "models" else text
        config.setdefault(group, {})[key] = _param(text) if group == "params" else text
    return config or None


def label_of(settings: list[str] | None, label: str | None) -> str | None:
    """The user's name for an override. Without one, values that are read from files are named after those."""
    if label or not any("=@" in setting for setting in settings or ()):
        return label
    return " ".join(", ".join(each.partition(".")[2].replace("=@", "=", 1) for each in settings or ()).split())[:200]


def _read(name: str, file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        cause = getattr(error, "strerror", "it is not UTF-8")
        raise ShipworthyError(f"--set {name}: cannot read {file}: {cause}.") from None


def _param(text: str) -> Any:
    try:
        return json.loads(text.lower() if text.lower() in ("true", "false") else text, parse_constant=str)
    except ValueError:
        return text


def edits_of(**given: str | None) -> dict[str, Any]:
    return {name: json_or_text(text) for name, text in given.items() if text is not None}
