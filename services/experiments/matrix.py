"""An eval's newest experiments side by side, figure by figure."""

from sqlmodel import col

from models.schemas.comparisons import Cell, Column, Matrix, NumberCell
from models.schemas.evals import Gate
from models.tables.datasets import Dataset
from models.tables.evals import Eval
from models.tables.experiments import Experiment
from services.core.caller import Caller
from services.core.database import Session
from services.evaluators import evaluators
from services.experiments import views
from services.experiments.comparisons import side_of
from services.experiments.summaries import number_cells, summary_of

COLUMNS = 6


async def matrix_of(caller: Caller, name: str) -> Matrix:
    row = await caller.find(Eval, name)
    query = views.own_experiments(caller).where(Experiment.eval_id == row.id).order_by(col(Experiment.number).desc())
    shown = (await caller.db.exec(query.limit(COLUMNS))).all()[::-1]
    columns = [await _column(caller.db, experiment, shown[0]) for experiment in shown]
    for column in columns[1:]:
        # Items that never ran have not passed, which says nothing of the agent.
        if all(each.status == "completed" and not each.partial for each in (column, columns[0])):
            _set_against(column.items_passed, columns[0].items_passed)
        for score, cell in column.scores.items():
            _set_against(cell, columns[0].scores.get(score))
        for number, figure in column.numbers.items():
            _set_number_against(figure, columns[0].numbers.get(number))
    numbers = list(dict.fromkeys(number for column in reversed(columns) for number in column.numbers))
    scores = list(dict.fromkeys(score for column in reversed(columns) for score in column.scores))
    dataset = await caller.db.get_one(Dataset, row.dataset_id)
    return Matrix(eval=row.name, dataset=dataset.name, scores=scores, numbers=numbers, columns=columns)


async def _column(db: Session, experiment: Experiment, oldest: Experiment) -> Column:
    summary = await summary_of(db, experiment)
    return Column(
        **dict(await side_of(db, experiment)),
        gate=Gate.model_validate(experiment.progress.gate) if experiment.progress.gate else None,
        same_evaluators=not evaluators.changed_since(oldest, experiment),
        items_passed=Cell(
            passed=summary.items_passed,
            out_of=summary.items,
            rate=summary.items_passed_rate,
            interval=summary.items_passed_interval,
        ),
        scores={
            name: Cell(**dict(each), out_of=each.passed + each.failed)
            for name, each in summary.scores.items()
            if each.rate is not None or not each.scored
        },
        numbers=number_cells(summary.scores, summary.metrics),
        cost_per_item=summary.cost_per_item,
        p95_duration=summary.p95_duration,
    )


def _set_against(cell: Cell, oldest: Cell | None) -> None:
    if oldest is not None and oldest.rate is not None and cell.rate is not None:
        cell.difference = cell.rate - oldest.rate


def _set_number_against(cell: NumberCell, oldest: NumberCell | None) -> None:
    if oldest is not None and oldest.value is not None and cell.value is not None:
        cell.difference = round(cell.value - oldest.value, 12)
        if cell.difference and cell.lower_is_better is not None:
            cell.is_gain = (cell.difference < 0) == cell.lower_is_better
