"""Every failure ends here, as a short message on stderr and an exit code."""

from shapecall.cli import terminal

OK = 0
NO_VALUE = 1
BAD_USAGE = 2
PROVIDER_FAILED = 3
LIMIT_REACHED = 4
INTERRUPTED = 130
PIPE_CLOSED = 141

SUMMARY = """\
exit codes: 0 valid, 1 no valid output, 2 bad usage or input, 3 provider error,
4 limit reached, 130 interrupted"""


def report(error: BaseException, verbose: bool) -> int:
    """Say what went wrong and return the exit code for it."""
    if isinstance(error, KeyboardInterrupt):
        terminal.error("Interrupted.")
        return INTERRUPTED
    if isinstance(error, BrokenPipeError):
        return PIPE_CLOSED  # The reader has what it wanted: end quietly, as after SIGPIPE.

    import traceback

    from shapecall import InvalidOutputError, LimitError, ProviderError, ShapecallError, UsageError

    if isinstance(error, InvalidOutputError):
        terminal.note(f"shapecall: {error}")
    elif isinstance(error, ShapecallError):
        terminal.error(str(error))
    else:
        # Most often a fault in the user's own validator, so its place matters.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        terminal.error(f"{type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})")
        if verbose:
            terminal.note("".join(traceback.format_exception(error)).rstrip())
    codes = {UsageError: BAD_USAGE, ProviderError: PROVIDER_FAILED, LimitError: LIMIT_REACHED}
    return next((code for kind, code in codes.items() if isinstance(error, kind)), NO_VALUE)
