"""`shipworthy models`, `shipworthy tokens`, `shipworthy people` and `shipworthy webhooks`."""

from itertools import islice
from typing import Annotated, Any

import typer

from shipworthy.cli.app import AsJson, IfMatch, client, command_group, lasting_client, secret_in
from shipworthy.cli.catalog import catalog_group
from shipworthy.cli.output import say, show, show_all
from shipworthy.errors import ShipworthyError

ROLES = "viewer, member, admin or builder."
KeyEnv = Annotated[str | None, typer.Option(help="The environment variable that holds the key.")]
Price = Annotated[float | None, typer.Option(help="USD per million tokens.")]
Events = Annotated[list[str] | None, typer.Option("--event", help="Such as run.failed; give it once for each.")]

models = catalog_group(
    "models",
    "Register the models that judges and agents use.",
    "name",
    "model",
    "api_base",
    "input_price",
    "output_price",
)


@models.command()
def create(
    name: str,
    model: Annotated[str, typer.Argument(help="litellm's name for it, such as openai/gpt-5.4-mini.")],
    api_base: str | None = None,
    api_key_env: KeyEnv = None,
    input_price: Price = None,
    cached_input_price: Price = None,
    output_price: Price = None,
    as_json: AsJson = False,
) -> None:
    """Register a model."""
    key = secret_in(api_key_env, "--api-key-env") if api_key_env else None
    prices = {"input_price": input_price, "cached_input_price": cached_input_price, "output_price": output_price}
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
    cached_input_price: Price = None,
    output_price: Price = None,
    as_json: AsJson = False,
) -> None:
    """Change some settings of a model. Its key stays, unless its provider or its --api-base changes."""
    if api_key_env and remove_key:
        raise ShipworthyError("Give --api-key-env or --remove-key, not both.")
    prices = {"input_price": input_price, "cached_input_price": cached_input_price, "output_price": output_price}
    given = {"model": model, "api_base": api_base, **prices}
    changes: dict[str, Any] = {field: value for field, value in given.items() if value is not None}
    if api_key_env or remove_key:
        changes["api_key"] = secret_in(api_key_env, "--api-key-env") if api_key_env else None
    if remove_options:
        changes["options"] = {}
    show(client().models.change(name, **changes), as_json)


tokens = command_group("tokens", "Issue and revoke tokens.")


@tokens.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """List the environment's tokens."""
    show_all(client().tokens.list(), as_json, "id", "name", "role", "owner", "revoked_at")


@tokens.command("create")
def create_token(
    name: str,
    role: Annotated[str, typer.Option(help=ROLES)] = "member",
    as_json: AsJson = False,
) -> None:
    """Issue a token. It is shown this once."""
    show(client().tokens.create(name, role), as_json)


@tokens.command()
def revoke(token_id: int, as_json: AsJson = False) -> None:
    """Revoke a token, by its id."""
    show(client().tokens.revoke(token_id), as_json)


people = command_group("people", "Invite people, and change or end their roles.")
Person = Annotated[str, typer.Argument(help="Their email, or their id.")]


def _id_of(person: str) -> int:
    for each in client().people.list():
        if person.strip().lower() in (each["email"], str(each["id"])):
            return each["id"]
    raise ShipworthyError(f"{person!r} has no role here. `shipworthy people list` shows who has.")


@people.command("list")
def list_people(as_json: AsJson = False) -> None:
    """List the people who have a role here."""
    show_all(client().people.list(), as_json, "id", "name", "email", "role", "tokens")


@people.command()
def invite(
    name: Annotated[str, typer.Argument(help="Whom it is for.")],
    role: Annotated[str, typer.Option(help=ROLES)] = "member",
    as_json: AsJson = False,
) -> None:
    """Print a link to send them. It works once, for 7 days."""
    show(lasting_client().people.invite(name, role), as_json)


@people.command()
def invitations(as_json: AsJson = False) -> None:
    """List the open invitations."""
    show_all(client().people.invitations(), as_json, "id", "name", "role", "expires_at")


@people.command()
def withdraw(invitation: int) -> None:
    """Withdraw an invitation, by its id."""
    client().people.withdraw(invitation)
    say(f"Invitation {invitation} is withdrawn.")


@people.command()
def set_role(person: Person, role: Annotated[str, typer.Argument(help=ROLES)], as_json: AsJson = False) -> None:
    """Change someone's role. Their tokens that give more are revoked."""
    show(client().people.set_role(_id_of(person), role), as_json)


@people.command()
def reset_link(person: Person, as_json: AsJson = False) -> None:
    """Print a link with which they choose a new password."""
    show(lasting_client().people.reset_link(_id_of(person)), as_json)


@people.command("remove")
def remove_person(person: Person) -> None:
    """End someone's role here, and revoke their tokens."""
    client().people.remove(_id_of(person))
    say(f"{person} has no role here now.")


webhooks = command_group("webhooks", "Tell other systems of runs, holds and experiments.")


@webhooks.command("list")
def list_webhooks(as_json: AsJson = False) -> None:
    """List the webhooks."""
    show_all(lasting_client().webhooks.list(), as_json, "name", "url", "events", "problem")


@webhooks.command("create")
def create_webhook(name: str, url: str, events: Events = None, as_json: AsJson = False) -> None:
    """Add a webhook, by default for runs, holds and alerts. Its secret is shown this once."""
    show(lasting_client().webhooks.create(name, url, events), as_json)


@webhooks.command("show")
def show_webhook(name: str, as_json: AsJson = False) -> None:
    """Show a webhook."""
    show(lasting_client().webhooks.get(name), as_json)


@webhooks.command("change")
def change_webhook(
    name: str, url: str | None = None, events: Events = None, if_match: IfMatch = None, as_json: AsJson = False
) -> None:
    """Give a webhook another URL, or other events."""
    show(lasting_client().webhooks.change(name, url, events or None, etag=if_match), as_json)


@webhooks.command()
def remove(name: str) -> None:
    """Remove a webhook, with its deliveries."""
    lasting_client().webhooks.remove(name)


@webhooks.command()
def renew_secret(name: str, as_json: AsJson = False) -> None:
    """Sign with a new secret from now on."""
    show(lasting_client().webhooks.renew_secret(name), as_json)


@webhooks.command()
def ping(name: str) -> None:
    """Send a `ping` event."""
    lasting_client().webhooks.ping(name)


@webhooks.command()
def deliveries(
    name: str, status: str | None = None, limit: Annotated[int, typer.Option(min=1)] = 50, as_json: AsJson = False
) -> None:
    """List the newest deliveries."""
    found = islice(lasting_client().webhooks.deliveries(name, status), limit)
    show_all(found, as_json, "id", "event", "status", "attempts", "last_result", "next_attempt_at")


@webhooks.command()
def retry(name: str, delivery: int, as_json: AsJson = False) -> None:
    """Send a delivery again now."""
    show(lasting_client().webhooks.retry(name, delivery), as_json)
