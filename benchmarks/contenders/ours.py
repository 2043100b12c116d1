from workload import PROMPT, Invoice, Order, convert

import shapecall


def typed(wire, url, variant):
    model = shapecall.Model(f"{wire}:test", base_url=url, api_key="key")
    return lambda: model.extract(Invoice, PROMPT)


def concurrent(wire, url, variant):
    model = shapecall.AsyncModel(f"{wire}:test", base_url=url, api_key="key")
    return lambda: model.extract(Invoice, PROMPT)


def loop(wire, url, variant):
    model = shapecall.Model(f"{wire}:test", base_url=url, api_key="key")
    tools = [shapecall.tool(convert)]  # made once, as the peers' are
    return lambda: model.run(PROMPT, tools=tools).output


def stream(wire, url, variant):
    model = shapecall.Model(f"{wire}:test", base_url=url, api_key="key")

    def call():
        for event in model.stream(PROMPT, output=Order):
            if isinstance(event, shapecall.Partial):
                assert event.value is not None
        return event.output

    return call
