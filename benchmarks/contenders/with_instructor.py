from collections import deque

import instructor
from workload import Invoice, Order

from contenders.sdk import MESSAGES, client_for


def client(wire, url, variant, is_async=False):
    mode = instructor.Mode.JSON_SCHEMA if variant == "schema" else instructor.Mode.TOOLS
    if wire == "anthropic":
        return instructor.from_anthropic(
            client_for(wire, url, is_async), mode=mode, max_tokens=1000
        )
    if wire == "openai-responses":
        mode = instructor.Mode.RESPONSES_TOOLS
    return instructor.from_openai(client_for(wire, url, is_async), mode=mode)


def typed(wire, url, variant, is_async=False):
    create = client(wire, url, variant, is_async).create
    return lambda: create(model="test", messages=MESSAGES.copy(), response_model=Invoice)


def concurrent(wire, url, variant):
    return typed(wire, url, variant, is_async=True)


def stream(wire, url, variant):
    create = client(wire, url, variant).create_partial
    return lambda: deque(create(model="test", messages=MESSAGES.copy(), response_model=Order), 1)[0]
