"""A question to a server's own API, beside the one that the model is reached through."""

from dataclasses import replace
from time import monotonic
from typing import TYPE_CHECKING, Any

from pydantic_core import from_json

from shapecall import jsontext
from shapecall.transport.endpoint import Endpoint
from shapecall.transport.steps import Steps
from shapecall.wires.failures import Failure

if TYPE_CHECKING:
    from shapecall.transport.http.pool import Pool


def inquire(
    pool: "Pool", endpoint: Endpoint, path: str, timeout: float, body: object = None
) -> Steps[Any]:
    """The JSON that comes back, whatever the status, or None. It is a GET unless there is a body.

    It goes to the model's own origin, and is tried once.
    """
    root = endpoint.target.partition("?")[0].removesuffix(endpoint.wire.path).removesuffix("/v1")
    method, data = ("GET", b"") if body is None else ("POST", jsontext.dump(body))
    beside, deadline = replace(endpoint, method=method, target=root + path), monotonic() + timeout
    try:
        connection = yield from pool.post(beside, data, deadline)
        return from_json((yield from connection.read_all(deadline)))
    except (Failure, ValueError):
        return None
