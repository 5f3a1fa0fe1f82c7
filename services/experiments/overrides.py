"""Whether an override reached the agent's code. One that did not changed nothing."""

import re
from collections.abc import Collection

from models import jsontext
from models.shapes.experiments import Summary
from models.tables.experiments import Experiment
from services import registry
from services.database import Session, sql
from services.experiments.results import refusal_note

# Providers answer with a dated name: gpt-4o-2024-08-06 is gpt-4o, and gpt-4o-mini is not.
_RELEASE = re.compile(r"[-@](\d{4}-\d\d-\d\d|\d{8}|\d{3,4}|latest)(-v\d+(:\d+)?)?$")


def _bare(name: str) -> str:
    return name.rpartition("/")[2].lower()


def was_called(names: Collection[str], reported: Collection[str]) -> bool:
    """`names` are those of one model. A name with a date matches no other date."""
    wanted = {_RELEASE.sub("", name) if name.endswith("-latest") else name for name in map(_bare, names)}
    return any(name in wanted or _RELEASE.sub("", name) in wanted for name in map(_bare, reported))


async def use_of(db: Session, experiment: Experiment) -> dict[str, str]:
    """For each overridden key: used, unused, or unknown if the agent reports nothing that would tell."""
    if experiment.override is None:
        return {}
    query = "SELECT DISTINCT used FROM runs WHERE experiment_id = :id AND used IS NOT NULL"
    reports = [jsontext.stored(text) for text in (await sql(db, query, id=experiment.id)).scalars()]
    called = {model for report in reports for model in report["models"]}
    read = {key for report in reports for key in report["read"] or ()}
    tells_reads = any(report["read"] is not None for report in reports)
    registered = await registry.models_for(db, experiment)

    def use(group: str, key: str, value: str) -> str:
        if group == "models" and called:
            names = [value, registered[value].model] if value in registered else [value]
            return "used" if was_called(names, called) else "unused"
        if not tells_reads:
            return "unknown"
        return "used" if f"{group}.{key}" in read else "unused"

    changes = ((group, *change) for group, values in experiment.override.items() for change in values.items())
    return {f"{group}.{key}": use(group, key, value) for group, key, value in changes}


def warnings(experiment: Experiment, summary: Summary) -> list[str]:
    """Of settings that changed nothing. None until it has ended, since a later run may yet use the key."""
    if experiment.status == "running":
        return []
    refused = summary.refused_settings
    unused = {name: use for name, use in summary.override_use.items() if use != "used" and name not in refused}
    return [*map(refusal_note, refused), *(_warning(experiment, name, use) for name, use in unused.items())]


def _warning(experiment: Experiment, name: str, use: str) -> str:
    group, _, key = name.partition(".")
    if use == "unknown":
        evidence = "neither its usage nor the keys that it read" if group == "models" else "no keys as read"
        return f"Whether the override of {name} was used is unknown: the agent reports {evidence}."
    if group == "models":
        model = experiment.config["models"][key]
        return f"The overridden model {model} ({name}) was never called. Does the agent read context.config.models?"
    return f"The override of {name} was never read, so it changed nothing."
