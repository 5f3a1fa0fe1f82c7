"""A test of "better or worse" that may be looked at after every item."""

from dataclasses import asdict, dataclass, field
from math import exp, log1p
from typing import Any, Literal

STAKES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
WEALTH_TO_STOP = 40
"""Between equal agents each direction gets there at most once in 40 times: 5% for the two together."""


def _opening_wealth() -> list[float]:
    return [0.0] * len(STAKES)


@dataclass(slots=True)
class Bets:
    """Testing by betting (Waudby-Smith and Ramdas 2024, JRSS B 86:1), with an even mix of fixed stakes.

    Add items in a random order that was fixed beforehand, never in the order in which they finish.
    Once there is a verdict, nothing changes: `items` is how many it took. Wealth is kept as its logarithm.
    """

    # How many such tests are made side by side. Each then needs that many times the wealth.
    tests: int = 1
    items: int = 0
    verdict: Literal["better", "worse"] | None = None
    on_better: list[float] = field(default_factory=_opening_wealth)
    on_worse: list[float] = field(default_factory=_opening_wealth)

    def add(self, difference: float) -> None:
        if not -1 <= difference <= 1:
            raise ValueError(f"A difference of pass rates lies between -1 and 1, but this is {difference}.")
        if self.verdict:
            return
        self.items += 1
        if not difference:
            return
        self.on_better = _settle(self.on_better, difference)
        self.on_worse = _settle(self.on_worse, -difference)
        if self._has_won(self.on_better):
            self.verdict = "better"
        elif self._has_won(self.on_worse):
            self.verdict = "worse"

    def _has_won(self, log_wealth: list[float]) -> bool:
        return sum(map(exp, log_wealth)) / len(STAKES) >= WEALTH_TO_STOP * self.tests

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, state: dict[str, Any] | None) -> "Bets":
        return cls(**(state or {}))


def _settle(log_wealth: list[float], gain: float) -> list[float]:
    return [wealth + log1p(stake * gain) for wealth, stake in zip(log_wealth, STAKES, strict=True)]
