"""Keeps API keys from the commands that a model runs, and out of what it is shown."""

import os
import re

_KEY_NAME = re.compile(
    r"API_?KEY|API_TOKEN|AUTH_TOKEN|BEARER_TOKEN|^OPENAI_\w*KEY$|^HF_TOKEN$|^HUGGING\w+_TOKEN$",
    re.IGNORECASE,
)
# Shorter ones are placeholders such as "lm-studio", which may well be part of PATH.
_SHORTEST_KEY = 12
# Hiding text from a model hinders it, so that takes more: "sk-no-key-required" is left as it is.
_SHORTEST_MASKED = 20
_HIDDEN = "[API key hidden]"


def environment_without_keys() -> dict[str, str]:
    """Without the variables that are named like keys, or that hold a copy of one."""
    named = {name: value for name, value in os.environ.items() if _KEY_NAME.search(name)}
    keys = [key for value in named.values() if len(key := value.strip()) >= _SHORTEST_KEY]
    return {
        name: value
        for name, value in os.environ.items()
        if name not in named and not any(key in value for key in keys)
    }


def masked(text: str) -> str:
    """Without this process's keys, which a file such as `.env` may hold too."""
    for name in os.environ:
        if name.upper().endswith(("KEY", "TOKEN")) and _KEY_NAME.search(name):
            text = _without(os.environ[name].strip(), text)
    return text


def _without(key: str, text: str) -> str:
    """Its start and its end go too, since long output is clipped wherever the limit falls."""
    for size in range(len(key), _SHORTEST_MASKED - 1, -1):
        if key[:_SHORTEST_MASKED] not in text and key[-_SHORTEST_MASKED:] not in text:
            break
        text = text.replace(key[:size], _HIDDEN).replace(key[-size:], _HIDDEN)
    return text


def hide_keys() -> None:
    """Wipe the keys from what /proc/PID/environ and `ps e` show. `os.environ` keeps them.

    Those show the memory that the process started with, which unsetting a variable leaves as it is.
    """
    import ctypes

    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_void_p
    for name in os.environ.keys() - environment_without_keys().keys():
        if original := getenv(os.fsencode(name)):
            value = os.environ[name]
            os.putenv(name, value)
            # A value that was set since the start stays where it is, and must not be wiped.
            if getenv(os.fsencode(name)) != original:
                ctypes.memset(original, 0, len(os.fsencode(value)))
