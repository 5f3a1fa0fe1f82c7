"""HTTPS_PROXY, HTTP_PROXY and NO_PROXY. Only our own proxy knows the server's name, so nothing works without it."""

import base64
import datetime
import os
import select
import socket
import socketserver
import ssl
import threading
from contextlib import suppress
from urllib.parse import urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import shipworthy
from shipworthy import ApiError, Client, Reporter, ShipworthyError
from shipworthy.proxy import proxy_for
from shipworthy.sdk import tools

HOST = "shipworthy.invalid"
CREDENTIALS = "Basic " + base64.b64encode(b"ann:p@ss").decode()


def write_certificate(path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, HOST)]), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(HOST)]), critical=False)
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem) + secret)


class Forwarder(socketserver.StreamRequestHandler):
    """Passes every request to the test's server. Inside a tunnel, it stands in for that server's TLS."""

    rbufsize = 0

    def handle(self):
        head = b""
        while not head.endswith(b"\r\n\r\n") and (line := self.rfile.readline()):
            head += line
        self.server.asked.append(head.decode())
        client = self.connection
        if f"Proxy-Authorization: {CREDENTIALS}".encode() not in head:
            return client.sendall(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
        if head.startswith(b"CONNECT"):
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            client, head = self.server.tls.wrap_socket(client, server_side=True), b""
        with client, socket.create_connection(self.server.upstream) as server, suppress(OSError):
            server.sendall(head.replace(f" http://{HOST}/".encode(), b" /", 1))
            other = {client: server, server: client}
            while data := (ready := select.select(other, [], [])[0][0]).recv(2**20):
                other[ready].sendall(data)
        return None


@pytest.fixture
def no_settings(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def proxy(api, tmp_path, monkeypatch, no_settings):
    write_certificate(tmp_path / "server.pem")
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Forwarder) as proxy:
        proxy.daemon_threads, proxy.asked, proxy.upstream = True, [], ("127.0.0.1", urlsplit(api.url).port)
        proxy.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        proxy.tls.load_cert_chain(tmp_path / "server.pem")
        url = f"http://ann:p%40ss@127.0.0.1:{proxy.server_address[1]}"
        proxy.settings = {"HTTP_PROXY": url, "HTTPS_PROXY": url, "SSL_CERT_FILE": str(tmp_path / "server.pem")}
        for name, value in proxy.settings.items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        yield proxy
        proxy.shutdown()


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_run_and_its_relay_go_through_it_and_calls_to_the_agent_do_not(project, proxy, api, scheme):
    project.env = {name: value for name, value in project.env.items() if not name.lower().endswith("_proxy")}
    project.env |= proxy.settings | {"SHIPWORTHY_URL": f"{scheme}://{HOST}"}

    assert project.write().run()["summary"]["items_passed"] == 2

    targets = {head.split()[1] for head in proxy.asked}
    if scheme == "https":
        assert targets == {f"{HOST}:443"}
        assert api.token not in "".join(proxy.asked)
    else:
        assert {urlsplit(target).netloc for target in targets} == {HOST}
        assert any("upgrade: websocket" in head.lower() for head in proxy.asked)


def test_the_reporter_goes_through_it(proxy, api):
    reporter = Reporter("agent", url=f"https://{HOST}", token=api.token)
    with reporter.run("question") as run:
        run.output = "answer"

    assert reporter.flush(30)
    assert [run["output"] for run in api.every("/runs")] == ["answer"]


def test_a_tools_request_to_the_gateway_goes_through_it(proxy, monkeypatch):
    monkeypatch.setattr(tools, "_declared", {})
    gateway = {"url": f"http://{HOST}/api/v1/gateway", "token": "of no run"}

    with pytest.raises(ShipworthyError, match="answered 401"), shipworthy.serving({"context": {"gateway": gateway}}):
        shipworthy.tool("refund")(lambda: None)()

    assert proxy.asked[0].startswith(f"POST http://{HOST}/api/v1/gateway/tools ")


def test_loopback_is_reached_directly(proxy, api):
    assert list(Client(api.url, api.token).agents.list()) == []
    assert proxy.asked == []


def test_an_error_names_the_proxy_and_not_its_password(proxy, api, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.settings["HTTP_PROXY"].replace("p%40ss", "hunter2"))

    with pytest.raises(ApiError, match=r"through the proxy 127.0.0.1:\d+\) answered 407") as raised:
        Client(f"http://{HOST}", api.token).agents.get("agent")

    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "no_proxy", "is_proxied"),
    [
        ("https://a.example.com", "", True),
        ("http://a.example.com", "", False),
        ("https://a.example.com", "other.org, Example.com", False),
        ("https://a.example.com", ".example.com", False),
        ("https://badexample.com", "example.com", True),
        ("https://a.example.com:8443", "a.example.com:8443", False),
        ("https://a.example.com", "a.example.com:8443", True),
        ("https://a.example.com", "*", False),
        ("https://192.0.2.7", "192.0.2.0/24", False),
        ("https://198.51.100.7", "192.0.2.0/24", True),
        ("https://[2001:db8::1]", "2001:db8::1", False),
        ("https://localhost:8000", "", False),
        ("https://127.0.0.2", "", False),
        ("https://[::1]", "", False),
    ],
)
def test_which_addresses_are_proxied(no_settings, monkeypatch, url, no_proxy, is_proxied):
    monkeypatch.setenv("https_proxy", "127.0.0.1:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)

    assert (proxy_for(url) is not None) == is_proxied


@pytest.mark.parametrize("value", ["socks5://ann:hunter2@127.0.0.1:1080", "http://127.0.0.1:port", "http://"])
def test_a_proxy_that_cannot_be_used_is_refused(no_settings, monkeypatch, value):
    monkeypatch.setenv("HTTPS_PROXY", value)

    with pytest.raises(ShipworthyError, match="HTTPS_PROXY must look like http://HOST:PORT") as raised:
        Client(f"https://{HOST}", "token")

    assert "hunter2" not in str(raised.value)
