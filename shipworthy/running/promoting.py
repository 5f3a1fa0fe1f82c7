"""`run --promote`: a version that passed, and is not worse, goes live."""

from shipworthy.client import Client
from shipworthy.errors import ApiError
from shipworthy.running.checks import Check
from shipworthy.running.results import Result, overall


def promote(client: Client, results: list[Result], live_before: int | None) -> Check:
    """The experiments must have been started with `no_regression`. The verdict decides the exit code."""
    if overall(results) != "passed":
        return Check("promote", overall(results), "Not promoted: it did not pass.")
    tested = results[0].experiment
    if (live := client.agents.get(tested["agent"])["live"]) not in (live_before, tested["version"]):
        return Check("promote", "inconclusive", f"Not promoted: version {live} went live meanwhile. Run it again.")
    version = client.experiments.make_candidate(tested["id"])["version"] if tested["override"] else tested["version"]
    try:
        client.agents.promote(tested["agent"], version)
    except ApiError as refusal:
        if refusal.status != 409:
            raise
        return Check("promote", "failed", "Not promoted:", refusal.detail)
    advice = " Its override is not in your files yet; `shipworthy pull` writes it there." if tested["override"] else ""
    return Check("promote", "passed", "", f"{tested['agent']} v{version} is live.{advice}")
