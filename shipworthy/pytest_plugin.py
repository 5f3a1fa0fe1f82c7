"""The hooks that pytest loads in every project. Until there is an eval file to collect, nothing else is imported."""

from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("shipworthy_files", "Eval files to collect, each eval and conversation test as an item.", "paths")
    group = parser.getgroup("shipworthy")
    group.addoption("--shipworthy-sample", type=int, metavar="N", help="Run only this many items of each eval.")
    group.addoption("--shipworthy-baseline", type=Path, metavar="FILE", help="Compare with this JSON report.")
    group.addoption("--shipworthy-branch", metavar="NAME", help="By default as CI or git says.")


def _listed(config: pytest.Config) -> list[Path]:
    return [path.resolve() for path in config.getini("shipworthy_files")]


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "shipworthy: an eval or a conversation test of an eval file.")
    if config.args_source != pytest.Config.ArgsSource.ARGS:
        # They may lie outside `testpaths`. Like those, they count only in or below the folder that pytest runs in.
        here = config.invocation_params.dir.resolve()
        listed = [str(path) for path in _listed(config) if here == config.rootpath.resolve() or here in path.parents]
        config.args = [*config.args, *listed]


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """Evals cost money, so a file is never collected for its name alone."""
    if file_path.suffix not in (".yaml", ".yml"):
        return None
    if file_path.resolve() not in _listed(parent.config) and not _is_asked_for(file_path, parent):
        return None
    from shipworthy.runner.pytest_items import EvalFileNode

    return EvalFileNode.from_parent(parent, path=file_path)


def _is_asked_for(path: Path, parent: pytest.Collector) -> bool:
    """Whether it is an eval file that the command line names. Other plugins collect YAML too."""
    if not parent.session.isinitpath(path):
        return False
    from shipworthy.evalfile.references import data_files

    return "shipworthy" in path.name or bool(data_files(path))
