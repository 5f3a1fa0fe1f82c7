"""What tests share is in tests/support, or in a helper beside them."""

import ast

from tests.support.data import ROOT


def imported_modules(path):
    """The paths of the modules under tests/ that this file imports."""
    names = set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names |= {each.name for each in node.names}
        elif isinstance(node, ast.ImportFrom):
            names |= {node.module, *(f"{node.module}.{each.name}" for each in node.names)}
    paths = (ROOT / f"{name.replace('.', '/')}.py" for name in names if name.startswith("tests."))
    return [each for each in paths if each.exists()]


def test_only_helpers_are_imported():
    wrong = [
        f"{path.relative_to(ROOT)} imports {module.relative_to(ROOT)}"
        for path in [*ROOT.glob("tests/**/*.py"), *ROOT.glob("benchmarks/**/*.py")]
        for module in imported_modules(path)
        if module.name.startswith(("test_", "conftest")) or module.parent not in (ROOT / "tests/support", path.parent)
    ]
    assert wrong == []
