"""The pages that a reader follows from top to bottom, with every command's output."""

from tests.support.manual import walkthrough
from tests.support.terminal import Terminal

COMMITTER = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in {"NAME": "test", "EMAIL": "test@example.com"}.items()
}


@walkthrough("tutorial.md")
def test_the_tutorial(steps, project):
    """A new user has no server, so the first command starts one."""
    env = {name: value for name, value in project.env.items() if name not in ("SHIPWORTHY_URL", "SHIPWORTHY_TOKEN")}
    env |= COMMITTER | {"GIT_CONFIG_GLOBAL": "/dev/null", "SHIPWORTHY_LINGER_SECONDS": "900"}
    terminal = Terminal(project.folder, env)
    try:
        terminal.follow(*steps)
        # The reports' last hint must lead somewhere, though the server has stopped and this agent records no steps.
        [*_, experiment] = terminal.ids.values()
        assert "@shipworthy.step" in terminal.run(f"shipworthy runs trace {experiment}-run-1")
    finally:
        terminal.run("shipworthy stop")


@walkthrough("recipe-rag.md", "recipe-classifier.md", "recipe-extraction.md", "recipe-agent.md")
def test_a_recipe(steps, terminal):
    terminal.follow(*steps)
