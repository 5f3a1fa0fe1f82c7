"""An experiment's baseline: the newest run of the live version that pairs the most of its items.

For a job whose server knows no earlier run, a baseline can also travel in a report.
"""

from collections import defaultdict
from collections.abc import Iterator, Set
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, func
from sqlmodel import and_, col, or_, select

from models.schemas.comparisons import ItemKeys, SavedBaseline, Side
from models.tables.agents import AgentVersion
from models.tables.base import now
from models.tables.experiments import Experiment, ExperimentProgress, GivenBaseline, select_experiments
from scoring.aggregate import ResultCode, item_result_of, read_item_result
from scoring.measures import Measures
from services.core.database import Session
from services.core.errors import Conflict, Invalid
from services.evaluators import evaluators
from services.experiments import experiment_items, measures
from services.experiments.experiment_items import ItemIndex, index_of

Condition = ColumnElement[bool]
LINE = func.coalesce(Experiment.root_number, Experiment.number)
# How many runs are looked at, and how many of those are paired item by item. An older one is not found.
_MOST_LISTED, _MOST_PAIRED = 200, 20
_PLAIN = col(Experiment.override).is_(None)
IS_WHOLE = and_(
    ExperimentProgress.status == "completed",
    ~col(ExperimentProgress.partial),
    col(Experiment.sample).is_(None),
    col(Experiment.selected_from).is_(None),
)
"""It ran all of its eval, to the end."""


def seen_from(experiment: Experiment) -> Condition:
    """A condition on experiments: those of the main branch, and those of this one's own."""
    return or_(col(Experiment.branch).is_(None), Experiment.branch == experiment.branch)


def unfit(experiment: Experiment) -> str | None:
    """Why it could not be a baseline even if a person accepted it."""
    if experiment.progress.status != "completed" or experiment.progress.partial or experiment.progress.summary is None:
        return "it did not run to its end"
    if experiment.selected_from is not None:
        return "it ran only what was picked"
    if experiment.sample:
        return "it ran only a sample"
    return None if _has_results(experiment.progress.summary) else "none of its runs was scored by all evaluators"


def _has_results(summary: dict[str, Any]) -> bool:
    """Whether any run was decided. If the agent or a judge broke throughout, no regression would show."""
    outcomes, faults = summary["outcomes"], summary["faults"]
    decided = sum(outcomes.get(outcome, 0) for outcome in ("passed", "failed", "scored", "asked")) or any(
        metric["value"] is not None for metric in summary.get("metrics", {}).values()
    )
    return bool(decided and faults["judge"] + faults["platform"] < summary["runs"])


def _whole_runs(experiment: Experiment, *, same_agent: bool = True) -> Condition:
    return and_(
        (Experiment.agent_id == experiment.agent_id) if same_agent else (Experiment.agent_id != experiment.agent_id),
        Experiment.kind == experiment.kind,
        IS_WHOLE,
    )


def _on_main(experiment: Experiment) -> Condition:
    """Runs of its kind and its eval on the main branch. There are none of an eval that only a branch has."""
    return and_(
        Experiment.environment_id == experiment.environment_id,
        Experiment.kind == experiment.kind,
        Experiment.eval_id == (experiment.eval_id or experiment.main_eval_id),
        col(Experiment.branch).is_(None),
    )


def _earlier(experiment: Experiment) -> Condition:
    """A condition on experiments: those made before this one. One that is not saved yet comes after all."""
    return (experiment.line or 2**62) > LINE


def _on_live(experiment: Experiment) -> Condition:
    """Runs of the version that was live at its start, and of the override that this version was made from."""
    live = (AgentVersion.agent_id == experiment.agent_id, AgentVersion.number == experiment.live_version)
    return or_(
        and_(_PLAIN, Experiment.version_id == select(AgentVersion.id).where(*live).scalar_subquery()),
        Experiment.fingerprint == select(AgentVersion.fingerprint).where(*live).scalar_subquery(),
    )


async def _runs_live_version(db: Session, experiment: Experiment) -> bool:
    version = await db.get_one(AgentVersion, experiment.version_id)
    return experiment.override is None and version.number == experiment.live_version


async def _tests_live(db: Session, experiment: Experiment) -> bool:
    return experiment.branch is None and await _runs_live_version(db, experiment)


def _places_to_look(experiment: Experiment, tests_live: bool) -> Iterator[tuple[Condition, Any]]:
    """Where the baseline may be, best first, each with the order to look in."""
    main, earlier, newest = _on_main(experiment), _earlier(experiment), LINE.desc()
    if experiment.schedule_id is not None:
        yield and_(main, earlier, Experiment.schedule_id == experiment.schedule_id), newest
    yield and_(main, earlier, _on_live(experiment)), newest
    if experiment.branch is None and not tests_live:
        # A change that was tried before the live version was takes the first baseline that follows.
        yield and_(main, experiment.line != LINE, _on_live(experiment)), LINE
    if experiment.branch is not None or experiment.live_version is None:
        yield and_(main, earlier, _PLAIN), newest
    if experiment.branch is not None:
        # The eval may have been renamed since the branch last ran.
        same_eval = or_(
            Experiment.eval_name == experiment.eval_name, Experiment.main_eval_id == (experiment.main_eval_id or 0)
        )
        own = and_(Experiment.branch == experiment.branch, same_eval)
        own = and_(own, Experiment.dataset_id == experiment.dataset_id, earlier, _PLAIN)
        yield and_(own, Experiment.fingerprint != experiment.fingerprint), newest
        yield own, newest


async def choose(db: Session, experiment: Experiment, pair_keys: Set[int]) -> Experiment | None:
    """The baseline for an experiment whose items have these pair keys."""
    usable = and_(_whole_runs(experiment), col(ExperimentProgress.barred).is_not(True))
    for place, order in _places_to_look(experiment, await _tests_live(db, experiment)):
        if (line := await _line_pairing_most(db, and_(usable, place), order, pair_keys)) is not None:
            # Of an experiment, its re-scores and its retries: the newest that was scored like this one.
            query = select_experiments().where(usable, line == LINE, seen_from(experiment))
            found = [each for each in await db.exec(query.order_by(col(Experiment.number).desc())) if not unfit(each)]
            return next((each for each in found if not evaluators.changed_since(each, experiment)), found[0])
    return None


async def _line_pairing_most(db: Session, among: Condition, order: Any, pair_keys: Set[int]) -> int | None:
    query = select(Experiment.id, Experiment.items, col(ExperimentProgress.summary)).join(ExperimentProgress)
    query = query.where(among).order_by(order)
    line, most, paired = None, -1, 0
    for found_id, items, summary in await db.exec(query.limit(_MOST_LISTED)):
        if min(items, len(pair_keys)) > most and summary and _has_results(summary) and paired < _MOST_PAIRED:
            candidate, paired = await db.get_one(Experiment, found_id), paired + 1
            if (pairs := await _count_pairs(db, candidate, pair_keys)) > most:
                line, most = candidate.line, pairs
    return line


async def _count_pairs(db: Session, candidate: Experiment, pair_keys: Set[int]) -> int:
    """How many of these items it has results for. Those unreached, or spoiled by us or a judge, do not count."""
    index = await experiment_items.index_of(db, candidate)
    whole = [
        not any(run.unreached or run.fault in ("platform", "judge") for run in read_item_result(item_result))
        for item_result in index.item_results
    ]
    return sum(whole[code] for key, code in zip(index.pair_keys, index.codes, strict=True) if key in pair_keys)


async def baseline_of(db: Session, experiment: Experiment) -> Experiment | None:
    """The one that was chosen when it ended; until then, the one that would be."""
    if experiment.progress.baseline_id is not None:
        return await db.get_one(Experiment, experiment.progress.baseline_id)
    return await choose(db, experiment, set((await experiment_items.index_of(db, experiment)).pair_keys))


async def _earlier_live_run(db: Session, experiment: Experiment) -> Experiment | None:
    """The newest that could be a baseline, whether it is barred or not."""
    where = (_whole_runs(experiment), _on_main(experiment), _earlier(experiment), _on_live(experiment))
    return await _newest_fit(db, *where)


async def _run_of_former_agent(db: Session, experiment: Experiment) -> Experiment | None:
    """The eval's newest whole run of some of these items on an agent that it had before, which may be deleted."""
    where = (_whole_runs(experiment, same_agent=False), _on_main(experiment), _earlier(experiment))
    found = await db.exec(select_experiments().where(*where).order_by(LINE.desc()).limit(_MOST_PAIRED))
    if not (runs := [each for each in found if not unfit(each)]):
        return None
    pair_keys = set((await index_of(db, experiment)).pair_keys)
    for each in runs:
        if await _count_pairs(db, each, pair_keys):
            return each
    return None


async def in_force(db: Session, experiment: Experiment) -> tuple[Experiment | None, Experiment | None]:
    """The runs whose items a change is held to: the eval's newest on a version that is or was live, of any agent.

    A barred run adds its items and takes none away, so these are the newest that is not barred and a newer that is.
    There are none for the live version itself, since running that is how new items come into force.
    """
    if await _runs_live_version(db, experiment) and not await _run_of_former_agent(db, experiment):
        return None, None
    released = select(AgentVersion.id).where(
        AgentVersion.agent_id == Experiment.agent_id,
        or_(~col(AgentVersion.candidate), AgentVersion.number == Experiment.live_version),
        or_(and_(_PLAIN, AgentVersion.id == Experiment.version_id), AgentVersion.fingerprint == Experiment.fingerprint),
    )
    earlier = (IS_WHOLE, _on_main(experiment), _earlier(experiment))
    is_barred = col(ExperimentProgress.barred).is_(True)
    # While no version is live, any may be the baseline.
    may_be_baseline = or_(released.exists(), and_(_PLAIN, col(Experiment.live_version).is_(None)))
    sound = await _newest_fit(db, *earlier, ~is_barred, may_be_baseline)
    return sound, await _newest_fit(db, *earlier, is_barred, released.exists(), (sound.line if sound else 0) < LINE)


async def _newest_fit(db: Session, *where: Condition) -> Experiment | None:
    found = await db.exec(select_experiments().where(*where).order_by(LINE.desc()).limit(_MOST_LISTED))
    return next((each for each in found if not unfit(each)), None)


async def is_first_live_run(db: Session, experiment: Experiment) -> bool:
    """Whether it is the first whole run of the live version, the only kind that needs no baseline.

    An agent that took another's place in the eval is not excused, or deleting an agent would clear any regression.
    """
    if not await _tests_live(db, experiment) or await _earlier_live_run(db, experiment):
        return False
    return await _run_of_former_agent(db, experiment) is None


async def why_none(db: Session, experiment: Experiment) -> str:
    """Why an experiment has no baseline, and what gives it one."""
    live = f"version {experiment.live_version}, which was live when it started"
    if barred := await _earlier_live_run(db, experiment):
        return f"{barred.id} ran {live}, but may be worse than its own baseline. To use it anyway, accept it"
    if experiment.branch is not None:
        return "run the eval on the main branch, or pass a report from there as --baseline"
    if experiment.live_version is None:
        without_a_server = "run the report's own agent on this eval first, or make this run the baseline with --accept"
        return f"no version is live. An admin can promote one. Without a server, {without_a_server}"
    if await _tests_live(db, experiment):
        if cause := unfit(experiment):
            return f"it is the first to run {live}, and cannot be one itself: {cause}"
        if former := await _run_of_former_agent(db, experiment):
            return f"this agent took the place of the one that {former.id} ran. Compare with that, then accept this one"
        return f"this is the first full run of the live version, v{experiment.live_version}. It becomes the baseline"
    return f"nothing has run all items to the end, without overrides, on {live}. Run that version"


async def to_settle_against(db: Session, experiment: Experiment, pair_keys: Set[int]) -> Experiment:
    """The baseline of an experiment that is to stop early. It is fixed before the first run."""
    baseline = await choose(db, experiment, pair_keys)
    if baseline is None:
        raise Invalid("There is no baseline to settle against. Run this eval on the live version first.", "stop_early")
    if changed := evaluators.changed_since(baseline, experiment):
        message = f"The evaluators changed since the baseline ({', '.join(changed)}). Re-score {baseline.id} first."
        raise Invalid(message, "stop_early", rescore=baseline.id)
    return baseline


async def as_saved(db: Session, experiment: Experiment, side: Side) -> SavedBaseline:
    """All that another server needs in order to compare with this experiment."""
    cause = unfit(experiment) or (experiment.override and "it has an override")
    if cause or experiment.progress.barred:
        raise Conflict(f"{experiment.id} cannot be a baseline: {cause or 'it may be worse than its own'}.")
    index = await index_of(db, experiment)
    places = defaultdict(list)
    for at, code in enumerate(index.codes):
        places[index.item_results[code]].append(at)
    groups = [
        {
            "runs": [run._asdict() for run in read_item_result(item_result)],
            "pair_keys": [_key_as_text(index.pair_keys[at]) for at in group],
        }
        for item_result, group in places.items()
    ]
    numbers = await measures.to_save(db, experiment, [index.positions[at] for group in places.values() for at in group])
    content: dict[str, Any] = {
        "fingerprint": experiment.fingerprint,
        "scoring": evaluators.absolute(experiment),
        "measures": numbers,
    }
    named = side.model_dump(include=set(SavedBaseline.model_fields))
    content |= {"items": groups, "must_pass": await _must_pass_as_text(db, experiment)}
    content["no_regression"] = bool((experiment.require or {}).get("no_regression"))
    return SavedBaseline.model_validate(named | content, strict=False)


async def item_keys(db: Session, experiment: Experiment) -> ItemKeys:
    items = list(map(_key_as_text, (await index_of(db, experiment)).pair_keys))
    return ItemKeys(items=items, must_pass=await _must_pass_as_text(db, experiment))


async def _must_pass_as_text(db: Session, experiment: Experiment) -> list[str]:
    return sorted(map(_key_as_text, await experiment_items.must_pass_keys(db, experiment)))


def _key_as_text(pair_key: int) -> str:
    """Many readers of JSON would round a 64-bit number."""
    return pair_key.to_bytes(8, signed=True).hex()


def _key_from_text(text: str) -> int:
    return int.from_bytes(bytes.fromhex(text), signed=True)


def give_saved(db: Session, experiment: Experiment, baseline: SavedBaseline) -> None:
    """Have an experiment, and its retries and re-scores, compared with this instead of a stored one."""
    db.add(GivenBaseline(line=experiment.line, content=baseline.model_dump(mode="json")))


class Saved(NamedTuple):
    """What a saved baseline brings with it, and a stored one has in its rows."""

    measures: Measures
    must_pass: frozenset[int]
    # Those of a later run, which was barred.
    later_items: frozenset[int]


async def saved_given_to(db: Session, experiment: Experiment) -> tuple[Experiment, ItemIndex, Side, Saved] | None:
    """The saved baseline that an experiment was started with. The Experiment that stands for it is never stored."""
    if (row := await db.get(GivenBaseline, experiment.line)) is None:
        return None
    baseline = SavedBaseline.model_validate(row.content)
    item_results = [item_result_of(ResultCode(**dict(run)) for run in group.runs) for group in baseline.items]
    codes = {_key_from_text(key): code for code, group in enumerate(baseline.items) for key in group.pair_keys}
    places = range(len(codes))
    restored = Experiment(items=len(codes), **baseline.model_dump(include={"fingerprint", "repeats", "scoring"}))
    restored.progress = ExperimentProgress(status="completed")
    side = Side(
        **baseline.model_dump(include=set(Side.model_fields)),
        **restored.model_dump(include={"sample", "selected_from", "override"}),
        **restored.progress.model_dump(include={"status", "partial", "dataset_version"}),
        variant=f"v{baseline.version}",
        age_seconds=(now() - baseline.ran_at).total_seconds(),
        saved=True,
    )
    index = ItemIndex(item_results, places, places, list(codes), list(codes.values()))
    later = baseline.later or ItemKeys(items=[], must_pass=[])
    must_pass = frozenset(map(_key_from_text, baseline.must_pass + later.must_pass))
    items = frozenset(map(_key_from_text, later.items))
    return restored, index, side, Saved(measures.from_saved(baseline, len(codes)), must_pass, items)
