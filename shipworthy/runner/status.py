"""What `shipworthy status` and `shipworthy stop` find and say."""

import os
import sys
from typing import Any

from shipworthy.home import home
from shipworthy.runner.server import activity, duration, running, stop

_TEMPORAL = {
    "private": "Temporal is private: it has a network namespace of its own, and no other user can reach it.",
    "signed": (
        "Temporal is open to this machine's users, since it has no network namespace of its own. What crosses it is "
        "signed, so they can stop or delay work, but cannot start any or change a result."
    ),
    "outside": "Temporal is your own, and so is the control of who can reach it.",
}


def server_status() -> dict[str, Any]:
    """It holds no secret, and asking does not keep an on-demand server up."""
    server = running()
    state = "ready" if server.get("ready") else "stopping" if server.get("stopping") else "starting"
    return {
        "home": str(home()),
        "running": bool(server),
        "state": state if server else "stopped",
        "url": server.get("url"),
        "pid": server.get("pid"),
        "on_demand": "linger" in server,
        "linger_seconds": server.get("linger"),
        "work": activity().get("work") if server.get("ready") else None,
        "temporal": server.get("temporal_access", "outside") if "temporal_address" in server else None,
        "temporal_ui_url": server.get("temporal_ui_url") or None,
        "configured_url": os.environ.get("SHIPWORTHY_URL") or None,
    }


def in_words(status: dict[str, Any]) -> str:
    lines = _about_server(status) if status["running"] else [f"No server is running on {status['home']}."]
    if status["configured_url"]:
        lines.append("SHIPWORTHY_URL is set, so other commands use the server that it names.")
    return "\n".join(lines)


def _about_server(status: dict[str, Any]) -> list[str]:
    lines = [f"The server on {status['home']} is {status['state']}, at {status['url']} (pid {status['pid']})."]
    if seconds := status["linger_seconds"]:
        lines.append(f"A command started it. It stops when it has been idle for {duration(seconds)}.")
    else:
        lines.append("It stops with the commands that use it." if status["on_demand"] else "`serve` started it.")
    if status["work"] is not None:
        lines.append(f"Running: {_counted(status['work']) or 'nothing'}.")
    if status["temporal"]:
        lines.append(_TEMPORAL[status["temporal"]])
    if status["temporal_ui_url"]:
        lines.append(f"Temporal's UI is at {status['temporal_ui_url']}")
    return lines


def stop_server() -> dict[str, Any]:
    server = running()
    work = activity().get("work", {}) if server.get("ready") else {}
    if "production runs" in work:
        print("Waiting for production calls to finish. Press Ctrl-C to stop at once.", file=sys.stderr)
    if server:
        stop(server)
    unfinished = {kind: count for kind, count in work.items() if kind != "production runs"}
    return {"home": str(home()), "stopped": bool(server), "pid": server.get("pid"), "unfinished": unfinished}


def stop_in_words(result: dict[str, Any]) -> str:
    if not result["stopped"]:
        return f"No server is running on {result['home']}."
    later = f" This goes on at the next start: {_counted(result['unfinished'])}." if result["unfinished"] else ""
    return f"Stopped the server on {result['home']}.{later}"


def _counted(work: dict[str, int]) -> str:
    return ", ".join(f"{kind} ({count})" for kind, count in work.items())
