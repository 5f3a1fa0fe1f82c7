"""What evaluators are given of a dataset's item, and how a conversation test is laid out as one."""

from dataclasses import dataclass, field, replace
from typing import Any

from models.schemas.datasets import ItemContent
from scoring.evaluators.checks import substance
from scoring.mapping import ItemMapping
from scoring.scores import Case
from scoring.simulated_user import Brief, UserSettings, brief_in
from scoring.values import canonical

# The extras of an item that is the copy of a case.
_VALUES, _KEY = "case_values", "case_key"
KIND = "tests"
MODES = {"simulated": "simulated", "conversation": "replay", "live": "live"}
# The two evaluators of a test run: the checks that are rules, and those that make a call.
RULES, CRITERIA = "checks", "criteria"


def case_of(mapping: ItemMapping, item: ItemContent, output: Any, details: dict[str, Any]) -> Case:
    """`details` are those that are stored with the run."""
    case = mapping.case(item.input, item.expected, item.metadata, output)
    case.values = item.extras.get(_VALUES, case.values)
    case.transcript, case.rounds = details.get("transcript", ()), details.get("rounds", 0)
    case.usage, case.is_simulated = details.get("usage", ()), "simulation" in details
    case.state, case.state_changes = details.get("state"), details.get("state_changes", ())
    return case


def as_item(case: Case, key: str) -> ItemContent:
    """An item that gives this case again with no mapping, and that remembers the key which its labels go by."""
    return ItemContent(case.input, case.expected, extras={_VALUES: case.values, _KEY: key})


def key_of_copy(item: ItemContent) -> str | None:
    return item.extras.get(_KEY)


@dataclass
class Scenario:
    mode: str
    says: list[str] = field(default_factory=list)
    checks: list[dict[str, Any]] = field(default_factory=list)
    tools: list[dict[str, Any]] = field(default_factory=list)
    ignore: list[str] = field(default_factory=list)
    recorded_holds: list[dict[str, Any]] = field(default_factory=list)
    # See `models.schemas.worlds`.
    world: dict[str, Any] | None = None
    state: dict[str, Any] = field(default_factory=dict)
    # A `SimulatedUser`, in place of `says`.
    user: dict[str, Any] | None = None

    @classmethod
    def of(cls, item: ItemContent) -> "Scenario":
        """That of a removed test has no mode and says nothing."""
        mode = (item.metadata or {}).get("mode", "")
        test = cls(mode, item.input or [], (item.expected or {}).get("checks", []), **item.extras)
        return replace(test, says=[], user=item.input | test.user) if test.user else test

    @property
    def user_settings(self) -> dict[str, Any] | None:
        return self.user and {name: self.user[name] for name in UserSettings.model_fields}

    @property
    def brief(self) -> dict[str, Any] | None:
        """As in a dataset of scenarios, this is the item's input."""
        return self.user and brief_in({name: self.user.get(name) for name in Brief.model_fields})

    @property
    def type(self) -> Any:
        return next(name for name, mode in MODES.items() if mode == self.mode)

    def item(self) -> ItemContent:
        extras: dict[str, Any] = {"tools": self.tools, "ignore": self.ignore, "recorded_holds": self.recorded_holds}
        extras |= {"world": self.world, "state": self.state, "user": self.user_settings}
        kept = {name: value for name, value in extras.items() if value}
        return ItemContent(self.brief or self.says, {"checks": self.checks}, {"mode": self.mode}, extras=kept)

    def demands(self) -> list[Any]:
        """All that decides a result. Renaming a test or a check changes none of it, and so clears no failure."""
        checks = sorted({canonical(substance(check)) for check in self.checks})
        world = [self.world["image"], self.state] if self.world else []
        return [self.mode, self._user_side(), checks, self.tools, sorted(self.ignore), self.recorded_holds, *world]

    def _user_side(self) -> Any:
        return [self.brief, self.user_settings] if self.user else self.says
