"""Shipworthy's agent SDK and client. Each name loads on first use, so importing this costs nothing."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shipworthy.client import Client as Client
    from shipworthy.errors import ApiError as ApiError
    from shipworthy.errors import ShipworthyError as ShipworthyError
    from shipworthy.errors import ToolError as ToolError
    from shipworthy.sdk.agent import Agent as Agent
    from shipworthy.sdk.agent import capability as capability
    from shipworthy.sdk.context import Context as Context
    from shipworthy.sdk.context import Hold as Hold
    from shipworthy.sdk.context import current_context as current_context
    from shipworthy.sdk.context import report_usage as report_usage
    from shipworthy.sdk.context import serving as serving
    from shipworthy.sdk.live_config import LiveConfig as LiveConfig
    from shipworthy.sdk.reporter import Reporter as Reporter
    from shipworthy.sdk.tools import tool as tool
    from shipworthy.sdk.tools import wrap_tools as wrap_tools
    from shipworthy.sdk.tracing import step as step

_MODULE_OF = {
    "Agent": "sdk.agent",
    "ApiError": "errors",
    "Client": "client",
    "Context": "sdk.context",
    "Hold": "sdk.context",
    "LiveConfig": "sdk.live_config",
    "Reporter": "sdk.reporter",
    "ShipworthyError": "errors",
    "ToolError": "errors",
    "capability": "sdk.agent",
    "current_context": "sdk.context",
    "report_usage": "sdk.context",
    "serving": "sdk.context",
    "step": "sdk.tracing",
    "tool": "sdk.tools",
    "wrap_tools": "sdk.tools",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'shipworthy' has no attribute {name!r}")
    return getattr(import_module(f"shipworthy.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_MODULE_OF)
