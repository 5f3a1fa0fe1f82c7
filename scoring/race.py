"""Racing variants: all take the same items in the same random order, and one drops out once another has beaten it.

Each ordered pair of variants has a betting test (Waudby-Smith and Ramdas 2024), whose stake follows the gains so far.
The best variant is dropped only if one of the others wins against it, so each test gets that share of the 5%.
"""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import permutations
from math import log, log1p
from typing import Any

ERROR_RATE = 0.05
HIGHEST_STAKE = 0.75
# Stands for the squares of gains that are yet to be seen, so that the first stakes are small.
_DOUBT = 0.25


def _gain(own: float, other: float) -> float:
    """A variant must not win by going unscored where it would do badly. If the other is unscored, this is NaN."""
    return (own if own == own else 0.0) - other


@dataclass
class Race:
    """Variants are known by their numbers, from 0. It can be stored as JSON."""

    variants: int
    items: int = 0
    # For each pair that has met, as "winner loser": the sum of gains, of their squares, and the logarithm of wealth.
    bets: dict[str, list[float]] = field(default_factory=dict)
    # Each as (the variant, the one that beat it, after how many items).
    dropped: list[list[int]] = field(default_factory=list)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Race":
        return cls(**deepcopy(dict(stored)))

    @property
    def running(self) -> list[int]:
        out = {variant for variant, _, _ in self.dropped}
        return [variant for variant in range(self.variants) if variant not in out]

    def add(self, grades: Mapping[int, Sequence[float]]) -> None:
        """For each running variant, its grades from 0 to 1 on the next items. NaN stands for no grade."""
        for row in zip(*grades.values(), strict=True):
            if len(running := self.running) > 1:
                self._add_item(
                    {variant: grade for variant, grade in zip(grades, row, strict=True) if variant in running}
                )

    def _add_item(self, grades: Mapping[int, float]) -> None:
        self.items += 1
        needed = log((self.variants - 1) / ERROR_RATE)
        wins = [
            pair
            for pair in permutations(grades, 2)
            if self._bet(pair, _gain(grades[pair[0]], grades[pair[1]])) >= needed
        ]
        for winner, loser in wins:
            # One that has just dropped out beats nobody, so a circle of wins always leaves a variant in.
            if {winner, loser} <= set(self.running):
                self.dropped.append([loser, winner, self.items])

    def _bet(self, pair: tuple[int, ...], gain: float) -> float:
        bet = self.bets.setdefault(f"{pair[0]} {pair[1]}", [0.0, 0.0, 0.0])
        if gain and gain == gain:
            gain, (total, squares, wealth) = max(-1.0, min(1.0, gain)), bet
            stake = max(0.0, min(HIGHEST_STAKE, total / (squares + _DOUBT)))
            bet[:] = total + gain, squares + gain * gain, wealth + log1p(stake * gain)
        return bet[2]
