"""Hosting the worlds that an eval file names, each class in a process of its own."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from shipworthy.client import Client
from shipworthy.errors import ShipworthyError
from shipworthy.evalfile.loader import EvalFile, schema_error
from shipworthy.evalfile.references import world_in
from shipworthy.evalfile.schema import PythonWorld
from shipworthy.hosting.agents import code_of
from shipworthy.hosting.endpoints import Registration
from shipworthy.hosting.processes import Place, PythonProcess

# Where a world is in the file: under `evals` or `tests`, and in which of those.
_At = tuple[str, int]


class HostedWorlds:
    def __init__(self, file: EvalFile, place: Place, stack: ExitStack) -> None:
        """Starts a process for each, without waiting for it. `stack` stops them."""
        self._document = file.document
        self._hosted: dict[_At, PythonProcess] = {}
        processes: dict[tuple[str, ...], PythonProcess] = {}
        for at, world in self._wanted(file):
            key = (world.python, *world.files)
            if key not in processes:
                with self._errors_at(at):
                    folder, _ = code_of(world.python, place)
                more = {"world": {"files": world.files}}
                processes[key] = PythonProcess(world.python, replace(place, port=0), folder, more=more)
                stack.callback(processes[key].stop)
            self._hosted[at] = processes[key]

    def _wanted(self, file: EvalFile) -> Iterator[tuple[_At, PythonWorld]]:
        listed = {"evals": [dict(part) for part in file.spec.evals], "tests": file.spec.tests}
        for key, parts in listed.items():
            for index, part in enumerate(parts):
                try:
                    if (given := world_in(part)) is not None:
                        yield (key, index), PythonWorld.model_validate(given)
                except ValidationError as invalid:
                    raise schema_error(self._document, invalid, key, index, "world") from None

    @contextmanager
    def _errors_at(self, at: _At) -> Iterator[None]:
        try:
            yield
        except ShipworthyError as error:
            raise self._document.error(f"{at[0]}.{at[1]}.world", str(error)) from None

    def ready(self, file: EvalFile) -> EvalFile:
        """Waits for them to load. Returns the file with each as the server takes it: its name, image and tools."""
        spec, declared = file.spec.model_copy(deep=True), dict[PythonProcess, dict[str, Any]]()
        for (key, index), process in self._hosted.items():
            if process not in declared:
                with self._errors_at((key, index)):
                    declared[process] = process.ready()
                process.image = declared[process]["image"]
            if key == "evals":
                spec.evals[index].world = declared[process]
            else:
                spec.tests[index]["world"] = declared[process]
        return replace(file, spec=spec)

    def announce(self, client: Client, agent: str, stack: ExitStack, *, to_all: bool) -> list[Registration]:
        """A world is not stored by itself, so its address is kept with the agent."""
        registrations = [Registration(client, process) for process in dict.fromkeys(self._hosted.values())]
        for registration in registrations:
            stack.enter_context(registration.open(agent, to_all=to_all))
        return registrations
