"""Run by the project's interpreter, which may not have Shipworthy: imports this package alone, then hosts the agent."""

import importlib.util
import os
import sys

if __name__ == "__main__":
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("A Python agent needs Python 3.10 or later, and " + sys.executable + " is older.")
    here = os.path.dirname(os.path.realpath(__file__))
    package = os.path.dirname(here)
    checkout = os.path.dirname(package)
    # In a checkout, the server's `models` and `api` lie beside this package, and would shadow the project's.
    hidden = [here, checkout] if os.path.exists(os.path.join(checkout, "pyproject.toml")) else [here]
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) not in hidden]

    spec = importlib.util.spec_from_file_location("shipworthy", os.path.join(package, "__init__.py"))
    assert spec and spec.loader
    sys.modules["shipworthy"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["shipworthy"])

    from shipworthy.sdk.host import main

    main(int(sys.argv[1]))
