"""An eval's newest experiments, score by score."""

from sqlmodel import col

from models.shapes.comparisons import Cell, Column, Matrix
from models.shapes.gates import Gate
from models.tables.datasets import Dataset
from models.tables.evals import Eval
from models.tables.experiments import Experiment
from services.caller import Caller
from services.database import Session
from services.experiments import comparing, reading
from services.experiments.summary import summary_of

COLUMNS = 6


async def matrix_of(caller: Caller, name: str) -> Matrix:
    row = await caller.find(Eval, name)
    query = reading.own_experiments(caller).where(Experiment.eval_id == row.id).order_by(col(Experiment.number).desc())
    shown = (await caller.db.exec(query.limit(COLUMNS))).all()[::-1]
    columns = [await _column(caller.db, experiment, shown[0]) for experiment in shown]
    for column in columns[1:]:
        # Items that never ran have not passed, which says nothing of the agent.
        if all(each.status == "completed" and not each.partial for each in (column, columns[0])):
            _set_against(column.items_passed, columns[0].items_passed)
        for score, cell in column.scores.items():
            _set_against(cell, columns[0].scores.get(score))
    scores = list(dict.fromkeys(score for column in reversed(columns) for score in column.scores))
    dataset = await caller.db.get_one(Dataset, row.dataset_id)
    return Matrix(eval=row.name, dataset=dataset.name, scores=scores, columns=columns)


async def _column(db: Session, experiment: Experiment, oldest: Experiment) -> Column:
    summary = await summary_of(db, experiment)
    return Column(
        **dict(await comparing.side_of(db, experiment)),
        gate=Gate.model_validate(experiment.gate) if experiment.gate else None,
        same_evaluators=experiment.scoring == oldest.scoring,
        items_passed=Cell(
            passed=summary.items_passed,
            out_of=summary.items,
            rate=summary.items_passed_rate,
            interval=summary.items_passed_interval,
        ),
        scores={name: Cell(**dict(each), out_of=each.passed + each.failed) for name, each in summary.scores.items()},
        cost_per_item=summary.cost_per_item,
        p95_duration=summary.p95_duration,
    )


def _set_against(cell: Cell, oldest: Cell | None) -> None:
    if oldest is not None and oldest.rate is not None and cell.rate is not None:
        cell.difference = cell.rate - oldest.rate
