"""Puts the agent together from the options, and runs one task or a conversation."""

import argparse
import contextlib
import logging
import os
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
from shapecall.cli.agent.task import read_task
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
    task = read_task(arguments)
    is_chat = task is None and arguments.schema is None and has_terminal()
    if not (task or is_chat or arguments.resume):
        raise UsageError("No task. Give one as an argument, or pipe it in.")
    hide_keys()
    _handle_signals()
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

            _greet(view, model, folder, arguments)
            Chat(new_agent, conversation, view).run()
            return exits.OK
        answer = _answer(new_agent(conversation), task, shape, view).output
        text = to_json(answer) if to_json else answer
    (terminal.print_json if to_json else _print_text)(text)
    return exits.OK


def _handle_signals() -> None:
    sys.unraisablehook = _repeat_lost_interrupt
    for stop in (signal.SIGTERM, signal.SIGHUP):
        # So that servers are stopped and the temporary folder is removed. nohup keeps its say.
        if signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(stop, lambda number, _: sys.exit(128 + number))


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


def _greet(view: View, model: Model, folder: Path, arguments: argparse.Namespace) -> None:
    home = os.path.expanduser("~")
    place = "~" / folder.relative_to(home) if folder.is_relative_to(home) else folder
    policy = "Commands and writes need your approval."
    if arguments.yes:
        policy = f"Commands run unasked, {'with NO' if arguments.no_sandbox else 'in a'} sandbox."
    view.line(f"{model.name} in {place}", "bold")
    view.line(f"{policy} /help for help.", "dim")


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
