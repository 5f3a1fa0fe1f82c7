"""The JSON report, and reading one back as a baseline. Every report has a mark by which an image leaves it out."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from shipworthy.client.regressions import SavedBaseline
from shipworthy.errors import ShipworthyError
from shipworthy.running.results import Result, overall

Baselines = Mapping[str, SavedBaseline]
"""By the name of the eval."""


def as_json(results: list[Result], given: Baselines) -> str:
    """Where this run cannot be an eval's baseline, the report hands on the one that it was `given`."""
    evals = [
        {
            "name": result.name,
            **result.experiment,
            "verdict": result.verdict,
            "checks": [asdict(check) for check in result.checks],
            "comparison": result.comparison,
            "broken_items": result.regression["broken"] if result.regression else [],
            "url": result.url,
            "runs": result.runs,
            **({"tests": result.report["tests"]} if result.report else {"as_baseline": result.as_baseline}),
        }
        for result in results
    ]
    replaced = {result.name for result in results if result.as_baseline}
    kept = {name: baseline for name, baseline in given.items() if name not in replaced}
    return json.dumps({"shipworthy_report": 1, "verdict": overall(results), "evals": evals, "kept_baselines": kept})


def baselines_in(path: Path) -> Baselines:
    try:
        report = json.loads(path.read_bytes())
        evals = [each for each in report["evals"] if "tests" not in each]
        found = dict(report.get("kept_baselines", {}))
        found |= {each["name"]: each["as_baseline"] for each in evals if each["as_baseline"]}
        is_trial = any((each["sample"] or each["override"]) and each["name"] not in found for each in evals)
    except OSError as error:
        raise ShipworthyError(f"--baseline: cannot read {path}: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise ShipworthyError(f"--baseline: {path} is not a report; save one with `run --json-file`.") from None
    if is_trial:
        raise ShipworthyError(f"--baseline: {path} is of a run with --sample or --set; save one without them.")
    return found
