"""The way to a server: where to connect, any tunnel to ask for, and how a request starts."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from shapecall.transport.endpoint import Endpoint, basic_auth, parse_proxy


class Route:
    def __init__(self, endpoint: Endpoint) -> None:
        url = urlsplit(endpoint.origin)
        self.endpoint = endpoint
        self.tls_name = (url.hostname or "").rstrip(".") if url.scheme == "https" else None
        self.address = (url.hostname or "", url.port or (443 if self.tls_name else 80))
        """The server's, or the proxy's."""
        self.tunnel = b""
        """The request that opens a tunnel through the proxy, if one is needed."""

        if not (host := url.netloc).isascii():
            name, colon, port = host.partition(":")
            host = name.encode("idna").decode() + colon + port
        headers = {"host": host, "accept-encoding": "identity", **endpoint.headers}
        target = endpoint.target
        if endpoint.proxy:
            proxy = parse_proxy(endpoint.proxy)
            credentials = {"proxy-authorization": basic_auth(proxy)} if proxy.username else {}
            self.address = (proxy.hostname or "", proxy.port or 80)
            if self.tls_name:
                server = host if url.port else f"{host}:443"
                self.tunnel = _head(f"CONNECT {server}", {"host": server, **credentials}) + b"\r\n"
            else:
                target, headers = f"http://{host}{target}", headers | credentials
        self._head = _head(f"{endpoint.method} {target}", headers)

    def request(self, body: bytes) -> bytes:
        return b"%bcontent-length: %d\r\n\r\n%b" % (self._head, len(body), body)


def _head(start: str, headers: Mapping[str, str]) -> bytes:
    """The endpoint has checked that every part can go in a header."""
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"{start} HTTP/1.1\r\n{lines}".encode()
