"""`shipworthy webhooks`."""

from itertools import islice
from typing import Annotated

import typer

from shipworthy.cli.app import AsJson, described, lasting_client
from shipworthy.cli.options import IfMatch
from shipworthy.cli.output import show, show_all

webhooks = described("webhooks", "Tell other systems of runs, holds and experiments.")

Events = Annotated[list[str] | None, typer.Option("--event", help="Such as run.failed; give it once for each.")]


@webhooks.command("list")
def list_webhooks(as_json: AsJson = False) -> None:
    """List the webhooks."""
    show_all(lasting_client().webhooks.list(), as_json, "name", "url", "events")


@webhooks.command()
def create(name: str, url: str, events: Events = None, as_json: AsJson = False) -> None:
    """Add a webhook, by default for runs and holds. Its secret is shown this once."""
    show(lasting_client().webhooks.create(name, url, events), as_json)


@webhooks.command("show")
def show_webhook(name: str, as_json: AsJson = False) -> None:
    """Show a webhook."""
    show(lasting_client().webhooks.get(name), as_json)


@webhooks.command()
def change(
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
