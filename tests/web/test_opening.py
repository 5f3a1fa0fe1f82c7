"""From the command line to the pages."""

import os
import pty
import re
import subprocess
import sys

from playwright.sync_api import expect

COMMAND = [sys.executable, "-m", "shipworthy"]


def environment_for(api, tmp_path):
    # `true` stands in for the browser that the command would start.
    own = {"SHIPWORTHY_URL": api.url, "SHIPWORTHY_TOKEN": api.token, "SHIPWORTHY_HOME": str(tmp_path)}
    return os.environ | own | {"BROWSER": "true"}


def read_until(terminal, pattern):
    shown = ""
    while not (found := re.search(pattern, shown)):
        shown += os.read(terminal, 4096).decode(errors="replace")
    return found[0]


def test_open_prints_a_link_to_the_page(api, new_tab, tmp_path):
    link = subprocess.check_output([*COMMAND, "open", "matrix"], env=environment_for(api, tmp_path), text=True)
    page = new_tab().page
    page.goto(link.strip())
    expect(page.get_by_role("heading", level=1)).to_have_text("Eval matrix")


def test_on_a_terminal_the_demo_ends_at_its_verdict(api, new_tab, tmp_path):
    terminal, its_end = pty.openpty()
    streams = {"stdin": its_end, "stdout": its_end, "stderr": its_end}
    with subprocess.Popen([*COMMAND, "demo"], env=environment_for(api, tmp_path), **streams) as demo:
        os.close(its_end)
        try:
            read_until(terminal, r"in the browser\?")
            os.write(terminal, b"\n")
            tab = new_tab()
            tab.page.goto(read_until(terminal, r"http\S+\s").strip())
            expect(tab.page.get_by_label("Verdict")).to_contain_text("Better than v1")
            assert "?with=exp_" in tab.page.url
            tab.check("demo")
            assert demo.wait(30) == 0
        finally:
            demo.terminate()
            os.close(terminal)
