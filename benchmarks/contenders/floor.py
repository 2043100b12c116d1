"""The bare HTTP library and pydantic, with a request that was built in advance."""

from pydantic_core import from_json, to_json
from workload import PROMPT, Invoice

PATHS = {"openai-chat": "/chat/completions", "openai-responses": "/responses"}
HEADERS = {"authorization": "Bearer key", "content-type": "application/json"}
BODY = to_json({"model": "test", "messages": [{"role": "user", "content": PROMPT}]})


def read(data):
    body = from_json(data)
    if "choices" in body:
        return Invoice.model_validate_json(body["choices"][0]["message"]["content"])
    return Invoice.model_validate_json(body.get("output", [body])[0]["content"][0]["text"])


def typed(wire, url, variant):
    from http.client import HTTPConnection

    _, _, host, path = (url + PATHS.get(wire, "/v1/messages")).split("/", 3)
    connection = HTTPConnection(host)

    def call():
        connection.request("POST", f"/{path}", BODY, HEADERS)
        return read(connection.getresponse().read())

    return call


def concurrent(wire, url, variant):
    import aiohttp

    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
    url += PATHS.get(wire, "/v1/messages")

    async def call():
        async with session.post(url, data=BODY, headers=HEADERS) as response:
            return read(await response.read())

    return call
