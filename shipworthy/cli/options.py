"""Options that several commands share."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from shipworthy.errors import ShipworthyError

Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="As in models.main=gpt-4o, or prompts.system=@file. May repeat."),
]
StopEarly = Annotated[bool, typer.Option("--stop-early", help="End once the comparison with the baseline is settled.")]
Branch = Annotated[str | None, typer.Option(help="By default as CI or git says. Only `main` changes what others see.")]
MaxCost = Annotated[float | None, typer.Option(min=1e-9, max=1e9, metavar="USD", help="Start no call after this much.")]
IfMatch = Annotated[
    str | None, typer.Option(metavar="ETAG", help="The etag that `show` gave. Refuse if it has changed since.")
]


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
