"""Has a figure of production moved? A test that holds however often it is looked at, and needs no known level.

While nothing changes, a new value's rank among all earlier ones is uniform, whatever their distribution (Vovk's
conformal test martingales). We bet that ranks crowd at one end. Each value brings a little new money, as in the
Shiryaev-Roberts procedure, so that a late change is found too. A month's money adds up to 1, so by Ville's inequality
it grows to 20 in at most one steady month in 20, at any volume.
"""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field
from math import log
from random import Random
from statistics import fmean
from typing import Literal, NamedTuple

MONTH = 30 * 86_400
WEALTH_TO_ALERT = 20
# Each bet: that the ranks in this outer share of all come with this chance instead. Slight shifts win none of them.
_BETS = ((0.001, 0.02), (0.005, 0.06), (0.02, 0.12), (0.05, 0.2), (0.1, 0.3), (0.2, 0.42), (0.35, 0.58), (0.55, 0.8))
_TAILS = [tail for tail, _ in _BETS]
# What each bet's wealth is multiplied by, for a rank that lies in the tails from this index on.
_PAYOFFS = [
    [chance / tail if index >= first else (1 - chance) / (1 - tail) for index, (tail, chance) in enumerate(_BETS)]
    for first in range(len(_BETS) + 1)
]
# Half of a month's money goes to about this many of its first values.
_EARLY = 1000
# How far back the start of a change is looked for.
MOST_RECENT = 300
# The odds on being back to normal at which an incident ends.
_ODDS_TO_END = 1000

SESSION_SECONDS = 300
_MOST_SESSIONS = 2000

Event = Literal["worsened", "recovered"]


class Value(NamedTuple):
    # Higher is worse.
    badness: float
    run_id: str


@dataclass
class Shift:
    """A change for the worse, until it is over. Values from `cut` up are the bad ones."""

    before: float
    after: float
    values: int
    worst_runs: list[str]
    cut: float
    # The share of bad values before it, and the share that they must fall clearly below for it to end.
    usual: float
    raised: float
    log_odds: float = 0


@dataclass
class Detector:
    """Follows one figure. Pydantic can store it as JSON."""

    # How many figures are followed side by side. Each then needs that many times the wealth.
    figures: int = 1
    # The values of normal times, to two digits, with how often each came; and their exact sum.
    levels: list[float] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)
    total: float = 0
    recent: list[Value] = field(default_factory=list)
    on_worse: list[float] = field(default_factory=lambda: [0.0] * len(_BETS))
    on_better: list[float] = field(default_factory=lambda: [0.0] * len(_BETS))
    month_began: float = 0
    in_month: int = 0
    shift: Shift | None = None

    @property
    def usual(self) -> float | None:
        return self.total / sum(self.counts) if self.counts else None

    def learn(self, badness: float, times: int = 1) -> int:
        """Count a value as normal, without a bet, or take it back. Returns its index in `levels`."""
        level = _level(badness)
        index = bisect_left(self.levels, level)
        if self.levels[index : index + 1] != [level]:
            self.levels.insert(index, level)
            self.counts.insert(index, 0)
        self.counts[index] += times
        self.total += badness * times
        return index

    def add(self, value: Value, at: float, random: Random) -> Event | None:
        """`at` is the time in seconds. `random` breaks ties between equal values."""
        self.recent.append(value)
        del self.recent[:-MOST_RECENT]
        if self.shift:
            return self._follow(self.shift, value.badness)
        index = self.learn(value.badness)
        rank = (sum(self.counts[index + 1 :]) + random.random() * self.counts[index]) / sum(self.counts)
        money = self._new_money(at) / len(_BETS)
        self.on_worse, self.on_better = _settle(self.on_worse, money, rank), _settle(self.on_better, money, 1 - rank)
        if sum(self.on_worse) >= WEALTH_TO_ALERT * self.figures:
            return self._open()
        if sum(self.on_better) >= WEALTH_TO_ALERT * self.figures:
            self._rise()
        return None

    def _new_money(self, at: float) -> float:
        if at - self.month_began >= MONTH:
            self.month_began, self.in_month = at, 0
        self.in_month += 1
        return _money_left(self.in_month - 1) - _money_left(self.in_month)

    def _open(self) -> Event | None:
        """The values since the change began are taken out of what is normal."""
        since, cut = self._onset(1)
        self._clear_bets()
        if not since:
            return None
        for value in since:
            self.learn(value.badness, -1)
        bad = [value for value in since if _level(value.badness) >= cut]
        usual = (sum(self.counts[bisect_left(self.levels, cut) :]) + 0.5) / (sum(self.counts) + 1)
        raised = usual + min(0.1, max(len(bad) / len(since) - usual, 0.02) / 2, (1 - usual) / 2)
        worst = [value.run_id for value in sorted(bad, key=lambda value: value.badness)[:-11:-1]]
        after = fmean(value.badness for value in since)
        self.shift, self.recent = Shift(self.usual or 0, after, len(since), worst, cut, usual, raised), since
        return "worsened"

    def _rise(self) -> None:
        """A better level is the normal one from now on, so that a fall from it is noticed.

        That forgets all history, so the values must show it by themselves: luck in breaking ties can win the bets too.
        """
        since, _ = self._onset(-1, odds=WEALTH_TO_ALERT)
        self._clear_bets()
        if since:
            self._start_from(since)

    def accept(self) -> None:
        """End a shift by taking its latest values for the normal ones."""
        self._start_from(self.recent)

    def _start_from(self, values: list[Value]) -> None:
        self.levels, self.counts, self.total, self.recent, self.shift = [], [], 0, [], None
        for value in values:
            self.learn(value.badness)

    def _follow(self, shift: Shift, badness: float) -> Event | None:
        """Page's CUSUM test of the usual share of bad values against the raised one."""
        is_bad = _level(badness) >= shift.cut
        ratio = shift.usual / shift.raised if is_bad else (1 - shift.usual) / (1 - shift.raised)
        shift.log_odds = max(0, shift.log_odds + log(ratio))
        if shift.log_odds < log(_ODDS_TO_END):
            return None
        self.shift, self.recent = None, []
        return "recovered"

    def _clear_bets(self) -> None:
        self.on_worse, self.on_better = [0.0] * len(_BETS), [0.0] * len(_BETS)

    def _onset(self, sign: int, odds: float = 1) -> tuple[list[Value], float]:
        """The latest values, and the level, that most set themselves apart: upwards for `sign` 1, else downwards.

        There are none unless a change explains them `odds` times better than no change does.
        """
        everything, latest = sum(self.counts), [_level(value.badness) * sign for value in reversed(self.recent)]
        best = (log(odds), 0, 0.0)
        for cut in Counter(latest):
            beyond = sum(count for level, count in zip(self.levels, self.counts, strict=True) if level * sign >= cut)
            hits = 0
            for length, level in enumerate(latest[: everything - 1], 1):
                hits += level >= cut
                if level >= cut and hits * everything > beyond * length:
                    fit = _fit(hits, length) + _fit(beyond - hits, everything - length) - _fit(beyond, everything)
                    best = max(best, (fit, length, cut))
        return self.recent[len(self.recent) - best[1] :], best[2] * sign


@dataclass
class Sessions:
    """One bad conversation is one bad value, and not twenty: a session's runs of five minutes count as their mean."""

    # By session, the oldest first: when its first run began, the sum and the count of its values, and the worst one.
    waiting: dict[str, tuple[float, float, int, Value]] = field(default_factory=dict)

    def add(self, value: Value, session: str | None, at: float) -> list[Value]:
        """The values that are ready to count."""
        if session is None:
            return [value]
        began, total, count, worst = self.waiting.get(session, (at, 0.0, 0, value))
        self.waiting[session] = began, total + value.badness, count + 1, max(worst, value)
        return [self._take(next(iter(self.waiting)))] if len(self.waiting) > _MOST_SESSIONS else []

    def due(self, at: float) -> list[Value]:
        over = [session for session, (began, *_) in self.waiting.items() if began + SESSION_SECONDS <= at]
        return [self._take(session) for session in over]

    def _take(self, session: str) -> Value:
        _, total, count, worst = self.waiting.pop(session)
        return Value(total / count, worst.run_id)


def _level(badness: float) -> float:
    return float(f"{badness:.2g}")


def _money_left(values: int) -> float:
    """It falls from 1 towards 0, so slowly that the millionth value of a month still brings some."""
    return 1 / (1 + log(1 + values / _EARLY))


def _settle(wealth: list[float], money: float, rank: float) -> list[float]:
    return [(each + money) * payoff for each, payoff in zip(wealth, _PAYOFFS[bisect_left(_TAILS, rank)], strict=True)]


def _fit(hits: int, trials: int) -> float:
    """The log-likelihood of these hits at their own rate."""
    return sum(count * log(count / trials) for count in (hits, trials - hits) if count)
