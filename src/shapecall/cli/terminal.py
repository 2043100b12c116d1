"""All that the command prints. Text from a model, server or file cannot drive the terminal."""

import codecs
import contextlib
import os
import re
import sys

# Control characters but tab and line feed, and the marks that reorder or break a line.
_UNSAFE = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]"
_NOT_ASCII = r"[^\n -~]"


def escape(text: str) -> str:
    """Show control characters as Python writes them. Tabs and line feeds stay."""
    return re.sub(_UNSAFE, lambda found: ascii(found[0])[1:-1], text)


def note(text: str) -> None:
    """Write lines to stderr. A stderr that has gone does not cost the user the result."""
    if sys.stderr:
        with contextlib.suppress(OSError):
            print(escape(text), file=sys.stderr, flush=True)


def error(message: str) -> None:
    """Write one line to stderr."""
    note("shapecall: " + " ".join(line.strip() for line in message.split("\n")))


def print_json(text: str) -> None:
    """Write JSON to stdout, with \\u escapes for what is unsafe or may not survive its encoding."""
    import json

    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    unsafe = _UNSAFE if codecs.lookup(encoding).name == "utf-8" else _NOT_ASCII
    print_result(re.sub(unsafe, lambda found: json.dumps(found[0])[1:-1], text))


def print_result(text: str) -> None:
    """Write text that is already safe to stdout, or raise an error that says why not."""
    from shapecall import UsageError

    if sys.stdout is None:
        raise UsageError("Cannot write the result: stdout is closed.")
    encoding = sys.stdout.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except OSError as failure:
        # Python flushes again as it exits, and would report the same failure a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(failure, BrokenPipeError):
            raise
        raise UsageError(f"Cannot write the result: {failure.strerror}.") from None


def show_log(verbose: bool) -> None:
    """Send the library's warnings to stderr, and with `verbose` its retries and fallbacks too."""
    import logging

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            note(self.format(record))

    logger = logging.getLogger("shapecall")
    logger.handlers = [Handler()]
    logger.propagate = False
    logger.setLevel(logging.INFO if verbose else logging.WARNING)
