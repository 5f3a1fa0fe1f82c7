"""Cases from documents: a dataset's source documents, and the generations in which a model writes cases from them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shipworthy.client.transport import Resource, given, path

if TYPE_CHECKING:
    from shipworthy.client import schemas


def document_name(file: str | os.PathLike[str]) -> str:
    """Its path from the current folder, so that it has one name whether it is added alone or with its folder.

    What lies outside the current folder goes by the last part of its path.
    """
    whole, here = Path(os.path.abspath(file)), Path.cwd()
    return whole.relative_to(here).as_posix() if whole.is_relative_to(here) else whole.name


class Documents(Resource):
    def add(self, dataset: str, file: str | os.PathLike[str], name: str | None = None) -> schemas.SourceDocumentView:
        """Have the server read a PDF, Word, Markdown, HTML or text file. It replaces the document of the same name."""
        address = path("datasets", dataset, "source-documents")
        return self._http.upload(address, file, filename=name or document_name(file))

    def remove(self, dataset: str, document: int) -> None:
        self._delete("datasets", dataset, "source-documents", document)

    def list(self, dataset: str) -> Iterator[schemas.SourceDocumentView]:
        return self._list("datasets", dataset, "source-documents")


class Generations(Resource):
    def estimate(self, dataset: str, **options: Any) -> schemas.GenerationEstimate:
        """What `start` would cost with these options. No model is called."""
        return self._post("datasets", dataset, "generations", "estimate", body=given(**options), safe=True)

    def start(self, dataset: str, **options: Any) -> schemas.GenerationView:
        """Takes `documents`, `count`, `unanswerable`, `model`, `max_cost`, `question_field` and `answer_field`."""
        return self._post("datasets", dataset, "generations", body=given(**options))

    def get(self, generation: int, wait: float = 0) -> schemas.GenerationView:
        """Once it has ended, or as it stands after `wait` seconds."""
        return self._get("generations", generation, wait=wait)

    def cancel(self, generation: int) -> schemas.GenerationView:
        return self._post("generations", generation, "cancel", safe=True)

    def delete(self, generation: int) -> None:
        self._delete("generations", generation)

    def cases(self, generation: int, status: str | None = None) -> Iterator[schemas.ProposedCaseView]:
        """`status` is proposed, dropped, accepted, discarded or checking."""
        return self._list("generations", generation, "cases", status=status)

    def accept(self, generation: int, ids: Sequence[int] | None = None) -> schemas.AcceptedCases:
        """Add these cases to the dataset's draft, or all that are proposed."""
        return self._post("generations", generation, "accept", body={"ids": ids})

    def accept_edited(
        self, generation: int, case: int, *, question: str | None = None, answer: str | None = None
    ) -> schemas.AcceptedCases:
        return self._post(
            "generations", generation, "cases", case, "accept", body=given(question=question, answer=answer)
        )

    def discard(self, generation: int, ids: Sequence[int] | None = None) -> schemas.GenerationView:
        """These cases, or all that are proposed."""
        return self._post("generations", generation, "discard", body={"ids": ids})

    def list(self, dataset: str) -> Iterator[schemas.GenerationView]:
        return self._list("datasets", dataset, "generations")
