from tests.cli.conftest import env, project  # noqa: F401
