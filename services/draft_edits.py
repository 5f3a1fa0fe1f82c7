"""A draft is kept as edits on top of a version, so publishing it never undoes what else went live meanwhile."""

from dataclasses import asdict, dataclass, field
from typing import Any

from models.tables.agents import Agent, AgentVersion
from scoring.values import MISSING, json_equal
from services.versions import CONTENT

PARTS = ("target", "image", "capabilities", "tools")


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
    sealed_headers: str | None = None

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
            if _differ(value, getattr(base, name)) or (name == "target" and self.sealed_headers is not None)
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
    """After `live` went live. An edit that it holds is spent, and must not come back after a rollback."""
    edits = Edits.of(agent)
    if edits.based_on in (None, live.number):
        edits.store(agent, live)
