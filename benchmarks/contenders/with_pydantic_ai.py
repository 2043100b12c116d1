import asyncio

from pydantic_ai import Agent, NativeOutput
from workload import PROMPT, Invoice, Order, convert

from contenders.sdk import client_for


def agent(wire, url, variant, shape, **options):
    client = client_for(wire, url, is_async=True)
    profile = {"supports_json_schema_output": True}
    if wire == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        provider = AnthropicProvider(anthropic_client=client)
        model = AnthropicModel(
            "test", provider=provider, profile=profile, settings={"max_tokens": 1000}
        )
    else:
        from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
        from pydantic_ai.providers.openai import OpenAIProvider

        kind = OpenAIChatModel if wire == "openai-chat" else OpenAIResponsesModel
        model = kind("test", provider=OpenAIProvider(openai_client=client), profile=profile)
    is_native = variant == "schema" and shape is not str
    return Agent(model, output_type=NativeOutput(shape) if is_native else shape, **options)


def typed(wire, url, variant):
    run = agent(wire, url, variant, Invoice).run_sync
    return lambda: run(PROMPT).output


def concurrent(wire, url, variant):
    run = agent(wire, url, variant, Invoice).run

    async def call():
        return (await run(PROMPT)).output

    return call


def loop(wire, url, variant):
    # As a coroutine, which spares it a thread for each call.
    async def convert_async(amount: float, source: str, target: str) -> str:
        """Convert an amount between two currencies."""
        return convert(amount, source, target)

    run = agent(wire, url, variant, str, tools=[convert_async]).run_sync
    return lambda: run(PROMPT).output


def stream(wire, url, variant):
    run_stream, runner = agent(wire, url, variant, Order).run_stream, asyncio.Runner()

    async def call():
        async with run_stream(PROMPT) as result:
            async for _ in result.stream_output():  # at its default of ten partials a second
                pass
            return await result.get_output()

    return lambda: runner.run(call())
