"""`run --promote`: a version that passed, and is not worse, goes live."""

from shipworthy.client import Client
from shipworthy.errors import ApiError
from shipworthy.running.results import EXIT_CODES, Result, overall


def promote(client: Client, results: list[Result], live_before: int | None) -> tuple[int, str]:
    """The exit code, and what happened in words."""
    if overall(results) != "passed":
        return EXIT_CODES[overall(results)], "Not promoted: it did not pass."
    for result in results:
        comparison = result.comparison
        if comparison and comparison["verdict"] == "worse":
            return EXIT_CODES["failed"], f"Not promoted: on {result.name} it is worse than the live version."
        if result.experiment["partial"] or (comparison and comparison["changed_evaluators"]):
            return EXIT_CODES["inconclusive"], f"Not promoted: the comparison on {result.name} is not whole."
    tested = results[0].experiment
    if (live := client.agents.get(tested["agent"])["live"]) not in (live_before, tested["version"]):
        return EXIT_CODES["inconclusive"], f"Not promoted: version {live} went live meanwhile. Run it again."
    version = client.experiments.make_candidate(tested["id"])["version"] if tested["override"] else tested["version"]
    try:
        client.agents.promote(tested["agent"], version)
    except ApiError as refusal:
        if refusal.status != 409:
            raise
        return EXIT_CODES["failed"], f"Not promoted: {refusal.detail}"
    advice = " Its override is not in your files yet; `shipworthy pull` writes it there." if tested["override"] else ""
    return EXIT_CODES["passed"], f"{tested['agent']} v{version} is live.{advice}"
