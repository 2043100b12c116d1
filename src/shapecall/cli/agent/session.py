"""Puts the agent together from the options, and runs one task or a conversation."""

import argparse
import contextlib
import logging
import os
import select
import signal
import sys
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from shapecall import LimitError, Model, Result, UsageError
from shapecall.agent import (
    Agent,
    Conversation,
    Files,
    McpServers,
    Sandbox,
    Shell,
    hide_keys,
    instructions_for,
)
from shapecall.cli import exits, options, terminal
from shapecall.cli.agent.approvals import Approvals, has_terminal
from shapecall.cli.agent.view import View


def run(arguments: argparse.Namespace) -> int:
    if os.name != "posix":
        raise UsageError("The agent needs Linux or macOS. On Windows, run it in WSL.")
    if arguments.max_turns < 1:
        raise UsageError("--max-turns must be 1 or more.")
    try:
        folder = Path.cwd()
    except FileNotFoundError:
        raise UsageError("The current folder has been deleted. Change to another.") from None
    sandbox = _sandbox(arguments)
    task = _task(arguments)
    is_chat = task is None and arguments.schema is None and has_terminal()
    if not (task or is_chat or arguments.resume):
        raise UsageError("No task. Give one as an argument, or pipe it in.")
    hide_keys()
    sys.unraisablehook = _repeat_lost_interrupt
    for stop in (signal.SIGTERM, signal.SIGHUP):
        # So that servers are stopped and the temporary folder is removed. nohup keeps its say.
        if signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
    # Other packages' logs would quote an MCP server's words raw, and with a traceback.
    logging.getLogger().addHandler(logging.NullHandler())
    view = View(streams_text=is_chat)
    with contextlib.ExitStack() as stack:
        # A schema file is the user's code, and may print.
        stack.enter_context(contextlib.redirect_stdout(sys.stderr))
        model = stack.enter_context(options.open_model(arguments))
        shape, to_json = _shape(arguments.schema)
        conversation = stack.enter_context(Conversation(folder, resume=arguments.resume))
        servers = None if arguments.mcp is None else stack.enter_context(McpServers(arguments.mcp))
        shell = stack.enter_context(Shell(folder, sandbox=sandbox))
        new_agent = partial(_agent, arguments, model, view, shell, sandbox, servers)
        if is_chat:
            from shapecall.cli.agent.chat import Chat

            home = os.path.expanduser("~")
            place = "~" / folder.relative_to(home) if folder.is_relative_to(home) else folder
            view.line(f"{model.name} in {place}", "bold")
            view.line(f"{_policy(arguments)} /help for help.", "dim")
            Chat(new_agent, conversation, view).run()
            return exits.OK
        answer = _answer(new_agent(conversation), task, shape, view).output
        text = to_json(answer) if to_json else answer
    (terminal.print_json if to_json else _print_text)(text)
    return exits.OK


def _repeat_lost_interrupt(unraisable: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that lands in a finalizer, and the agent would work on."""
    if isinstance(unraisable.exc_value, KeyboardInterrupt):
        threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGINT)).start()
    else:
        sys.__unraisablehook__(unraisable)


def _agent(
    arguments: argparse.Namespace,
    model: Model,
    view: View,
    shell: Shell,
    sandbox: Sandbox | None,
    servers: McpServers | None,
    conversation: Conversation,
) -> Agent:
    """What was read and what was allowed belong to one conversation, so each gets its own."""
    unasked = {"read_file", *(("bash", "write_file", "edit_file") if arguments.yes else ())}
    approvals = Approvals(view, unasked | (servers.trusted if servers else set()))
    files = Files(conversation.folder, approve=approvals.of_change)
    return Agent(
        model,
        conversation,
        tools=[shell.bash, *files.tools, *(servers.tools if servers else ())],
        instructions=instructions_for(conversation.folder, sandbox),
        approve=approvals.of_call,
        max_turns=arguments.max_turns,
    )


def _sandbox(arguments: argparse.Namespace) -> Sandbox | None:
    if not arguments.yes or arguments.no_sandbox:
        return None
    try:
        return Sandbox(network=arguments.network)
    except UsageError as error:
        raise UsageError(f"{error} To run unasked and unconfined, add --no-sandbox.") from None


def _policy(arguments: argparse.Namespace) -> str:
    if not arguments.yes:
        return "Commands and writes need your approval."
    return f"Commands run unasked, {'with NO' if arguments.no_sandbox else 'in a'} sandbox."


def _task(arguments: argparse.Namespace) -> str | None:
    if arguments.task not in (None, "-"):
        if not arguments.task.strip():
            raise UsageError("The task is empty.")
        if _has_waiting_input():
            terminal.note("Standard input is not read when the task is an argument.")
        return os.fsencode(arguments.task).decode(errors="replace")
    # --continue needs no task, so a pipe that a caller merely left open must not hold it up.
    if not _has_piped_input(1 if arguments.resume and not arguments.task else None):
        return None
    from shapecall.bulk.text import read_stream

    return read_stream(sys.stdin.buffer, "standard input").strip()


def _has_waiting_input() -> bool:
    """Found without reading it: it may be the caller's own, as in a `while read` loop."""
    import fcntl
    import termios

    try:
        return not os.isatty(0) and any(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))
    except OSError:
        return False


def _has_piped_input(patience: float | None) -> bool:
    if sys.stdin is None or sys.stdin.isatty():
        return False
    try:
        is_ready = select.select([sys.stdin], [], [], patience)[0]
        return bool(is_ready and sys.stdin.buffer.peek(1))  # type: ignore[union-attr]
    except OSError:  # nohup leaves an input that cannot be read
        return False


def _shape(spec: str | None) -> tuple[Any, Callable[[Any], str] | None]:
    if spec is None:
        return str, None
    from shapecall.cli import schemas

    shape = schemas.load_shape(spec)
    return shape, partial(schemas.to_json, shape)


def _answer(agent: Agent, task: str | None, shape: Any, view: View) -> Result[Any]:
    try:
        return view.follow(agent.stream(task, output=shape))
    except LimitError as error:
        raise LimitError(f"{error} To go on, run this again with --continue and no task.") from None
    finally:
        view.tokens(agent.usage)


def _print_text(text: str) -> None:
    # Escaped in a pipe too, since that often ends at a terminal.
    terminal.print_result(terminal.escape(text.replace("\r\n", "\n")).removesuffix("\n"))
