"""The `retrieval` evaluator. Its measures are trec_eval's, where a document's gain is its grade."""

from math import log2
from typing import Annotated, Any

from pydantic import Field

from scoring.errors import Malformed
from scoring.evaluators.base import CasePath, NumbersConfig, Rule, no_score, value_in
from scoring.scores import Case, Score
from scoring.values import MISSING, is_number, lookup, show, unwrapped

# The first is an eval's goal by default, and it alone rewards both finding an id and ranking it high.
_AT_K = ("ndcg", "precision", "recall", "hit")


class RetrievalConfig(NumbersConfig):
    retrieved: CasePath = Field(
        default="output", description="Where the ids are that were found, best first.", examples=["trace.documents"]
    )
    relevant: CasePath = Field(default="expected", description="Where the right ids are: a list, or id to grade.")
    k: list[Annotated[int, Field(ge=1, le=100_000)]] = Field(
        default=[10], min_length=1, max_length=10, title="Depths", description="How many of the first ids count."
    )


class Retrieval(Rule[RetrievalConfig]):
    """How well a ranked list of ids finds the relevant ones: precision, recall, nDCG, hits, MRR and MAP."""

    kind, title = "retrieval", "Retrieval"

    def score_names(self, expected: Any) -> list[str]:
        return [*(f"{name}@{k}" for k in dict.fromkeys(self.config.k) for name in _AT_K), "mrr", "map"]

    def score(self, case: Case) -> list[Score]:
        try:
            grades = _grades(value_in(case, self.config.relevant), self.config.relevant)
            if not grades:
                return [Score(name, None, "No id is relevant to this item.") for name in self.score_names(None)]
            ranked = _ids(value_in(case, self.config.retrieved), self.config.retrieved)
        except Malformed as problem:
            return [no_score(name, problem.message) for name in self.score_names(None)]
        unseen = dict(grades)
        # An id that comes twice takes up a place, and is found only once.
        gains = [unseen.pop(each, 0) for each in ranked]
        ideal = sorted(grades.values(), reverse=True)
        return [*(score for k in dict.fromkeys(self.config.k) for score in _at(k, gains, ideal)), *_whole(gains, ideal)]


def _ids(value: Any, path: str) -> list[str]:
    """7 and "7" are one id. A document stands for its `id`, or the one in its `metadata`."""
    value = unwrapped(value)
    if value is MISSING:
        raise Malformed("", f"There is nothing at {path}.")
    if isinstance(value, list):
        value = [_id_of(each) if isinstance(each, dict) else each for each in value]
    if not isinstance(value, list) or not all(type(each) in (str, int) for each in value):
        raise Malformed("", f"{path} must be a list of ids, but is {show(value)}")
    return list(map(str, value))


def _id_of(document: dict[str, Any]) -> Any:
    found = (lookup(document, parts) for parts in (["id"], ["metadata", "id"]))
    return next((each for each in found if each not in (MISSING, None)), document)


def _grades(value: Any, path: str) -> dict[str, float]:
    value = unwrapped(value)
    if value is None or value is MISSING:
        return {}
    if not isinstance(value, dict):
        return dict.fromkeys(_ids([value] if type(value) in (str, int) else value, path), 1)
    if not all(map(is_number, value.values())):
        raise Malformed("", f"{path} must give each id a number, but is {show(value)}")
    return {each: grade for each, grade in value.items() if grade > 0}


def _at(k: int, gains: list[float], ideal: list[float]) -> list[Score]:
    found = sum(map(bool, gains[:k]))
    values = (min(1, _discounted(gains[:k]) / _discounted(ideal[:k])), found / k, found / len(ideal), float(found > 0))
    reason = f"{found} of {len(ideal)} relevant ids are among the first {k}."
    return [Score(f"{name}@{k}", None, reason, value=value) for name, value in zip(_AT_K, values, strict=True)]


def _discounted(gains: list[float]) -> float:
    return sum(gain / log2(rank + 1) for rank, gain in enumerate(gains, 1))


def _whole(gains: list[float], ideal: list[float]) -> list[Score]:
    ranks = [rank for rank, gain in enumerate(gains, 1) if gain]
    precisions = (found / rank for found, rank in enumerate(ranks, 1))
    first = f"The first relevant id is at place {ranks[0]}." if ranks else "No relevant id was found."
    return [
        Score("mrr", None, first, value=1 / ranks[0] if ranks else 0.0),
        Score(
            "map", None, f"{len(ranks)} of {len(ideal)} relevant ids were found.", value=sum(precisions) / len(ideal)
        ),
    ]
