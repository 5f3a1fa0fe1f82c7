"""The JSON report, and reading one back as a baseline. Every report has a mark by which an image leaves it out."""

import json
from dataclasses import asdict
from pathlib import Path

from shipworthy.client.regressions import SavedBaseline
from shipworthy.errors import ShipworthyError
from shipworthy.running.results import Result, overall


def as_json(results: list[Result]) -> str:
    evals = [
        {
            "name": result.name,
            "verdict": result.verdict,
            "require": result.require.model_dump(exclude_defaults=True),
            "checks": [asdict(check) for check in result.checks],
            "comparison": result.comparison,
            "broken_items": result.regression["broken"] if result.regression else [],
            "url": result.url,
            **result.experiment,
            "runs": result.runs,
            **({"tests": result.report["tests"]} if result.report else {"as_baseline": result.as_baseline}),
        }
        for result in results
    ]
    return json.dumps({"shipworthy_report": 1, "verdict": overall(results), "evals": evals})


def baselines_in(path: Path) -> dict[str, SavedBaseline]:
    """By the name of the eval."""
    try:
        evals = json.loads(path.read_bytes())["evals"]
        found = {each["name"]: each["as_baseline"] for each in evals if "tests" not in each}
        cut_short = any(check["name"] in ("max_cost", "status") for each in evals for check in each["checks"])
    except OSError as error:
        raise ShipworthyError(f"--baseline: cannot read {path}: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise ShipworthyError(f"--baseline: {path} is not a report; save one with `run --json-file`.") from None
    if cut_short or not all(found.values()):
        raise ShipworthyError(
            f"--baseline: {path} is of a run that was cut short, all errors, or had --sample or --set."
        )
    return found
