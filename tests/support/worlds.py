"""A world in the SDK's own host, without the command line."""

import os
from contextlib import contextmanager

from shipworthy.hosting.processes import SECRET_HEADER, Place, PythonProcess


@contextmanager
def world_host(folder, source, name="Shop"):
    """The host's process, with the world as the API takes it in its `world`."""
    (folder / "shop.py").write_text(source)
    environment = {key: value for key, value in os.environ.items() if key != "VIRTUAL_ENV"}
    place = Place(folder, environment, folder / "log")
    host = PythonProcess(f"shop.py:{name}", place, folder, more={"world": {"files": []}})
    try:
        host.world = host.ready()
        yield host
    finally:
        host.stop()


def announce(api, host, agent="agent"):
    """Lets the agent's runs find the world, and returns it."""
    address = {"url": host.url, "headers": {SECRET_HEADER: host.secret}}
    api.put(f"/agents/{agent}/endpoints", image=host.world["image"], ttl=300, **address)
    return host.world
