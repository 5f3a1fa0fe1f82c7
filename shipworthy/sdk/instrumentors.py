"""Starts the OpenTelemetry instrumentors that are installed beside a hosted agent, and collects every span of a call.

It runs once the agent has loaded, so whatever the agent set up for itself stands. Each instrumentor starts only when
its library is imported. Those that we start have a provider of our own, which exports nothing: the user's exporter
gets what it would get without us. It patches OpenTelemetry, so it is for the host's own process only.
"""

from __future__ import annotations

import functools
import importlib.util
import logging
import os
import re
import secrets
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, Any

from shipworthy.sdk import tracing

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

log = logging.getLogger("shipworthy")
# OpenTelemetry keeps 128 by default, and OpenInference needs two or more for each message.
MOST_ATTRIBUTES = 10_000
# Left to itself, this one takes the place of the processors that the agent has set.
_OPTIONS = {"OpenAIAgentsInstrumentor": {"exclusive_processor": False}}
_INSTRUMENTS = re.compile(r"([\w.-]+).*extra == ['\"]instruments(-any)?['\"]")


def start() -> None:
    if not _is_installed("opentelemetry.sdk") or os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return
    imports = _ImportHooks()
    sys.meta_path.insert(0, imports)
    imports.after("opentelemetry.sdk.trace", _collect_spans)
    imports.after("opentelemetry.trace", _stand_in_for_provider)
    disabled = {name.strip() for name in os.environ.get("OTEL_PYTHON_DISABLED_INSTRUMENTATIONS", "").split(",")}
    if "*" in disabled:
        return
    if "pydantic_ai" not in disabled:
        imports.after("pydantic_ai", _instrument_pydantic_ai)
    with _logged("the agent's libraries"):
        for entry in _entry_points():
            for library in () if entry.name in disabled else _libraries_of(entry):
                imports.after(library, functools.partial(_instrument, entry))


def _is_installed(module: str) -> bool:
    try:
        return module in sys.modules or importlib.util.find_spec(module) is not None
    except (ImportError, ValueError):
        return False


class _ImportHooks:
    """A finder that finds nothing itself, and calls functions once a module has been imported."""

    def __init__(self) -> None:
        self._waiting: dict[str, list[Callable[[Any], None]]] = {}

    def after(self, name: str, hook: Callable[[Any], None]) -> None:
        self._waiting.setdefault(name, []).append(hook)
        if name in sys.modules:
            self._imported(sys.modules[name], name)

    def _imported(self, module: ModuleType, name: str) -> None:
        for hook in self._waiting.pop(name, ()):
            with _logged(name):
                hook(module)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._waiting:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        loader: Any = spec and spec.loader
        # A class as the loader, as the built-in modules have, is shared by all of them.
        if hasattr(loader, "exec_module") and not isinstance(loader, type):
            execute = loader.exec_module

            def exec_module(module: ModuleType) -> None:
                execute(module)
                self._imported(module, module.__name__)

            loader.exec_module = exec_module
        return spec


@contextmanager
def _logged(library: str) -> Iterator[None]:
    try:
        yield
    except Exception:
        log.exception("The calls of %s will be missing from traces, since an instrumentor did not start", library)


@functools.cache
def _provider() -> Any:
    sdk: Any = importlib.import_module("opentelemetry.sdk.trace")

    class Ids(sdk.RandomIdGenerator):  # type: ignore[misc]
        """An agent that seeds `random` would else repeat its span ids."""

        def generate_span_id(self) -> int:
            return secrets.randbits(64) or 1

    limits = sdk.SpanLimits(max_span_attributes=MOST_ATTRIBUTES)
    return sdk.TracerProvider(sdk.sampling.ALWAYS_ON, id_generator=Ids(), span_limits=limits, shutdown_on_exit=False)


def _collect_spans(sdk: Any) -> None:
    """Patches the class, which reaches every provider: the global one, ours, and any that the agent keeps to itself."""
    start_span = sdk.Span.start

    @functools.wraps(start_span)
    def start_and_collect(span: Any, *args: Any, **kwargs: Any) -> None:
        start_span(span, *args, **kwargs)
        tracing.collect(span)

    sdk.Span.start = start_and_collect


def _stand_in_for_provider(api: Any) -> None:
    """Until the agent sets a global provider, its tracers use ours. Setting ours would keep it from ever doing so."""
    chosen = api.ProxyTracer._tracer.fget

    def tracer(proxy: Any) -> Any:
        if (found := chosen(proxy)) is not proxy._noop_tracer:
            return found
        return _tracer(proxy._instrumenting_module_name)

    api.ProxyTracer._tracer = property(tracer)


@functools.cache
def _tracer(name: str) -> Any:
    return _provider().get_tracer(name)


def _instrument_pydantic_ai(library: Any) -> None:
    """It has an instrumentor built in."""
    if not getattr(library.Agent, "_instrument_default", False):
        settings = importlib.import_module("pydantic_ai.models.instrumented").InstrumentationSettings
        library.Agent.instrument_all(settings(tracer_provider=_provider(), include_binary_content=False))
    tracing.enabled = tracing.instrumented = True


def _entry_points() -> list[EntryPoint]:
    # Every instrumentor needs this package, and looking for it is far quicker than reading all entry points.
    if not _is_installed("opentelemetry.instrumentation"):
        return []
    from importlib.metadata import entry_points

    return list(entry_points(group="opentelemetry_instrumentor"))


def _libraries_of(entry: EntryPoint) -> list[str]:
    """The packages that an instrumentor is for. One that names none is for the standard library."""
    required = (entry.dist and entry.dist.requires) or ()
    named = [found[1] for each in required if (found := _INSTRUMENTS.match(each))]
    return [package for name in named for package in _packages_in(name)] if named else ["sys"]


def _packages_in(distribution_name: str) -> list[str]:
    """The outermost ones that a distribution installs, such as `agents` or `google.genai`."""
    from importlib.metadata import PackageNotFoundError, distribution

    try:
        files = distribution(distribution_name).read_text("RECORD") or ""
    except PackageNotFoundError:
        return []
    outermost: list[str] = []
    for folder in sorted(re.findall(r"^([\w/]+)/__init__\.py,", files, re.MULTILINE)):
        if not (outermost and folder.startswith(f"{outermost[-1]}/")):
            outermost.append(folder)
    return [folder.replace("/", ".") for folder in outermost] or [distribution_name.replace("-", "_")]


def _instrument(entry: EntryPoint, _library: ModuleType) -> None:
    instrumentor = entry.load()()
    if not instrumentor.is_instrumented_by_opentelemetry:
        instrumentor.instrument(tracer_provider=_provider(), **_OPTIONS.get(type(instrumentor).__name__, {}))

        def hand_over(**options: Any) -> Any:
            """The agent starts it after all, perhaps with a provider of its own. There is only one of each."""
            del instrumentor.instrument
            instrumentor.uninstrument()
            return instrumentor.instrument(**options)

        instrumentor.instrument = hand_over
    if instrumentor.is_instrumented_by_opentelemetry:
        tracing.enabled = tracing.instrumented = True
