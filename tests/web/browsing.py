"""A browser tab that minds its console and its accessibility."""

import os
import re
import shutil
from pathlib import Path
from urllib.parse import quote, urlsplit

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

AXE = Axe()
# Runs in the page, so that the rules of lesser faults take no time and only the findings come back.
SERIOUS_FAULTS = """async () => {
  const lesser = axe._audit.rules.filter((rule) => ["minor", "moderate"].includes(rule.impact));
  const rules = Object.fromEntries(lesser.map((rule) => [rule.id, { enabled: false }]));
  const { violations } = await axe.run({ rules, resultTypes: ["violations"] });
  return violations.map((each) => [each.id, each.nodes.slice(0, 3).map((node) => node.html)]);
}"""
# Chromium logs every refusal of the API, and tests provoke those on purpose.
REFUSAL = re.compile(r"Failed to load resource: the server responded with a status of 4\d\d")
PASTE = """(cell, text) => {
  const clipboardData = new DataTransfer();
  clipboardData.setData("text/plain", text);
  cell.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true, cancelable: true }));
}"""


def add_rows(tab, total):
    expect(tab.page.locator("[data-notes]")).to_contain_text(f"Rows found: {total}.")
    expect(tab.page.locator("[aria-busy]")).to_have_count(0)
    tab.check("matching")
    tab.press("Add the rows")


def launch(playwright):
    """The system's Chromium or, without one, the one that `playwright install chromium` fetched.

    The headless shell loads a page in a third of the whole browser's time.
    """
    found = filter(None, map(shutil.which, ("chromium-headless-shell", "chromium", "google-chrome")))
    return playwright.chromium.launch(executable_path=next(found, None))


class Tab:
    def __init__(self, browser, url):
        self.url, self.base, self.errors = url, url, []
        self.context = browser.new_context(viewport={"width": 1280, "height": 800})
        self.context.set_default_timeout(20_000)
        self.page = self.context.new_page()
        self.page.on("console", self._logged)
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))

    def _logged(self, message):
        is_refusal = REFUSAL.match(message.text) and "/static/" not in message.location["url"]
        if message.type == "error" and not is_refusal:
            self.errors.append(f"{self.page.url}: {message.text}")

    def sign_in(self, admin, role="admin"):
        """As a token, or as a new person in another role."""
        self.base = f"{self.url}/e/{quote(admin.get('/me')['environment'])}"
        if role == "admin":
            route, link, more = "link", admin.post("/sign-in-links"), {}
        else:
            route, link = "join", admin.post("/invitations", name=role, role=role)
            more = {"email": f"{role}-{os.urandom(4).hex()}@example.com", "password": "a long password"}
        body = {"link": urlsplit(link["url"]).path.rpartition("/")[2], **more}
        reply = self.context.request.post(
            f"{self.url}/api/v1/session/{route}", data=body, headers={"X-Requested-With": "x"}
        )
        assert reply.ok, reply.text()
        return self

    def go(self, path, status=200):
        """Open a page of the environment, and check it."""
        response = self.page.goto(self.base + path)
        assert response.status == status, f"{path}: {response.status}"
        self.check(path)
        return self.page

    def check(self, name=""):
        self.page.wait_for_load_state()
        if folder := os.environ.get("SCREENSHOTS"):
            self._photograph(
                Path(folder), re.sub(r"\W+", "-", name or self.page.url.removeprefix(self.base)).strip("-")
            )
        self.page.evaluate(AXE.axe_script)
        assert not self.page.evaluate(SERIOUS_FAULTS), self.page.url

    def _photograph(self, folder, name):
        test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition("::test_")[2][:16]
        for scheme in ("dark", "light"):
            self.page.emulate_media(color_scheme=scheme)
            self.page.screenshot(path=folder / scheme / f"{test}-{name}.png")

    def press(self, name, within=None):
        """Click the visible button or link of this name; in an open dialog, that dialog's."""
        dialogs = self.page.locator("dialog[open]")
        scope = within or (dialogs.last if dialogs.count() else self.page.locator("main"))
        scope.get_by_role("button", name=name, exact=True).or_(
            scope.get_by_role("link", name=name, exact=True)
        ).first.click()

    def submit(self, name, within=None):
        """Press a button, and wait for the page that follows."""
        with self.page.expect_navigation():
            self.press(name, within)

    def field(self, label):
        return self.page.get_by_label(re.compile(rf"^\s*{re.escape(label)}")).locator("visible=true")

    def close(self):
        self.context.close()
        assert not self.errors
