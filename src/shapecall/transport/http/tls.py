"""Which certificates to trust: the system's, plus the bundles named by the usual variables."""

import os
import ssl
from functools import lru_cache

from shapecall.errors import UsageError

_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_DIR")


def tls_context() -> ssl.SSLContext:
    return _load(frozenset(filter(None, map(os.environ.get, _BUNDLE_VARIABLES))))


@lru_cache(maxsize=4)
def _load(bundles: frozenset[str]) -> ssl.SSLContext:
    context = ssl.create_default_context()
    if not bundles and not context.cert_store_stats()["x509"]:
        import certifi

        bundles = frozenset([certifi.where()])
    # OpenSSL has read its own two variables already, and a bundle takes 20 ms to load.
    for bundle in bundles - {os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")}:
        try:
            context.load_verify_locations(*((None, bundle) if os.path.isdir(bundle) else (bundle,)))
        except OSError as error:
            raise UsageError(f"Cannot load the CA bundle {bundle}: {error}") from None
    return context
