"""Where requests go, and with which key.

A key from a provider's variable goes only to that provider's own URL, or to the one in its own
base-URL variable. No secret is in any repr, and `redact` takes them out of a server's words.
"""

import base64
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from urllib.parse import SplitResult, quote, unquote, urlsplit

from shapecall.errors import UsageError
from shapecall.patterns import pattern
from shapecall.wires.base import Wire
from shapecall.wires.providers import PROVIDERS, Provider, at_address

_ACCOUNT_HEADERS = {"OPENAI_ORG_ID": "openai-organization", "OPENAI_PROJECT_ID": "openai-project"}
_SECRET_NAME = pattern(r"auth|key|token|secret|cookie|sig|code", re.IGNORECASE)


@dataclass(eq=False, repr=False)
class Endpoint:
    """All that a request needs besides its body."""

    provider: Provider
    wire: Wire
    origin: str
    """Scheme, host and port."""
    target: str
    """Path and query."""
    headers: dict[str, str]
    proxy: str | None
    method: str = "POST"
    server: bytes = b""
    """What the server called itself in its last response."""

    def redact(self, text: str) -> str:
        query = (pair.partition("=")[::2] for pair in self.target.partition("?")[2].split("&"))
        for name, value in (*self.headers.items(), *query):
            secret = value.rpartition(" ")[2]
            # Shorter ones are placeholders such as "x", which would match inside any word.
            if len(secret) >= 6 and _SECRET_NAME.search(name):
                text = text.replace(secret, "[redacted]")
        return text


def endpoint_for(
    prefix: str, base_url: str | None, api_key: str | None, headers: Mapping[str, str]
) -> Endpoint:
    row = PROVIDERS[prefix]
    own_urls = [url for url in (os.environ.get(row.url_variable), row.base_url) if url]
    if base_url is None and not own_urls:
        raise UsageError(f"Set {row.url_variable}, or pass a base URL, to use {prefix}.")
    address = own_urls[0] if base_url is None else base_url
    url = _parse(address, row)
    sent = {"content-type": "application/json", "user-agent": "shapecall"}

    if api_key is None and any(_tidy(own, row) == _tidy(address, row) for own in own_urls):
        api_key = next(filter(None, map(os.environ.get, row.key_variables)), None)
        if row.name == "openai":
            sent |= {h: os.environ[v] for v, h in _ACCOUNT_HEADERS.items() if os.environ.get(v)}
    has_own_auth = any(_SECRET_NAME.search(name) for name in headers)
    if api_key and api_key.strip():
        sent["authorization"] = f"Bearer {api_key.strip()}"
    elif url.username:
        sent["authorization"] = basic_auth(url)
    elif row.needs_key and base_url is None and address == row.base_url and not has_own_auth:
        raise UsageError(f"No API key for {prefix}: set {row.key_variables[0]}.")

    provider = at_address(prefix, url.hostname or "", url.port)
    wire: Wire = import_module(f"shapecall.wires.{provider.wire}").WIRE
    sent |= wire.headers | {name.lower(): value for name, value in headers.items()}
    for name, value in sent.items():
        if not (re.fullmatch(r"[\w-]+", name, re.ASCII) and re.fullmatch(r"[ -~\t]*", value)):
            what = "API key" if name == "authorization" else f"header {name!r}"
            raise UsageError(f"The {what} has characters that cannot go in an HTTP header.")
    origin = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
    target = url.path + wire.path + (f"?{url.query}" if url.query else "")
    proxy = None if prefix == "local" else _proxy_for(url)
    return Endpoint(provider, wire, origin, target, sent, proxy)


def basic_auth(url: SplitResult) -> str:
    credentials = f"{unquote(url.username or '')}:{unquote(url.password or '')}"
    return f"Basic {base64.b64encode(credentials.encode()).decode()}"


def parse_proxy(address: str) -> SplitResult:
    url = _split(address if "://" in address else f"http://{address}")
    if not (url and url.scheme == "http"):
        raise UsageError("The proxy in the environment must look like http://host:port.")
    return url


def _tidy(address: str, row: Provider) -> str:
    start, mark, query = address.strip().partition("?")
    start = start.rstrip("/")
    if row.url_suffix and not start.endswith("/v1"):
        start += row.url_suffix
    return start + mark + query


def _parse(address: str, row: Provider) -> SplitResult:
    if url := _split(_tidy(address, row)):
        return url._replace(path=quote(url.path, "/%:@"), query=quote(url.query, "/%:@=&+"))
    raise UsageError("The base URL must look like http://host:port/path or https://host/path.")


def _split(address: str) -> SplitResult | None:
    try:
        url = urlsplit(address)
        is_whole = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        return None
    return url if is_whole and url.netloc.isprintable() and " " not in url.netloc else None


def _proxy_for(url: SplitResult) -> str | None:
    """Resolved once for a model: doing it for each request costs more than the request."""
    names = (f"{url.scheme}_proxy", "all_proxy")
    if not any(os.environ.get(name) or os.environ.get(name.upper()) for name in names):
        return None
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    entries = proxies.get("no", "").lower().split(",")
    is_exempt = any(_covers(entry.strip(), url.hostname or "") for entry in entries)
    return None if is_exempt or proxy_bypass(url.netloc.rpartition("@")[2]) else proxy


def _covers(entry: str, host: str) -> bool:
    """The forms of `NO_PROXY` that urllib does not know: `10.0.0.0/8`, `::1` and `*.corp`."""
    from ipaddress import ip_address, ip_network

    try:
        return ip_address(host) in ip_network(entry, strict=False)
    except ValueError:
        return entry.startswith("*") and host.endswith(entry[1:])
