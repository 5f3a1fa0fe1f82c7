"""Labelling queues, and the rates of judges as their labels correct them."""

from api.auth import Member, Reader
from api.routes import Paged, PathId, make_router
from models.schemas.base import Page
from models.schemas.experiments import SavedOutputs
from models.schemas.labelling import (
    Answers,
    CorrectedRate,
    LabelledRun,
    LabelQueueDetail,
    LabelQueueView,
    LabelStatus,
    MoreRuns,
    NewLabelQueue,
    NextRun,
    NextWanted,
    PersonsLabel,
    RunToLabel,
    SaveExpected,
)
from services.annotations import correction, queues, results
from services.annotations.queues import find_queue
from services.experiments import views
from services.monitors import monitors

router = make_router("Labelling queues", "/label-queues")


@router.post("", status_code=201)
async def create_label_queue(caller: Member, body: NewLabelQueue) -> LabelQueueView:
    """Draws runs that have an answer at random: from all there are, or from those that match the filter."""
    return await queues.view(caller, await queues.create_queue(caller, body))


@router.get("")
async def list_label_queues(caller: Reader, paging: Paged) -> Page[LabelQueueView]:
    """Newest first."""
    return await queues.list_queues(caller, paging)


@router.get("/{queue}")
async def get_label_queue(caller: Reader, queue: str) -> LabelQueueDetail:
    """How far it is, how far its people agree, and the corrected rates that it gives."""
    found = await find_queue(caller, queue)
    return await correction.detail(caller, found, await results.labelled_runs(caller.db, found))


@router.delete("/{queue}", status_code=204)
async def delete_label_queue(caller: Member, queue: str) -> None:
    """Its labels stay on their runs and in judge agreement. Its corrected rates go."""
    await queues.delete_queue(caller, await find_queue(caller, queue, locked=True))


@router.post("/{queue}/runs")
async def draw_more_runs(caller: Member, queue: str, body: MoreRuns) -> LabelQueueView:
    """From among the same runs as the first draw."""
    found = await find_queue(caller, queue, locked=True)
    await queues.draw_more(caller, found, body.size)
    return await queues.view(caller, found)


@router.get("/{queue}/runs")
async def list_labelled_runs(
    caller: Reader, queue: str, paging: Paged, status: LabelStatus | None = None
) -> Page[LabelledRun]:
    """Other people's labels show once a run has all that it needs."""
    found = await find_queue(caller, queue)
    return results.page_of_runs(caller, found, await results.labelled_runs(caller.db, found), paging, status)


@router.post("/{queue}/next")
async def take_next_run(caller: Member, queue: str, body: NextWanted | None = None) -> NextRun:
    """The first run that needs your label. Its place is kept for you for ten minutes."""
    found = await find_queue(caller, queue, locked=True)
    return await queues.next_run(caller, found, skipped=body is not None and body.skipped)


@router.get("/{queue}/runs/{position}")
async def get_run_to_label(caller: Reader, queue: str, position: PathId) -> RunToLabel:
    return await queues.run_to_label(caller, await find_queue(caller, queue), position)


@router.post("/{queue}/runs/{position}/labels")
async def label_run(caller: Member, queue: str, position: PathId, body: Answers) -> PersonsLabel:
    """Answer every criterion. It replaces your own earlier label, and no one else's."""
    return await queues.label(caller, await find_queue(caller, queue, locked=True), position, body)


@router.post("/{queue}/runs/{position}/skip", status_code=204)
async def skip_run(caller: Member, queue: str, position: PathId) -> None:
    """Leave it for the others."""
    await queues.skip(caller, await find_queue(caller, queue, locked=True), position)


@router.post("/{queue}/save-expected")
async def save_expected_answers(caller: Member, queue: str, body: SaveExpected) -> SavedOutputs:
    """Of each run that is agreed or settled: people's correction, or else its own output if they passed it."""
    return await results.save_expected(caller, await find_queue(caller, queue), body)


corrected_router = make_router("Labelling queues")


@corrected_router.get("/experiments/{experiment}/corrected")
async def get_experiments_corrected_rates(caller: Reader, experiment: str) -> Page[CorrectedRate]:
    """For each score that people labelled in a random sample of its runs: the rate that they would have given."""
    return await correction.of_experiment(caller, await views.find_experiment(caller, experiment, will_redact=True))


@corrected_router.get("/agents/{agent}/monitors/{monitor}/corrected")
async def get_monitors_corrected_rates(caller: Reader, agent: str, monitor: str) -> Page[CorrectedRate]:
    """The same for a monitor, from the five newest random samples."""
    return await correction.of_monitor(caller, await monitors.find(caller, agent, monitor))
