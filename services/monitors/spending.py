"""What a monitor's model calls have cost, and whether it may make more."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from models.enums import SkipReason
from models.tables.base import now
from models.tables.monitors import Backfill, Monitor
from services.core.database import Session, sql

_ADD = """
    INSERT INTO monitor_spending AS spent (monitor_id, day, cost, priced, unpriced)
    VALUES (:monitor, :day, :cost, :priced, :unpriced) ON CONFLICT (monitor_id, day) DO UPDATE
    SET cost = spent.cost + :cost, priced = spent.priced + :priced, unpriced = spent.unpriced + :unpriced
"""
_ADD_TO_BACKFILL = """
    UPDATE backfills SET cost = cost + :cost, priced = priced + :priced, unpriced = unpriced + :unpriced WHERE id = :id
"""


class Budget(NamedTuple):
    """A day's or a backfill's. `priced` and `unpriced` count the runs whose cost is known, and the others."""

    limit: float | None
    cost: float = 0
    priced: int = 0
    unpriced: int = 0

    @classmethod
    def of(cls, backfill: Backfill) -> "Budget":
        return cls(backfill.max_cost, backfill.cost, backfill.priced, backfill.unpriced)

    @property
    def refusal(self) -> SkipReason | None:
        """Why no more models may be called. A limit cannot be kept once a cost is unknown."""
        if self.limit is None:
            return None
        return "cost_limit" if self.cost >= self.limit else "cost_unknown" if self.unpriced else None

    def runs_at_once(self, most: int) -> int:
        """Fewer as the limit comes near, so that the calls in flight pass it by about one run's cost at most."""
        if self.limit is None or (self.priced and not self.cost):
            return most
        affordable = (self.limit - self.cost) * self.priced / self.cost if self.priced else 1
        return int(max(1, min(most, self.priced, affordable / 2)))


def _today() -> date:
    return now().date()


async def budget_today(db: Session, monitor: Monitor) -> Budget:
    query = "SELECT cost, priced, unpriced FROM monitor_spending WHERE monitor_id = :monitor AND day = :day"
    spent = (await sql(db, query, monitor=monitor.id, day=_today())).first()
    return Budget(monitor.daily_cost_limit, *(spent or ()))


async def add(db: Session, monitor_id: int, backfill_id: int | None, costs: Sequence[float | None]) -> None:
    """`costs` has one entry for each run on which models were called."""
    known = [cost for cost in costs if cost is not None]
    sums = {"cost": float(sum(known)), "priced": len(known), "unpriced": len(costs) - len(known)}
    if costs and backfill_id is None:
        await sql(db, _ADD, monitor=monitor_id, day=_today(), **sums)
    elif costs:
        await sql(db, _ADD_TO_BACKFILL, id=backfill_id, **sums)


async def usual_cost(db: Session, monitor_id: int) -> float | None:
    """Of one run, on the last day on which any was priced."""
    query = "SELECT cost / priced FROM monitor_spending WHERE monitor_id = :id AND priced > 0 ORDER BY day DESC LIMIT 1"
    return (await sql(db, query, id=monitor_id)).scalar()
