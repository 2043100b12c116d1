"""The vendor's own SDK: OpenAI's on its two wires, Anthropic's on the third."""

from workload import PROMPT, Invoice, Order, convert

MESSAGES = [{"role": "user", "content": PROMPT}]


def client_for(wire, url, is_async=False):
    if wire == "anthropic":
        import anthropic as vendor

        kind = vendor.AsyncAnthropic if is_async else vendor.Anthropic
    else:
        import openai as vendor

        kind = vendor.AsyncOpenAI if is_async else vendor.OpenAI
    # Both vendors advise their aiohttp client for concurrency.
    http_client = vendor.DefaultAioHttpClient() if is_async else None
    return kind(base_url=url, api_key="key", http_client=http_client)


def request(wire, client, shape):
    """The resource to call, its arguments, and how to get the value from what it gives."""
    if wire == "openai-chat":
        arguments = {"messages": MESSAGES, "response_format": shape}
        return client.chat.completions, arguments, lambda reply: reply.choices[0].message.parsed
    if wire == "openai-responses":
        return client.responses, {"input": PROMPT, "text_format": shape}, lambda r: r.output_parsed
    arguments = {"messages": MESSAGES, "output_format": shape, "max_tokens": 1000}
    return client.messages, arguments, lambda reply: reply.parsed_output


def typed(wire, url, variant):
    resource, arguments, value = request(wire, client_for(wire, url), Invoice)
    return lambda: value(resource.parse(model="test", **arguments))


def concurrent(wire, url, variant):
    resource, arguments, value = request(wire, client_for(wire, url, is_async=True), Invoice)

    async def call():
        return value(await resource.parse(model="test", **arguments))

    return call


def loop(wire, url, variant):
    if wire != "anthropic":
        return None  # OpenAI's SDK has no tool loop
    from anthropic import beta_tool

    runner, tools = client_for(wire, url).beta.messages.tool_runner, [beta_tool(convert)]
    arguments = {"model": "test", "max_tokens": 1000, "messages": MESSAGES, "tools": tools}
    return lambda: runner(**arguments, thread=False).until_done().content[0].text


def stream(wire, url, variant):
    from jiter import from_json

    resource, arguments, value = request(wire, client_for(wire, url), Order)
    final = {"openai-chat": "completion", "openai-responses": "response"}.get(wire, "message")

    def call():
        with resource.stream(model="test", **arguments) as events:
            for event in events:  # on Chat Completions the SDK parses each partial unasked
                if event.type == "text":
                    event.parsed_snapshot()
                elif event.type == "response.output_text.delta":
                    from_json(event.snapshot.encode(), partial_mode="trailing-strings")
            return value(getattr(events, f"get_final_{final}")())

    return call
