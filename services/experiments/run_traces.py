"""Reading the trace of any run.

A re-score or a retry copies no spans. Its runs keep their attempt numbers, and a run that is called again gets a higher
one, so a run's trace is found under the same `seq` and attempt in one of the experiments that it descends from.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from activities.contracts import run_id
from models.tables.experiments import Experiment
from scoring.traces.spans import Span, in_order
from services.core.caller import Caller
from services.core.database import Session
from services.experiments import results
from services.production import runs
from services.production.traces import spans_of
from services.runs import traces
from services.runs.ids import in_experiment


async def trace_of(caller: Caller, run: str) -> list[Span]:
    """The spans of a run of either kind, its judges' included. A held-out test has none for who may not read it."""
    db = caller.db
    if place := in_experiment(run):
        found = await results.find_run(caller, *place)
        attempts = {} if found.redacted else {place[1]: found.row.attempt}
        return (await traces_in(db, found.experiment, attempts, with_judges=True)).get(place[1], [])
    found_id = (await runs.find_run(caller, run)).id
    return (await production_traces(db, caller.environment_id, [found_id], with_judges=True)).get(found_id, [])


async def production_traces(
    db: Session, environment_id: int, run_ids: Iterable[str], *, with_judges: bool = False
) -> dict[str, list[Span]]:
    """By run id, the spans of production runs. Runs that have none are left out."""
    owners = {
        trace_id: key.run_id
        for trace_id, key in await traces.of_runs(db, environment_id, run_ids)
        if key.attempt == traces.EVERY_ATTEMPT and (with_judges or key.evaluator is None)
    }
    found: dict[str, list[Span]] = defaultdict(list)
    for trace_id, spans in (await spans_of(db, environment_id, list(owners))).items():
        found[owners[trace_id]] += _with_gateway_merged(spans)
    return {run: in_order(spans) for run, spans in found.items()}


async def traces_in(
    db: Session, experiment: Experiment, attempts: Mapping[int, int], *, with_judges: bool = False
) -> dict[int, list[Span]]:
    """By `seq`, the spans of these attempts of an experiment's runs. Runs that have none are left out."""
    line = await _with_sources(db, experiment)
    places = {run_id(each.id, seq): (age, seq) for age, each in enumerate(line) for seq in attempts}
    linked = await traces.of_runs(db, experiment.environment_id, places)
    chosen: dict[tuple[int, str], str] = {}
    for trace_id, key in sorted(linked, key=lambda each: places[each[1].run_id]):
        age, seq = places[key.run_id]
        if key.attempt not in (attempts[seq], traces.EVERY_ATTEMPT):
            continue
        if key.evaluator is None:
            chosen[seq, trace_id] = trace_id
        elif with_judges and all(key.evaluator in newer.reused for newer in line[:age]):
            chosen.setdefault((seq, key.evaluator), trace_id)
    by_trace = await spans_of(db, experiment.environment_id, list(chosen.values())) if chosen else {}
    found: dict[int, list[Span]] = defaultdict(list)
    for (seq, _), trace_id in chosen.items():
        found[seq] += _with_gateway_merged(by_trace.get(trace_id, []))
    return {seq: in_order(spans) for seq, spans in found.items() if spans}


async def _with_sources(db: Session, experiment: Experiment) -> list[Experiment]:
    """The experiment, the one that it re-scores or retries, and so on."""
    line = [experiment]
    while line[-1].source_id is not None and (source := await db.get(Experiment, line[-1].source_id)):
        line.append(source)
    return line


def _with_gateway_merged(spans: list[Span]) -> list[Span]:
    """A tool call that both the agent and the gateway recorded shows once. The gateway's others find a parent."""
    spans = in_order(spans)
    own = [span for span in spans if span.answered_by is None]
    unmatched = [span for span in own if span.kind == "tool"]
    enclosing = [span for span in own if span.kind not in ("tool", "model")]
    for call in [span for span in spans if span.answered_by is not None]:
        alike = [span for span in unmatched if (span.tool or span.name) == call.tool]
        if twin := next((span for span in alike if span.input == call.input), alike[0] if alike else None):
            unmatched = [span for span in unmatched if span is not twin]
            # The gateway knows what was really sent, also after a person's edit.
            twin.input, twin.answered_by, twin.error = call.input, call.answered_by, twin.error or call.error
            twin.output = call.output if twin.output is None else twin.output
        else:
            around = [span for span in enclosing if span.kind != "other" and span.start <= call.start <= span.end]
            call.parent = around[-1].id if around else None
            own.append(call)
    return own
