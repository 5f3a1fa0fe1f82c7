"""How long each page takes, with two 100,000-run experiments, as many production runs and 200 tests stored.

python -m benchmarks.pages [ITEMS]
"""

import sys
from statistics import median
from typing import Any

import httpx
import psutil

from benchmarks import traffic
from benchmarks.workloads import Workload, rig, run, set_up, timed
from tests.support.api import Api

TARGET_MS = 200
REQUESTS = 5
LISTS = "agents evals experiments matrix datasets evaluators models dashboard runs conversations review"
TABS = {
    "agents/agent": ("", "/setup", "/eval", "/eval/new", "/tests", "/test-runs", "/prompts", "/deploy"),
    "evals/answers": ("", "/settings", "/schedules"),
    "datasets/cases": ("", "?version=1", "?item=77", "/needs-fix", "/candidates", "/evals", "/settings"),
    "settings": ("/people", "/tokens", "/webhooks", "/account"),
}
# Pages fetch this part after they are drawn. It checks every item against a schema.
FIT = "evals/answers/fit"


class WithTopics(Workload):
    """An experiment can be sliced only by a key that its items have."""

    def cases(self) -> list[dict[str, Any]]:
        return [{**case, "metadata": {"topic": number % 10}} for number, case in enumerate(super().cases())]


def signed_in(api: Api) -> httpx.Client:
    browser = httpx.Client(base_url=f"{api.url}/e/{api.get('/me')['environment']}/", timeout=120, trust_env=False)
    secret = httpx.URL(api.post("/sign-in-links")["url"]).path.rpartition("/")[2]
    browser.post(f"{api.url}/api/v1/session/link", json={"link": secret}, headers={"X-Requested-With": "benchmark"})
    return browser


def paths(experiment: str, items: int) -> list[str]:
    views = ("", f"?cursor={items - 60}", f"?item={items}", "?outcome=failed", "?score=pattern", "?change=broken")
    views += ("?flaky=true", "?by=topic", "/compare", "/compare?change=fixed")
    tabs = {**TABS, f"experiments/{experiment}": views}
    pages = [*LISTS.split(), *(page + tab for page, each in tabs.items() for tab in each)]
    return [*pages, f"agents/agent/prompts?experiment={experiment}"]


def measure(browser: httpx.Client, process: psutil.Process, path: str) -> float:
    """Prints the first request's time, the median of the next ones, and their CPU time in the API."""

    def milliseconds() -> float:
        return 1000 * timed(lambda: browser.get(path).raise_for_status())[0]

    first, before = milliseconds(), sum(process.cpu_times()[:2])
    usual = median(milliseconds() for _ in range(REQUESTS))
    cpu = 1000 * (sum(process.cpu_times()[:2]) - before) / REQUESTS
    print(f"{first:8.0f} {usual:8.0f} {cpu:8.0f}  {path}", flush=True)
    return usual


def main(items: int = 100_000) -> None:
    workload = WithTopics(items)
    with rig() as (server, agent):
        api = set_up(server, agent, workload)
        run(api, workload)
        experiment = run(api, workload)[1]["id"]
        pages = [*paths(experiment, items), *traffic.fill(api, agent, items)]
        browser, process = signed_in(api), psutil.Process(server.info()["children"]["api"])
        print("first ms usual ms   CPU ms  page")
        slowest = max(measure(browser, process, path) for path in pages)
        measure(browser, process, FIT)
    print(f"The slowest page usually takes {slowest:.0f} ms; the target is {TARGET_MS} ms.")
    sys.exit(slowest >= TARGET_MS)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
