"""What the manual points at exists, and what the product has is in the manual."""

import re

import httpx
import pytest

from runtime.settings import Settings
from tests.support.manual import PAGES, anchors, code_spans, prose

NOT_ROUTES = {"/lines/*/note", "/refunds/0", "/api/v1", "/body", "/order/id", "/data", "/e/default/experiments/exp_..."}
OUTSIDE_THE_SCHEMA = {"/docs", "/healthz", "/readyz"}
ROUTE = re.compile(r"(?:(GET|POST|PUT|PATCH|DELETE) )?(\{gateway\.url\})?(/[^\s?]+)(?:\?(\S+))?")


def links(path):
    """Each relative link, as the file that it leads to and an anchor."""
    for link in re.findall(r"\]\((?!https://)([^)]+)\)", prose(path)):
        file, _, anchor = link.partition("#")
        yield (path.parent / file).resolve() if file else path, anchor


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    broken = [
        f"{target.name}#{anchor}"
        for target, anchor in links(PAGES[page])
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_the_index_lists_every_page():
    index = PAGES["docs/README.md"]
    assert set(PAGES.values()) - {target for target, _ in links(index)} == {index}


def operations_at(paths, path):
    """By method. The manual leaves off the API's prefix, and may put an example in a placeholder's place."""
    return [
        (method.upper(), operation)
        for template, operations in paths.items()
        if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template.removeprefix("/api/v1")), path.removeprefix("/api/v1"))
        for method, operation in operations.items()
    ]


def exists(paths, method, gateway, path, query):
    asked = set(re.findall(r"(\w+)=", query or ""))
    return any(
        method in (None, known) and asked <= {each["name"] for each in operation.get("parameters", [])}
        for known, operation in operations_at(paths, "/gateway" + path if gateway else path)
    )


def test_routes_exist_with_their_methods_and_parameters(server):
    with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as http:
        paths = http.get("/openapi.json").json()["paths"]
        assert all(http.get(path).is_success for path in OUTSIDE_THE_SCHEMA)
    spans = {span for path in PAGES.values() for span in code_spans(path)} - NOT_ROUTES - OUTSIDE_THE_SCHEMA
    routes = [route for route in map(ROUTE.match, sorted(spans)) if route]
    assert len(routes) > 50
    assert not [route[0] for route in routes if not exists(paths, *route.groups())]


def test_the_settings_are_those_in_operating():
    section = prose(PAGES["operating.md"]).partition("\n## Settings\n")[2].partition("\n## ")[0]
    first_cells = " ".join(re.findall(r"^\|([^|]*)", section, re.M))
    of_the_client = {"URL", "TOKEN", "PYTHON", "REQUIRE_SERVING", "LINGER_SECONDS"}
    assert set(re.findall(r"`(\w+)`", first_cells)) == {name.upper() for name in Settings.model_fields} | of_the_client
