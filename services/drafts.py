"""An agent's draft: edited in place, and frozen into a version when it is tested or published."""

from typing import Any

from models.shapes.agents import HttpTarget, PromptTarget, VersionSpec, VersionView, given_headers
from models.shapes.drafts import DraftChange, DraftView
from models.tables.agents import Agent, AgentVersion
from scoring.values import json_equal
from services import endpoints, prompt_targets, releases, versions
from services.caller import Caller
from services.draft_edits import PARTS, Edits, changes_from, flat
from services.errors import Conflict, Forbidden, Invalid
from services.secrets import seal, unseal


async def _live(caller: Caller, agent: Agent) -> AgentVersion:
    if agent.live is None:
        raise Conflict(f"The agent {agent.name!r} has no version yet, and so no draft. Add a version first.")
    return await versions.find_version(caller.db, agent, agent.live)


async def _base(caller: Caller, agent: Agent, edits: Edits) -> AgentVersion:
    if edits.based_on is None:
        return await _live(caller, agent)
    return await versions.find_version(caller.db, agent, edits.based_on, field="based_on")


async def draft_content(caller: Caller, agent: Agent) -> dict[str, Any]:
    """What a version frozen from the draft would hold."""
    edits = Edits.of(agent)
    return edits.applied_to(await _base(caller, agent, edits))


async def _has_other_headers(caller: Caller, edits: Edits, live: AgentVersion) -> bool:
    if edits.sealed_headers is None:
        return False
    endpoint = await endpoints.lasting_endpoint(caller.db, live)
    return endpoint is not None and unseal(endpoint.sealed_headers) != unseal(edits.sealed_headers)


async def view(caller: Caller, agent: Agent) -> DraftView:
    live, content = await _live(caller, agent), await draft_content(caller, agent)
    changes = changes_from(live, content)
    fingerprint = await versions.fingerprint(caller.db, caller.environment_id, content)
    frozen = await versions.with_fingerprint(caller.db, agent, fingerprint) if changes else live
    if "target" not in changes and await _has_other_headers(caller, Edits.of(agent), live):
        changes.append("target.headers")
    return DraftView(
        **content,
        based_on=Edits.of(agent).based_on or live.number,
        changes=changes,
        version=frozen.number if frozen else None,
        fingerprint=fingerprint,
    )


def as_known_to(draft: DraftView, override: dict[str, Any], *configs: dict[str, Any]) -> DraftView:
    """The draft as the author of `override` took it to be, who had seen only `configs` and not the draft itself.

    It differs from the draft wherever saving the override would replace a value that its author never saw.
    """
    known = [flat(config) for config in (*configs, override)]
    config = {group: dict(values) for group, values in draft.config.items()}
    for name in flat(override):
        group, _, key = name.partition(".")
        if not any(json_equal(config[group].get(key), each.get(name)) for each in known):
            config[group][key] = known[0].get(name)
    return draft.model_copy(update={"config": config})


async def change_draft(caller: Caller, name: str, change: DraftChange) -> DraftView:
    given = change.model_dump(include=change.model_fields_set & set(PARTS), exclude={"target": {"headers"}})
    if given and caller.role != "admin":
        raise Forbidden("Only an admin may change this; a member may change the draft's config.", next(iter(given)))
    if "target" in given and change.target is None:
        raise Invalid("A draft needs a target.", "target")
    agent = await caller.find(Agent, name, locked=True)
    edits = Edits.of(agent)
    if "based_on" in change.model_fields_set:
        edits.based_on = change.based_on
    if change.target is not None:
        _edit_headers(edits, change.target)
    base = await _base(caller, agent, edits)
    _edit_config(edits, base, change)
    edits.parts = edits.parts | given
    checked = _checked(edits.applied_to(base))
    edits.parts = {part: checked[part] for part in edits.parts}
    edits.store(agent, base)
    await prompt_targets.store_headers(caller.db, agent.id, change.tools)
    return await view(caller, agent)


def _edit_headers(edits: Edits, target: HttpTarget | PromptTarget) -> None:
    if (headers := given_headers(target)) is not None:
        edits.sealed_headers = seal(headers) or ""
    elif getattr(target, "url", None) != edits.parts.get("target", {}).get("url"):
        edits.sealed_headers = None


def _edit_config(edits: Edits, base: AgentVersion, change: DraftChange) -> None:
    values = flat(change.config.model_dump())
    for index, name in enumerate(change.remove):
        if name not in flat(base.config) | edits.values:
            raise Invalid(f"The draft has no key {name!r}; name one as in `prompts.system`.", f"remove.{index}")
    edits.values = {name: value for name, value in (edits.values | values).items() if name not in change.remove}
    edits.removed = sorted(set(edits.removed) - values.keys() | set(change.remove))


def _checked(content: dict[str, Any]) -> dict[str, Any]:
    return versions.content_of(VersionSpec.model_validate(content))


async def discard_draft(caller: Caller, name: str) -> None:
    (await caller.find(Agent, name, locked=True)).draft = None


async def freeze_draft(caller: Caller, agent: Agent) -> AgentVersion:
    """The version that holds the draft: the live one if they are equal. The agent's row must be locked."""
    live, content = await _live(caller, agent), await draft_content(caller, agent)
    if not changes_from(live, content):
        return live
    version = await versions.freeze(caller, agent, _checked(content), await _base(caller, agent, Edits.of(agent)))
    # Trying a draft must not move a version that already has an address.
    if Edits.of(agent).parts.keys() & {"target", "image"} and not await endpoints.own_address(caller.db, version):
        await _give_address(caller, agent, version)
    return version


async def _give_address(caller: Caller, agent: Agent, version: AgentVersion) -> None:
    edits = Edits.of(agent)
    if "target" not in edits.parts:
        if inherited := await endpoints.lasting_endpoint(caller.db, await _base(caller, agent, edits)):
            await endpoints.set_address(caller.db, version, inherited.url, unseal(inherited.sealed_headers))
    elif url := edits.parts["target"].get("url"):
        version.target = version.target | {"url": url}
        headers = None if edits.sealed_headers is None else unseal(edits.sealed_headers)
        await endpoints.set_address(caller.db, version, url, headers)


async def publish(caller: Caller, name: str, fingerprint: str | None = None) -> VersionView:
    agent = await caller.find(Agent, name, locked=True)
    if fingerprint is not None and fingerprint != (await view(caller, agent)).fingerprint:
        raise Conflict("The draft has changed since you read it. Look at it again, then publish.", "fingerprint")
    version = await freeze_draft(caller, agent)
    if "target" in Edits.of(agent).parts:
        await _give_address(caller, agent, version)
    await releases.go_live(caller, agent, version, "publish")
    agent.draft = None
    return versions.view(agent, version)
