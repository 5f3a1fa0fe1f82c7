"""The `similarity` and `embedding` evaluators: how near a text is to the expected one, from 0 to 1."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

import regex
from pydantic import Field

from scoring.errors import CallFailed, form
from scoring.evaluators.base import Calls, Grader, ModelName, NumbersConfig, Rule, no_score
from scoring.scores import Case, Score
from scoring.text import encodable, normalize
from scoring.values import right_answers, show

# Edit distance and ROUGE-L take time that grows with the product of the two lengths.
MAX_TEXT_LENGTH = 100_000
# Scripts that are written without spaces are compared character by character.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
_WORD = regex.compile(rf"{_UNSPACED}|(?:(?<!\w)-(?=\d))?(?:(?!{_UNSPACED})\w)+")

Method = Literal["token_f1", "edit", "rouge_l"]
_LABELS = {"token_f1": "Shared words (token F1)", "edit": "Edit distance", "rouge_l": "Words in order (ROUGE-L)"}


def _f1(shared: int, one: Sequence[str], other: Sequence[str]) -> float:
    return 2 * shared / (len(one) + len(other))


def _token_f1(one: list[str], other: list[str]) -> float:
    return _f1((Counter(one) & Counter(other)).total(), one, other)


def _rouge_l(one: list[str], other: list[str]) -> float:
    from rapidfuzz.distance import LCSseq

    return _f1(LCSseq.similarity(one, other), one, other)


def _similarity(method: Method, one: str, other: str) -> float:
    one, other = normalize(encodable(one)), normalize(encodable(other))
    if method == "edit":
        from rapidfuzz.distance import Levenshtein

        return float(Levenshtein.normalized_similarity(one, other))
    words = _WORD.findall(one), _WORD.findall(other)
    by_words: Callable[[list[str], list[str]], float] = _token_f1 if method == "token_f1" else _rouge_l
    return by_words(*words) if any(words) else float(one == other)


def _texts(case: Case) -> tuple[str, list[str]]:
    """The output, and each right answer. Raises CallFailed, which says why they cannot be compared."""
    answers = right_answers(case.expected)
    for what, text in [("output", case.compared), *(("expected answer", each) for each in answers)]:
        if not isinstance(text, str) or len(text) > MAX_TEXT_LENGTH:
            raise CallFailed(f"The {what} must be text of at most {MAX_TEXT_LENGTH:,} characters, but is {show(text)}")
    return case.compared, answers


def _nearest(name: str, output: str, scored: list[tuple[float, str]]) -> list[Score]:
    value, answer = max(scored)
    return [Score(name, None, f"expected {show(answer)}, got {show(output)}", value=value)]


class SimilarityConfig(NumbersConfig):
    method: Annotated[Method, form(labels=_LABELS)] = "token_f1"


class Similarity(Rule[SimilarityConfig]):
    """How near the output's text is to the expected answer, from 0 to 1. Case and spacing do not count."""

    kind, title = "similarity", "Similar text"
    compares = True

    def score_names(self, expected: Any) -> list[str]:
        return [] if expected is None else [self.own_name]

    def score(self, case: Case) -> list[Score]:
        if case.expected is None:
            return []
        try:
            output, answers = _texts(case)
        except CallFailed as problem:
            return [no_score(self.own_name, str(problem))]
        return _nearest(
            self.own_name, output, [(_similarity(self.config.method, output, each), each) for each in answers]
        )


class EmbeddingConfig(NumbersConfig):
    model: ModelName = Field(title="Embedding model")


class Embedding(Grader[EmbeddingConfig]):
    """How near the output's meaning is to the expected answer: the cosine of their embeddings, or 0 if it is below."""

    kind, title = "embedding", "Similar meaning"
    compares = True

    def models(self) -> dict[str, str]:
        return {"model": self.config.model}

    def score_names(self, expected: Any) -> list[str]:
        return [] if expected is None else [self.own_name]

    async def grade(self, case: Case, calls: Calls) -> list[Score]:
        if case.expected is None:
            return []
        output, answers = _texts(case)
        if not output.strip():
            # Providers refuse to embed nothing, and an empty answer must not escape its score.
            return _nearest(self.own_name, output, [(0.0, answers[0])])
        own, *others = await calls.embed(self.config.model, [encodable(text) for text in (output, *answers)])
        return _nearest(
            self.own_name, output, [(_cosine(own, other), each) for other, each in zip(others, answers, strict=True)]
        )


def _cosine(one: Sequence[float], other: Sequence[float]) -> float:
    lengths = math.hypot(*one) * math.hypot(*other)
    if len(one) != len(other) or not 0 < lengths < math.inf:
        raise CallFailed("The model's embeddings are empty, not finite or of different lengths.")
    return min(1.0, max(0.0, sum(a * b for a, b in zip(one, other, strict=True)) / lengths))
