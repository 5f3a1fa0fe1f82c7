"""The Typer application, and what its commands share."""

import json
import os
import signal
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

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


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


@cache
def noun(name: str) -> typer.Typer:
    """The group of `shipworthy NAME ...`. Any module may add verbs to it."""
    group = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
    app.add_typer(group, name=name)
    return group


def described(name: str, summary: str) -> typer.Typer:
    noun(name).info.help = summary
    return noun(name)


@cache
def client() -> "Client":
    """Like `shipworthy run`, it starts a server if none is running, for as long as the command takes."""
    from shipworthy.running.server import connected

    return cleanup.enter_context(connected())


def lasting_client() -> "Client":
    """For work that outlasts the command, or that needs an agent to be hosted."""
    from shipworthy.client import Client

    return Client()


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
    """So that a cancelled CI job, or a closed terminal, cleans up as Ctrl-C does."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Under nohup, it carries on.
        signal.signal(signal.SIGHUP, signal.default_int_handler)
