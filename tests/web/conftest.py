import pytest
from playwright.sync_api import expect, sync_playwright

pytest.register_assert_rewrite("tests.web.browsing")

from tests.web.browsing import Tab, launch  # noqa: E402

expect.set_options(timeout=30_000)


# Playwright keeps an event loop running, which must be gone before other packages' tests call `asyncio.run`.
@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def new_tab(browser, server):
    """`new_tab()` is a signed-out browser of its own; `.sign_in(api, role)` signs it in."""
    tabs = []

    def opened(url=server.url):
        tabs.append(Tab(browser, url))
        return tabs[-1]

    yield opened
    for each in tabs:
        each.close()


@pytest.fixture
def tab(new_tab, api):
    return new_tab().sign_in(api)
