"""Fill empty answers: an experiment without evaluators, on a copy of the rows that no dataset list shows."""

from models.shapes.agents import Config
from models.shapes.labelling import NewFill
from models.tables.agents import Agent, AgentVersion
from models.tables.datasets import Dataset
from models.tables.experiments import Experiment
from scoring.mapping import ItemMapping
from scoring.values import digest
from services import evals, items, versions
from services.caller import Caller, save
from services.database import sql
from services.errors import Invalid, checking
from services.experiments import starting
from services.experiments.pinning import Selection


async def start_fill(caller: Caller, name: str, request: NewFill, key: str | None = None) -> Experiment:
    agent = await caller.find(Agent, name)
    asked = digest(["fill", name, request.model_dump()])
    if earlier := await starting.started_with(caller, key, asked):
        return earlier
    version = await versions.runnable_version(caller.db, agent, request.version)
    with checking("mapping"):
        ItemMapping(request.mapping)
    source = await caller.find(Dataset, request.dataset, field="dataset") if request.dataset else None
    # No name that a user can give has a slash.
    rows = Dataset(environment_id=caller.environment_id, name=f"fill/{starting.new_id()}", listed=False)
    await save(caller.db, rows)
    empty = await _copy_empty(caller, source, rows) if source else await _store_rows(caller, request, rows)
    if not empty:
        raise Invalid("No answer is empty, so there is nothing to fill.", "dataset" if source else "rows")
    experiment = await starting.outline(
        caller,
        version,
        rows,
        _with_model(request, version),
        kind="fill",
        capability=await evals.choose_capability(caller.db, agent, request.capability),
        mapping=request.mapping,
        fills_id=source.id if source else None,
        idempotency_key=key,
        request_digest=asked,
    )
    return await starting.launch(caller, experiment, version, Selection(request.origin, empty))


def _with_model(request: NewFill, version: AgentVersion) -> NewFill:
    if request.model is None:
        return request
    keys = list(version.config["models"])
    if len(keys) != 1:
        fix = f"several ({', '.join(keys)}): name one in `override`" if keys else "none to replace"
        raise Invalid(f"Of models, the version's config has {fix}.", "model")
    override = (request.override or Config()).model_copy(update={"models": {keys[0]: request.model}})
    return request.model_copy(update={"override": override})


async def _store_rows(caller: Caller, request: NewFill, rows: Dataset) -> set[int]:
    ids = await items.add_items(caller.db, rows, [row.content() for row in request.rows])
    return {item_id for item_id, row in zip(ids, request.rows, strict=True) if row.expected is None}


async def _copy_empty(caller: Caller, source: Dataset, rows: Dataset) -> set[int]:
    """Under the same ids. Running the draft itself would publish it."""
    query = """
        INSERT INTO items (dataset_id, id, added_in, origin, input, meta, extras)
        SELECT :rows, id, 1, origin, input, meta, extras FROM items
        WHERE dataset_id = :draft AND removed_in IS NULL AND expected IS NULL RETURNING id
    """
    ids = set((await sql(caller.db, query, rows=rows.id, draft=source.id)).scalars())
    rows.revision, rows.items, rows.last_item_id = 1, len(ids), max(ids, default=0)
    await caller.db.flush()
    return ids
