"""What a run has spent, at the list prices that genai-prices ships. Nothing is fetched."""

from dataclasses import asdict
from decimal import Decimal
from functools import lru_cache

from shapecall import Usage, UsageError

# Providers with no list price. Knowing them saves the half second that the prices take to load.
_SELF_HOSTED = ("local", "ollama", "vllm", "lmstudio", "llamacpp")


class Budget:
    def __init__(self, model: str, limit: Decimal | None) -> None:
        self._model, self.limit = model, limit
        self.usage = Usage()
        self.spent = Decimal(0)
        self._dearest = Decimal(0)
        if limit is not None and not _price(model, Usage(1000, 1000)):
            raise UsageError(f"--max-cost cannot be kept: no price is known for {model}.")

    def add(self, usage: Usage) -> None:
        self.usage += usage
        if usage.total_tokens and (price := _price(self._model, usage)):
            self.spent += price
            self._dearest = max(self._dearest, price)

    def allows(self, in_flight: int) -> bool:
        """Whether one more call fits, if it and those in flight cost as much as any so far."""
        if self.limit is None:
            return True
        if not self._dearest:
            return not in_flight
        return self.spent + (in_flight + 1) * self._dearest <= self.limit


@lru_cache(1024)
def _price(model: str, usage: Usage) -> Decimal | None:
    provider, _, name = model.partition(":")
    if provider.lower() in _SELF_HOSTED:
        return None
    import genai_prices

    try:
        tokens = genai_prices.Usage(**asdict(usage))
        return genai_prices.calc_price(tokens, name, provider_id=provider.lower()).total_price
    except LookupError:
        return None
    except ValueError:  # The server counted more cached tokens than tokens.
        return _price(model, Usage(usage.input_tokens, usage.output_tokens))
