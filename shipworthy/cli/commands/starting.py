"""`shipworthy init` and `shipworthy demo`."""

from pathlib import Path
from typing import Annotated

import typer

from shipworthy.cli.app import app, interrupt_on_sigterm
from shipworthy.errors import ShipworthyError

_PACKAGE = Path(__file__).parent.parent.parent


@app.command()
def init(folder: Annotated[Path, typer.Argument(help="Where to write it.")] = Path()) -> None:
    """Write a starter: an eval file, an agent and some cases."""
    sources = sorted(path for path in (_PACKAGE / "starter").iterdir() if path.is_file())
    if taken := [source.name for source in sources if (folder / source.name).exists()]:
        raise ShipworthyError(f"{', '.join(taken)} would be overwritten; name another folder: shipworthy init evals")
    folder.mkdir(parents=True, exist_ok=True)
    for source in sources:
        (folder / source.name).write_bytes(source.read_bytes())
        print(f"Wrote {folder / source.name}")
    print(f"Next: shipworthy run {folder / 'shipworthy.yaml'}")


@app.command()
def demo() -> None:
    """Test a small agent that needs no key."""
    from shipworthy.evalfile.loading import load
    from shipworthy.running.display import show_results
    from shipworthy.running.session import opened

    interrupt_on_sigterm()
    with opened(load(_PACKAGE / "demo" / "shipworthy.yaml")) as session:
        results = session.run_evals()
        show_results(results)
    if results[-1].experiment["status"] != "completed" or results[-1].experiment["summary"]["outcomes"].get("error"):
        raise typer.Exit(3)
    print("The agent gets some cases wrong, as real ones do. To test your own: shipworthy init")
