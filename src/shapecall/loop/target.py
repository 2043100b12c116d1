"""A model's settings, the server that they lead to, and what has been learnt about it."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, get_args

from pydantic_core import from_json

from shapecall import jsontext
from shapecall.errors import UsageError
from shapecall.transport.endpoint import Endpoint, endpoint_for
from shapecall.wires.providers import MODES, PROVIDERS, Mode, Provider

if TYPE_CHECKING:
    from shapecall.transport.http.pool import Pool

ToolCalling = Literal["auto", "native", "prompt"]

logger = logging.getLogger("shapecall")


@dataclass(eq=False, repr=False)
class Settings:
    """Exactly what the user passed, and so all that is pickled."""

    name: str
    base_url: str | None
    api_key: str | None
    transport_retries: int
    timeout: float
    max_tokens: int | None
    temperature: float | None
    mode: Mode | Literal["auto"]
    tool_calling: ToolCalling
    headers: Mapping[str, str]
    extra_body: Mapping[str, Any]

    def __post_init__(self) -> None:
        require_count("transport_retries", self.transport_retries, least=0)
        texts = {"base_url": self.base_url or "", "api_key": self.api_key or "", **self.headers}
        for option, text in texts.items():
            if not isinstance(text, str):
                raise UsageError(f"{option} must be a str, not {type(text).__name__}.")
        if self.max_tokens is not None:
            require_count("max_tokens", self.max_tokens)
        if not (isinstance(self.timeout, int | float) and 0 < self.timeout <= 10**6):
            raise UsageError(f"timeout must be 0 to 1,000,000 seconds, not {self.timeout!r}.")
        heat = 0 if self.temperature is None else self.temperature
        if not (isinstance(heat, int | float) and 0 <= heat < math.inf):
            raise UsageError(f"temperature must be a number, 0 or more, not {heat!r}.")
        choices = {"mode": ("auto", *MODES), "tool_calling": get_args(ToolCalling)}
        for option, allowed in choices.items():
            if (value := getattr(self, option)) not in allowed:
                raise UsageError(f"{option} must be one of {', '.join(allowed)}, not {value!r}.")
        try:
            from_json(jsontext.dump(self.extra_body), allow_inf_nan=False)
        except (TypeError, ValueError) as error:
            raise UsageError(f"extra_body must be JSON: {error}.") from None


def require_count(option: str, value: object, least: int = 1) -> None:
    if not isinstance(value, int) or value < least:
        raise UsageError(f"{option} must be a whole number, {least} or more, not {value!r}.")


class Target:
    """Shared by all of a model's runs. `provider` is replaced, never changed, as they learn."""

    endpoint: Endpoint

    def __init__(self, settings: Settings, pool: "Pool") -> None:
        self.settings, self.pool = settings, pool
        prefix, _, self.model = str(settings.name).partition(":")
        prefix = prefix.lower()
        if prefix not in PROVIDERS or not (self.model or prefix == "local"):
            raise UsageError(
                f"A model is named provider:model, as in openai:gpt-6-luna, not {settings.name!r}."
                f" The providers are {', '.join(sorted(PROVIDERS))}."
            )
        self.is_embedded = prefix == "local"
        self._server: object = None
        self.provider: Provider = PROVIDERS[prefix]
        if not self.is_embedded:
            self._connect(prefix, settings.base_url, settings.api_key, calls_tools=True)
        elif settings.base_url is not None:
            raise UsageError("local takes no base URL; name the server's model, as openai:MODEL.")
        if settings.temperature is not None and self.provider.wire == "anthropic":
            logger.warning("%s takes no temperature, so it is not sent", settings.name)
        self.rejected: set[tuple[Mode, object]] = set()
        """Modes that the server has, but refused for one schema."""
        self.plans: dict[object, Any] = {}

    @property
    def is_passed_on(self) -> bool:
        """Ollama passes the models that it names "-cloud" or ":cloud" on to its hosted service."""
        return self.model.lower().endswith("cloud") and not self.is_embedded

    def start_embedded(self) -> None:
        """Blocks while the model is downloaded and loaded, the first time."""
        from shapecall.transport.local import serve

        if (server := serve(self.model)) is not self._server:
            self._connect("local", server.base_url, server.api_key, server.has_tools)
            self._server = server

    def _connect(self, prefix: str, url: str | None, key: str | None, calls_tools: bool) -> None:
        self.endpoint = endpoint_for(prefix, url, key, self.settings.headers)
        if self.settings.tool_calling != "auto":
            calls_tools = self.settings.tool_calling == "native"
        self.provider = replace(self.endpoint.provider, calls_tools=calls_tools)

    def mode_for(self, subject: object) -> Mode:
        """The best mode left for a shape, or for a set of tools that are offered as one."""
        if self.settings.mode != "auto":
            return self.settings.mode
        provider = self.provider
        for mode in provider.modes:
            refused = (mode, subject) in self.rejected
            if not refused and (mode != "tool" or provider.calls_tools):
                return mode
        return "prompt"
