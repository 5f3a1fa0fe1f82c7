"""The `shipworthy` command. Each module here adds its own commands, and imports heavy things late."""

import atexit
import gc
import importlib
import pkgutil
import sys

from shipworthy.errors import ApiError, ShipworthyError


def add_commands() -> None:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")


def main() -> None:
    # At Python's own threshold, a tenth of a short command goes on walking the modules that it has just imported.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from shipworthy.cli.app import app, cleanup

    add_commands()
    try:
        with cleanup:
            app(prog_name="shipworthy")
    except (ShipworthyError, OSError) as error:
        cause = f"{error.filename}: {error.strerror}." if isinstance(error, OSError) and error.filename else error
        print(f"Error: {cause}", file=sys.stderr)
        # A server that is away says nothing about the agent or the file.
        sys.exit(3 if isinstance(error, ApiError) and (error.status or 500) >= 500 else 2)
