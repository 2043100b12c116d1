"""`shapecall agent`: a coding agent, as a conversation or for one task."""

import argparse

from shapecall.cli import options

NAME = "agent"
SUMMARY = "work on the code in this folder, with tools"
DESCRIPTION = """\
A coding agent for this folder. It asks before each command and each write.

  shapecall agent                         a conversation
  shapecall agent --yes "fix the tests"   one task, in a sandbox; prints the answer
  shapecall agent --continue              go on with this folder's last conversation"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "task", nargs="?", metavar="TASK", help="do this and exit (or pipe the task in)"
    )
    parser.add_argument(
        "-c",
        "--continue",
        dest="resume",
        action="store_true",
        help="resume this folder's last conversation",
    )
    parser.add_argument(
        "-s", "--schema", help="answer in JSON: file.py:Class, a JSON Schema file, or one line"
    )
    parser.add_argument(
        "--max-turns",
        type=int,
        default=100,
        metavar="N",
        help="stop after this many replies to one task (default: %(default)s)",
    )
    parser.add_argument("--mcp", metavar="CONFIG", help="add the tools of these MCP servers")
    parser.add_argument(
        "-y", "--yes", action="store_true", help="run commands and writes unasked, in a sandbox"
    )
    parser.add_argument("--network", action="store_true", help="let the sandbox use TCP")
    parser.add_argument("--no-sandbox", action="store_true", help="with --yes: do not confine")
    options.add_shared_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from shapecall.cli.agent import session

    return session.run(arguments)
