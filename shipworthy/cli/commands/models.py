"""`shipworthy models`."""

import os
from typing import Annotated

import typer

from shipworthy.cli.app import AsJson, client, described
from shipworthy.cli.output import show, show_all

models = described("models", "Register the models that judges and agents use.")


@models.command("list")
def list_models(as_json: AsJson = False) -> None:
    """List the registered models."""
    show_all(client().models.list(), as_json, "name", "model", "api_base", "input_price", "output_price")


@models.command()
def create(
    name: str,
    model: Annotated[str, typer.Argument(help="litellm's name for it, such as openai/gpt-4o-mini.")],
    api_base: str | None = None,
    api_key_env: Annotated[str | None, typer.Option(help="The environment variable that holds the key.")] = None,
    input_price: Annotated[float | None, typer.Option(help="USD per million tokens.")] = None,
    output_price: Annotated[float | None, typer.Option(help="USD per million tokens.")] = None,
    as_json: AsJson = False,
) -> None:
    """Register a model."""
    key = os.environ.get(api_key_env or "")
    if api_key_env and not key:
        raise typer.BadParameter("that variable is not set", param_hint="--api-key-env")
    prices = {"input_price": input_price, "output_price": output_price}
    show(client().models.create(name, model, api_base=api_base, api_key=key, **prices), as_json)
