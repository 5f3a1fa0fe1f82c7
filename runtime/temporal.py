"""The one way to reach Temporal: address, namespace, TLS and API key all come from the settings."""

import logging
from pathlib import Path

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, ListSearchAttributesRequest
from temporalio.client import Client, TLSConfig
from temporalio.service import RPCError, RPCStatusCode

from runtime.settings import SEARCH_ATTRIBUTES, Settings, settings

log = logging.getLogger(__name__)


async def connect(*, lazy: bool = False) -> Client:
    """Raises RuntimeError while Temporal is unreachable. A lazy client connects on first use and runs no workers."""
    config = settings()
    return await Client.connect(
        config.temporal_address,
        namespace=config.temporal_namespace,
        api_key=config.temporal_api_key.get_secret_value() or None,
        tls=_tls(config),
        lazy=lazy,
    )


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
