"""How long every page and every GET route takes, with experiments of 100,000 runs and as many production runs stored.

python -m benchmarks.pages [ITEMS] [PATTERN]

The routes are found in the app. One that `benchmarks.scene` gives nothing to read is named, and fails the benchmark.
With a PATTERN, only the addresses that it is found in are timed.
"""

import re
import sys
from collections.abc import Iterator
from itertools import product
from statistics import median

import httpx
import psutil
from fastapi.routing import iter_route_contexts

from api.main import create_app
from api.routes import PREFIX
from benchmarks.scene import Scene, set_scene
from benchmarks.workloads import rig, timed
from tests.support.api import Api

TARGET_MS = 200
REQUESTS = 3
# These read or send every item or run, so the target is not for them.
READS_ALL = re.compile(
    r"/(fit|needs-fix|export|failures|proposed-schema|as-baseline|item-keys)\b|[?&](q|group|by|metadata)="
)
# What answers every address that is no page, and Temporal's own pages.
NOT_OURS = ("/e/{environment}/{rest:path}", "/temporal/{rest:path}")
_PARAMETER = re.compile(r"(?:([\w-]+)/)?\{(\w+)(?::path)?\}")


def signed_in(api: Api) -> httpx.Client:
    browser = httpx.Client(base_url=f"{api.url}/e/{api.get('/me')['environment']}/", timeout=300, trust_env=False)
    secret = httpx.URL(api.post("/sign-in-links")["url"]).path.rpartition("/")[2]
    browser.post(f"{api.url}/api/v1/session/link", json={"link": secret}, headers={"X-Requested-With": "benchmark"})
    return browser


def get_routes() -> list[str]:
    found = (route for route in iter_route_contexts(create_app().routes) if "GET" in (route.methods or ()))
    return [path for path in dict.fromkeys(route.path for route in found) if path and path not in NOT_OURS]


def addresses(route: str, scene: Scene) -> Iterator[str]:
    """The route with each choice of the scene's values, and each of its queries. None if a value is lacking."""
    names = [before or name for before, name in _PARAMETER.findall(route)]
    shape = _PARAMETER.sub(lambda found: f"{found[1]}/{{}}" if found[1] else "{}", route)
    queries = scene.queries.get(shape.removeprefix(PREFIX).replace("/e/{}", ""), [""])
    for *values, query in product(*(scene.values.get(name, ()) for name in names), queries):
        yield shape.format(*values) + (query and f"?{query}")


def measure(browser: httpx.Client, process: psutil.Process, path: str) -> float:
    """Prints the first request's time, the median of the next ones, their CPU time in the API, and the reply's size."""

    def fetch() -> int:
        with browser.stream("GET", path) as reply:
            if reply.is_error:
                reply.raise_for_status()
            return sum(map(len, reply.iter_raw()))

    first, size = timed(fetch)
    before, requests = sum(process.cpu_times()[:2]), REQUESTS if first < 2 else 1
    usual = 1000 * median(timed(fetch)[0] for _ in range(requests))
    cpu = 1000 * (sum(process.cpu_times()[:2]) - before) / requests
    shown = re.sub(r"^http://[^/]+", "", path)
    print(f"{1000 * first:8.0f} {usual:8.0f} {cpu:8.0f} {size / 1000:8.0f}  {shown}", flush=True)
    return usual


def _time_route(route: str, scene: Scene, browser: httpx.Client, api: psutil.Process, only: str) -> dict[str, float]:
    """By address. Not every choice of values names something, as an agent and another's monitor do not."""
    browser.headers["Authorization"] = f"Bearer {scene.token_for(route.removeprefix(PREFIX))}"
    times = {}
    for address in filter(re.compile(only).search, addresses(route, scene)):
        try:
            times[address] = measure(browser, api, scene.api.url + address)
        except httpx.HTTPStatusError as refusal:
            if refusal.response.status_code not in (404, 409, 422):
                raise
    return times


def main(items: int = 100_000, only: str = "") -> None:
    with rig() as (server, agent):
        scene = set_scene(server, agent, items)
        browser, process = signed_in(scene.api), psutil.Process(server.info()["children"]["api"])
        print("first ms usual ms   CPU ms       kB  address")
        times = {route: _time_route(route, scene, browser, process, only) for route in get_routes()}
    bound = {address: ms for each in times.values() for address, ms in each.items() if not READS_ALL.search(address)}
    slow = [address for address, ms in bound.items() if ms >= TARGET_MS]
    untimed = [] if only else [route for route, each in times.items() if not each]
    print(f"{sum(map(len, times.values()))} addresses of {len(times)} routes.")
    print(f"The slowest with a target usually takes {max(bound.values(), default=0):.0f} ms; that is {TARGET_MS} ms.")
    print(*(f"Over the target: {address}" for address in slow), sep="\n")
    print(*(f"Give it something to read in benchmarks/scene.py: {route}" for route in untimed), sep="\n")
    sys.exit(bool(slow or untimed))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]), *sys.argv[2:3])
