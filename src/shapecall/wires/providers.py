"""The provider table. Every quirk of a server is a field here, and a new provider is one row."""

from dataclasses import dataclass, replace
from typing import Literal

from shapecall.output.form import Dialect

Mode = Literal["json_schema", "tool", "json_object", "prompt"]
MODES: tuple[Mode, ...] = ("json_schema", "tool", "json_object", "prompt")
_OLLAMA_PORT = 11434


@dataclass(frozen=True, eq=False, repr=False)
class Provider:
    """One row of the table."""

    name: str
    base_url: str = ""
    """Empty where every account has its own."""
    key_variables: tuple[str, ...] = ()
    url_variable: str = ""
    url_suffix: str = ""
    """Added to an address that lacks it."""
    needs_key: bool = True
    wire: Literal["chat", "responses", "anthropic"] = "chat"
    modes: tuple[Mode, ...] = MODES
    """What `mode="auto"` tries, in order."""
    dialect: Dialect = "openai"
    limit_field: str = "max_tokens"
    shows_schema: bool = False
    """The model is sure to see a response format's schema, so the prompt need not repeat it."""
    format_with_tools: bool = False
    """A response format does not stop the model from calling tools."""
    calls_tools: bool = True
    """The model has native tool calling."""
    names_forced_tool: bool = True
    """`tool_choice` may name a tool; else it is only ever a string."""
    stream_usage: bool = True
    """`stream_options` is understood."""
    streams_formats: bool = True
    replays_reasoning: bool = False
    """Every turn with calls must carry `reasoning_content`, if only an empty one."""
    call_signature: str = ""
    """Stands in for the thought signature that another provider's calls lack."""
    short_call_ids: bool = False
    """Call ids must be nine letters and digits."""
    user_after_tool: bool = True
    drops_overflow: bool = False
    """What does not fit the context is dropped without an error."""
    hides_truncation: bool = False
    """A reply is called complete however it ended."""
    on_this_machine: bool = False
    """It enforces a grammar here, so a schema may hold values from the user's text."""


def _own_server(name: str, port: int, *key_variables: str) -> Provider:
    url = f"http://localhost:{port}/v1"
    return Provider(name, url, key_variables, needs_key=False, dialect="grammar")


_OPENAI = Provider(
    "openai",
    "https://api.openai.com/v1",
    ("OPENAI_API_KEY",),
    "OPENAI_BASE_URL",
    wire="responses",
    limit_field="max_completion_tokens",
    shows_schema=True,
    format_with_tools=True,
)

_ROWS = (
    _OPENAI,
    replace(
        _OPENAI,
        name="azure",
        base_url="",
        key_variables=("AZURE_OPENAI_API_KEY",),
        url_variable="AZURE_OPENAI_ENDPOINT",
        url_suffix="/openai/v1",
    ),
    Provider(
        "anthropic",
        "https://api.anthropic.com",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        "ANTHROPIC_BASE_URL",
        wire="anthropic",
        modes=("json_schema", "tool", "prompt"),
        dialect="anthropic",
        shows_schema=True,
        format_with_tools=True,
    ),
    Provider(
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        call_signature="skip_thought_signature_validator",
    ),
    Provider("groq", "https://api.groq.com/openai/v1", ("GROQ_API_KEY",), streams_formats=False),
    Provider(
        "mistral",
        "https://api.mistral.ai/v1",
        ("MISTRAL_API_KEY",),
        stream_usage=False,
        short_call_ids=True,
        user_after_tool=False,
    ),
    Provider(
        "deepseek",
        "https://api.deepseek.com",
        ("DEEPSEEK_API_KEY",),
        modes=("json_object", "prompt"),
        replays_reasoning=True,
    ),
    Provider("openrouter", "https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",)),
    Provider("together", "https://api.together.ai/v1", ("TOGETHER_API_KEY",)),
    Provider("xai", "https://api.x.ai/v1", ("XAI_API_KEY",), limit_field="max_completion_tokens"),
    replace(
        _own_server("ollama", _OLLAMA_PORT, "OLLAMA_API_KEY"), url_suffix="/v1", drops_overflow=True
    ),
    _own_server("vllm", 8000, "VLLM_API_KEY"),
    replace(
        _own_server("lmstudio", 1234),
        modes=("json_schema", "tool", "prompt"),
        names_forced_tool=False,
    ),
    replace(_own_server("llamacpp", 8080, "LLAMA_API_KEY"), names_forced_tool=False),
    Provider("local", needs_key=False, dialect="grammar", names_forced_tool=False),
)

PROVIDERS = {row.name: row for row in _ROWS} | {
    "openai-chat": replace(_OPENAI, wire="chat"),
    "openai-responses": _OPENAI,
}


def at_address(prefix: str, host: str, port: int | None) -> Provider:
    """The row for `prefix`, less what holds only on the vendor's own hosts."""
    row = PROVIDERS[prefix]
    if port == _OLLAMA_PORT:
        row = replace(row, drops_overflow=True)
    if row.name == "openai" and not f".{host}".endswith((".openai.com", ".openai.azure.com")):
        wire = "chat" if prefix == "openai" else row.wire
        return replace(
            row,
            wire=wire,
            limit_field="max_tokens",
            shows_schema=False,
            format_with_tools=wire != "chat",
            hides_truncation=wire == "responses",
        )
    if row.name == "anthropic" and host != "api.anthropic.com":
        return replace(row, shows_schema=False)
    if row.name == "ollama" and host == "ollama.com":
        return replace(row, drops_overflow=False)
    if row.dialect == "grammar" and host in ("localhost", "127.0.0.1", "::1"):
        return replace(row, on_this_machine=True)
    return row
