"""The options that every subcommand shares: which model to ask, and how."""

import argparse
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shapecall import Model

# These go to `Model` under the same name, and only when given, so its defaults stand once.
_PASSED_ON = ("base_url", "mode", "timeout", "max_tokens", "temperature", "transport_retries")


def add_shared_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-v", "--verbose", action="store_true", help="show attempts, repairs and tokens on stderr"
    )
    group = parser.add_argument_group("model options")
    group.add_argument(
        "-m",
        "--model",
        help="provider:model, or local:tiny (default: $SHAPECALL_MODEL, else local)",
    )
    group.add_argument(
        "--base-url",
        metavar="URL",
        help="the server to ask; its key, if it needs one, is $SHAPECALL_API_KEY",
    )
    group.add_argument(
        "--mode", help="how to ask: auto (default), json_schema, tool, json_object or prompt"
    )
    group.add_argument("--max-tokens", type=int, metavar="N", help="the longest reply, in tokens")
    group.add_argument("--temperature", type=float, metavar="T", help="the sampling temperature")
    group.add_argument(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help="how long to wait for a reply (default: 600)",
    )
    group.add_argument(
        "--transport-retries",
        type=int,
        metavar="N",
        help="retries after a network or server failure (default: 2)",
    )


def open_model(arguments: argparse.Namespace) -> "Model":
    from shapecall import Model, UsageError

    if arguments.base_url == "":
        # An unset shell variable must not send the document to the provider's own server.
        raise UsageError("--base-url is empty.")
    options = {name: value for name in _PASSED_ON if (value := vars(arguments)[name]) is not None}
    if arguments.base_url and (key := os.environ.get("SHAPECALL_API_KEY")):
        options["api_key"] = key
    return Model(arguments.model or os.environ.get("SHAPECALL_MODEL") or "local", **options)
