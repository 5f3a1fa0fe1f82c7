"""`shipworthy models`."""

from typing import Annotated, Any

import typer

from shipworthy.cli.app import AsJson, client, described, secret_in
from shipworthy.cli.output import show, show_all
from shipworthy.errors import ShipworthyError

models = described("models", "Register the models that judges and agents use.")
KeyEnv = Annotated[str | None, typer.Option(help="The environment variable that holds the key.")]
Price = Annotated[float | None, typer.Option(help="USD per million tokens.")]


@models.command("list")
def list_models(as_json: AsJson = False) -> None:
    """List the registered models."""
    show_all(client().models.list(), as_json, "name", "model", "api_base", "input_price", "output_price")


@models.command()
def create(
    name: str,
    model: Annotated[str, typer.Argument(help="litellm's name for it, such as openai/gpt-4o-mini.")],
    api_base: str | None = None,
    api_key_env: KeyEnv = None,
    input_price: Price = None,
    output_price: Price = None,
    as_json: AsJson = False,
) -> None:
    """Register a model."""
    key = secret_in(api_key_env, "--api-key-env") if api_key_env else None
    prices = {"input_price": input_price, "output_price": output_price}
    show(client().models.create(name, model, api_base=api_base, api_key=key, **prices), as_json)


@models.command()
def change(
    name: str,
    model: Annotated[str | None, typer.Option(help="litellm's name for it.")] = None,
    api_base: str | None = None,
    api_key_env: KeyEnv = None,
    remove_key: Annotated[bool, typer.Option("--remove-key", help="Remove the stored key.")] = False,
    remove_options: Annotated[bool, typer.Option("--remove-options", help="Remove the provider options.")] = False,
    input_price: Price = None,
    output_price: Price = None,
    as_json: AsJson = False,
) -> None:
    """Change some settings of a model. Its key stays, unless its provider or its --api-base changes."""
    if api_key_env and remove_key:
        raise ShipworthyError("Give --api-key-env or --remove-key, not both.")
    given = {"model": model, "api_base": api_base, "input_price": input_price, "output_price": output_price}
    changes: dict[str, Any] = {field: value for field, value in given.items() if value is not None}
    if api_key_env or remove_key:
        changes["api_key"] = secret_in(api_key_env, "--api-key-env") if api_key_env else None
    if remove_options:
        changes["options"] = {}
    show(client().models.change(name, **changes), as_json)
