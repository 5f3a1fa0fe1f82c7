"""What the lists of a form offer."""

from models.tables.base import Named
from services.caller import page_of
from web.visits import EVERYTHING, PageVisit


async def names(visit: PageVisit, table: type[Named]) -> list[str]:
    return sorted((await page_of(visit.caller, table, EVERYTHING, lambda row: row.name)).items)
