"""The questions that people answer about a run. They are a judge's criteria, so both give the same kind of score."""

from collections.abc import Mapping
from typing import Any

from scoring.errors import Malformed
from scoring.evaluators.judge import Criterion, Judge
from scoring.judging import Verdict
from scoring.scores import Score


class Rubric:
    """Raises Malformed, for the criteria here and for people's answers in `scores`."""

    def __init__(self, criteria: list[dict[str, Any]]) -> None:
        try:
            self._judge = Judge({"model": "people", "criteria": criteria}, "")
        except Malformed as problem:
            raise Malformed(problem.field.removeprefix("criteria").lstrip("."), problem.message) from None
        self.criteria: dict[str, Criterion] = {each.name: each for each in self._judge.config.criteria}
        self.questions = self._judge.rubrics()

    def scores(self, answers: Mapping[str, Any], comment: str) -> list[Score]:
        for name in answers.keys() - self.criteria.keys():
            raise Malformed(name, f"The rubric has no such criterion; it has: {', '.join(self.criteria)}.")
        given = []
        for name, criterion in self.criteria.items():
            form = criterion.answer_form
            answer = None if isinstance(answers.get(name), dict) else form.answer_of(answers.get(name))
            if answer is None or (form.scale and answer != int(answer)):
                raise Malformed(name, f"Answer this with {form.in_words()}.")
            given.append(criterion.score(Verdict(answer, "")))
            given[-1].reason = comment
        return self._judge.settled(given)
