"""Hosting the Python evaluators that an eval file names, each in a process of its own."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import ValidationError

from shipworthy.client import Client
from shipworthy.errors import ShipworthyError
from shipworthy.evalfile.loader import EvalFile, schema_error
from shipworthy.evalfile.schema import PythonEvaluator
from shipworthy.hosting.agents import code_of
from shipworthy.hosting.endpoints import Registration
from shipworthy.hosting.processes import Place, PythonProcess

if TYPE_CHECKING:
    from shipworthy.client import schemas


class _At(NamedTuple):
    """Where an evaluator is in the file: under `evals` or `monitors`, in which of those, and as which of its list."""

    key: str
    part: int
    number: int


class HostedEvaluators:
    def __init__(self, file: EvalFile, place: Place, stack: ExitStack) -> None:
        """Starts a process for each, without waiting for it. `stack` stops them."""
        self._file = file
        self._hosted: dict[_At, tuple[PythonEvaluator, PythonProcess]] = {}
        # What each function says of itself for its config: its image, and which of a run's steps it reads.
        self._declared: dict[PythonProcess, dict[str, Any]] = {}
        processes: dict[tuple[str, ...], PythonProcess] = {}
        for at, evaluator in self._wanted():
            key = (evaluator.kind, evaluator.python, *evaluator.files)
            if key not in processes:
                with self._errors_at(at):
                    folder, _ = code_of(evaluator.python, place)
                more = {"evaluator": {"kind": evaluator.kind, "files": evaluator.files}}
                processes[key] = PythonProcess(evaluator.python, replace(place, port=0), folder, more=more)
                stack.callback(processes[key].stop)
            self._hosted[at] = evaluator, processes[key]

    def _wanted(self) -> Iterator[tuple[_At, PythonEvaluator]]:
        listed = (
            (_At(key, index, number), given)
            for key, parts in self._file.spec.with_evaluators().items()
            for index, part in enumerate(parts)
            for number, given in enumerate(part.evaluators)
        )
        for at, given in listed:
            if isinstance(given, dict) and "python" in given:
                try:
                    yield at, PythonEvaluator.model_validate(given)
                except ValidationError as invalid:
                    raise schema_error(self._file.document, invalid, at.key, at.part, "evaluators", at.number) from None

    @contextmanager
    def _errors_at(self, at: _At) -> Iterator[None]:
        try:
            yield
        except ShipworthyError as error:
            raise self._file.document.error(f"{at.key}.{at.part}.evaluators.{at.number}.python", str(error)) from None

    def ready(self) -> EvalFile:
        """Waits for them to load. Returns the file with each as an evaluator whose image is its code's hash."""
        spec = self._file.spec.model_copy(deep=True)
        for at, (evaluator, process) in self._hosted.items():
            with self._errors_at(at):
                if process not in self._declared:
                    self._declared[process] = process.ready()
                    process.image = self._declared[process]["image"]
            config = evaluator.config | self._declared[process]
            listed = spec.with_evaluators()[at.key][at.part].evaluators
            listed[at.number] = {"name": evaluator.name, "kind": evaluator.kind, "config": config}
        return replace(self._file, spec=spec)

    def announce(
        self, client: Client, applied: schemas.Applied, stack: ExitStack, *, to_all: bool
    ) -> list[Registration]:
        stored: dict[str, Any] = {"evals": applied["evals"], "monitors": applied.get("monitors")}
        hosted = ((at, process) for at, (_, process) in self._hosted.items() if stored[at.key])
        names = {stored[at.key][at.part]["evaluators"][at.number]: process for at, process in hosted}
        registrations = {name: Registration(client, process) for name, process in names.items()}
        for name, registration in registrations.items():
            if applied["branch"]:  # Its evaluators are not stored, so their addresses are kept with the agent.
                stack.enter_context(registration.open(applied["agent"], to_all=to_all))
            else:
                stack.enter_context(registration.open(name, to_all=to_all, kind="evaluator"))
        return list(registrations.values())
