"""`shipworthy mcp`."""

from importlib.util import find_spec

from shipworthy.cli.app import app
from shipworthy.errors import ShipworthyError


@app.command()
def mcp() -> None:
    """Serve a coding agent over MCP, on standard input and output."""
    if find_spec("mcp") is None:
        raise ShipworthyError("This command needs the MCP library: pip install mcp")
    from shipworthy.coding.server import serve

    serve()
