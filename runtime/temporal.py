"""The one way to reach Temporal: address, namespace, TLS and API key all come from the settings."""

import logging
from functools import cache
from pathlib import Path

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, ListSearchAttributesRequest
from temporalio.client import Client, TLSConfig
from temporalio.runtime import LoggingConfig, Runtime, TelemetryConfig, TelemetryFilter
from temporalio.service import HttpConnectProxyConfig, RPCError, RPCStatusCode

from runtime import private_network, signatures
from runtime.settings import SEARCH_ATTRIBUTES, Settings, settings

log = logging.getLogger(__name__)


async def connect(config: Settings | None = None, *, lazy: bool = False) -> Client:
    """Raises RuntimeError while Temporal is unreachable. A lazy client connects on first use and runs no workers."""
    config = config or settings()
    path = socket_of(config.temporal_address)
    return await Client.connect(
        "localhost:7233" if path else config.temporal_address,  # Whatever is asked of it, the socket has one end.
        http_connect_proxy_config=HttpConnectProxyConfig(f"unix:{path}") if path else None,
        namespace=config.temporal_namespace,
        api_key=config.temporal_api_key.get_secret_value() or None,
        tls=_tls(config),
        lazy=lazy,
        runtime=_quiet_runtime() if path else None,
        **(signatures.client_options() if config.temporal_signed else {}),
    )


@cache
def _quiet_runtime() -> Runtime:
    """The usual one warns at each connection through a proxy that it will not balance load by DNS."""
    usual = TelemetryFilter(core_level="WARN", other_level="ERROR").formatted()
    return Runtime(telemetry=TelemetryConfig(logging=LoggingConfig(f"{usual},temporal_sdk_bridge::client=ERROR")))


def socket_of(address: str) -> str | None:
    """The Unix socket that an address names, if it names one. Raises RuntimeError if its folder is missing."""
    try:
        return private_network.short_path(address.removeprefix("unix:")) if address.startswith("unix:") else None
    except OSError as error:
        raise RuntimeError(f"Temporal cannot be reached at {address}: {error.strerror}.") from None


async def register_search_attributes() -> None:
    """Add those that the namespace lacks: Temporal refuses a workflow that carries an unknown one."""
    try:
        await _add_missing_attributes(await connect())
    except RPCError as error:
        if error.status != RPCStatusCode.PERMISSION_DENIED:
            raise
        log.warning("Could not register search attributes with %s: %s", settings().temporal_address, error)


async def _add_missing_attributes(client: Client) -> None:
    operator = client.operator_service
    known = await operator.list_search_attributes(ListSearchAttributesRequest(namespace=client.namespace))
    keyword = IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD
    missing = {name: keyword for name in SEARCH_ATTRIBUTES if name not in known.custom_attributes}
    if missing:
        request = AddSearchAttributesRequest(namespace=client.namespace, search_attributes=missing)
        await operator.add_search_attributes(request)


def _tls(config: Settings) -> TLSConfig | bool:
    """Unless told otherwise, any credential or certificate turns TLS on, so that no key travels in the clear."""
    implied = config.temporal_api_key or config.temporal_tls_ca or config.temporal_tls_cert
    wanted = bool(implied or config.temporal_tls_server_name) if config.temporal_tls is None else config.temporal_tls
    return wanted and TLSConfig(
        server_root_ca_cert=_read(config.temporal_tls_ca),
        client_cert=_read(config.temporal_tls_cert),
        client_private_key=_read(config.temporal_tls_key),
        domain=config.temporal_tls_server_name,
    )


def _read(path: Path | None) -> bytes | None:
    return path.read_bytes() if path else None
