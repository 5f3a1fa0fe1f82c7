"""Agreement, kappa and false passes."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from sqlmodel import col

from models.shapes.agreement import Agreement, CriterionAgreement, Figures
from models.tables.agreement import Mark
from scoring.statistics import cohens_kappa, wilson
from services.agreement.judges import Subject
from services.caller import Caller


def figures_of(verdicts: Iterable[tuple[bool, bool]]) -> Figures:
    """From pairs of whether the judge passed a case, and whether a person would."""
    counts = Counter(verdicts)
    marks, agreed = counts.total(), counts[True, True] + counts[False, False]
    return Figures(
        marks=marks,
        agreed=agreed,
        agreement=agreed / marks if marks else None,
        interval=wilson(agreed / marks, marks) if marks else None,
        kappa=cohens_kappa(counts.elements()),
        false_passes=counts[True, False],
        should_fail=counts[True, False] + counts[False, False],
        false_fails=counts[False, True],
        should_pass=counts[False, True] + counts[True, True],
    )


async def agreement_of(caller: Caller, subject: Subject) -> Agreement:
    query = caller.own(Mark).where(Mark.judge == subject.key).order_by(col(Mark.version).desc(), col(Mark.criterion))
    groups: defaultdict[tuple[int, str], list[Mark]] = defaultdict(list)
    for mark in await caller.db.exec(query):
        groups[mark.version, mark.criterion].append(mark)
    return Agreement(criteria=[_of_criterion(marks) for marks in groups.values()])


def _of_criterion(marks: list[Mark]) -> CriterionAgreement:
    return CriterionAgreement(
        **dict(figures_of((mark.passed, mark.should_pass) for mark in marks)),
        **marks[0].model_dump(include={"criterion", "version", "rubric"}),
        sampled=figures_of((mark.passed, mark.should_pass) for mark in marks if mark.sampled),
    )
