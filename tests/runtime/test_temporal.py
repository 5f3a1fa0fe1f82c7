"""Connecting to an outside Temporal: a real one, behind a TLS front that wants a client certificate."""

import asyncio
import datetime
import ssl
from contextlib import closing, suppress

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from temporalio.api.operatorservice.v1 import ListSearchAttributesRequest
from temporalio.testing import WorkflowEnvironment

from runtime import programs, temporal
from runtime.settings import SEARCH_ATTRIBUTES, Settings

NAME = "temporal.test"


def self_signed(folder):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string(f"CN={NAME}")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(NAME)]), critical=False)
    pem = serialization.Encoding.PEM
    (folder / "cert").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    (folder / "key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return folder / "cert", folder / "key"


async def tls_front(address, cert, key):
    async def copy(reader, writer):
        with closing(writer), suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)

    async def forward(reader, writer):
        back_reader, back_writer = await asyncio.open_connection(*address.split(":"))
        await asyncio.gather(copy(reader, back_writer), copy(back_reader, writer))

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=cert)
    context.load_cert_chain(cert, key)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    return await asyncio.start_server(forward, "127.0.0.1", 0, ssl=context)


def test_mutual_tls_a_namespace_and_search_attributes(tmp_path, monkeypatch):
    cert, key = self_signed(tmp_path)
    program = str(programs.temporal())

    def use(**values):
        monkeypatch.setattr(temporal, "settings", lambda: Settings(temporal_namespace="evals", **values))

    async def check():
        async with await WorkflowEnvironment.start_local(
            namespace="evals",
            dev_server_existing_path=program,
            dev_server_startup_timeout=datetime.timedelta(minutes=1),
        ) as outside:
            plain = outside.client.service_client.config.target_host
            with closing(await tls_front(plain, cert, key)) as front:
                address = f"127.0.0.1:{front.sockets[0].getsockname()[1]}"
                trust = {"temporal_address": address, "temporal_tls_ca": cert, "temporal_tls_server_name": NAME}
                use(**trust, temporal_tls_cert=cert, temporal_tls_key=key)
                await temporal.register_search_attributes()
                await temporal.register_search_attributes()
            request = ListSearchAttributesRequest(namespace="evals")
            known = await outside.client.operator_service.list_search_attributes(request)
            assert set(known.custom_attributes) == set(SEARCH_ATTRIBUTES)

            # An API key turns TLS on, so it is never sent to a server that does not speak it, unless on purpose.
            use(temporal_address=plain, temporal_api_key="key")
            with pytest.raises(RuntimeError):
                await temporal.connect()
            use(temporal_address=plain, temporal_api_key="key", temporal_tls=False)
            assert (await temporal.connect()).api_key == "key"

    asyncio.run(check())
