"""An agent's draft: edited in place, and frozen into a version when it is tested or published.

It is kept as edits on top of a version, so publishing it never undoes what else went live meanwhile.
"""

from dataclasses import asdict, dataclass, field
from typing import Any

from models.schemas.agents import PARTS, DraftChange, DraftView, VersionSpec
from models.schemas.targets import HttpTarget, PromptTarget, given_headers
from models.tables.agents import Agent, AgentVersion
from scoring.values import MISSING, json_equal
from services.agents import endpoints, versions
from services.agents.versions import CONTENT
from services.core.caller import Caller
from services.core.errors import Conflict, Forbidden, Invalid
from services.core.secrets import decrypt, encrypt


@dataclass
class Edits:
    # None follows the live version.
    based_on: int | None = None
    # Those of PARTS that are replaced whole.
    parts: dict[str, Any] = field(default_factory=dict)
    # By keys such as `prompts.system`.
    values: dict[str, Any] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)
    # Those given with the edited target: None if it came without any, and empty if they are to be removed.
    encrypted_headers: str | None = None

    @classmethod
    def of(cls, agent: Agent) -> "Edits":
        return cls(**(agent.draft or {}))

    def applied_to(self, base: AgentVersion) -> dict[str, Any]:
        config: dict[str, dict[str, Any]] = {group: {} for group in base.config}
        for name, value in (flat(base.config) | self.values).items():
            if name not in self.removed:
                group, _, key = name.partition(".")
                config[group][key] = value
        return base.model_dump(include=CONTENT) | self.parts | {"config": config}

    def store(self, agent: Agent, base: AgentVersion) -> None:
        """Keep only the edits that `base` does not hold already."""
        held = flat(base.config)
        self.values = {name: value for name, value in self.values.items() if _differ(value, held.get(name, MISSING))}
        self.removed = [name for name in self.removed if name in held]
        self.parts = {
            name: value
            for name, value in self.parts.items()
            if _differ(value, getattr(base, name)) or (name == "target" and self.encrypted_headers is not None)
        }
        if self.based_on == agent.live:
            self.based_on = None
        agent.draft = None if self == Edits() else asdict(self)


def _differ(one: Any, other: Any) -> bool:
    return one is MISSING or other is MISSING or not json_equal(one, other)


def flat(config: dict[str, Any]) -> dict[str, Any]:
    return {f"{group}.{key}": value for group, values in config.items() for key, value in values.items()}


def changes_from(version: AgentVersion, content: dict[str, Any]) -> list[str]:
    old, new = flat(version.config), flat(content["config"])
    keys = [name for name in old | new if _differ(old.get(name, MISSING), new.get(name, MISSING))]
    return [name for name in PARTS if _differ(getattr(version, name), content[name])] + keys


def follow(agent: Agent, live: AgentVersion) -> None:
    """Drop the edits that the newly live version holds, so that they do not come back after a rollback."""
    edits = Edits.of(agent)
    if edits.based_on in (None, live.number):
        edits.store(agent, live)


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
    if edits.encrypted_headers is None:
        return False
    endpoint = await endpoints.lasting_endpoint(caller.db, live)
    return endpoint is not None and decrypt(endpoint.encrypted_headers) != decrypt(edits.encrypted_headers)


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
    await versions.store_tool_headers(caller.db, agent.id, change.tools)
    return await view(caller, agent)


def _edit_headers(edits: Edits, target: HttpTarget | PromptTarget) -> None:
    if (headers := given_headers(target)) is not None:
        edits.encrypted_headers = encrypt(headers) or ""
    elif getattr(target, "url", None) != edits.parts.get("target", {}).get("url"):
        edits.encrypted_headers = None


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
            await endpoints.set_address(caller.db, version, inherited.url, decrypt(inherited.encrypted_headers))
    elif url := edits.parts["target"].get("url"):
        version.target = version.target | {"url": url}
        headers = None if edits.encrypted_headers is None else decrypt(edits.encrypted_headers)
        await endpoints.set_address(caller.db, version, url, headers)
