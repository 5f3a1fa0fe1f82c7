"""The pages on conversation tests, tools and worlds."""

import shutil

from tests.support.hosts import EXAMPLES
from tests.support.manual import walkthrough


@walkthrough("conversation-tests.md", "worlds.md", "tools.md")
def test_the_page_is_followed_from_the_support_example(steps, terminal, project):
    shutil.copy(EXAMPLES / "support/agent.py", project.folder)
    terminal.follow(*steps)
