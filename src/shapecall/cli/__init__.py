"""The `shapecall` command: one module to a subcommand.

Results go to stdout and all else to stderr. A subcommand's module imports the library only
inside `run`, so that `--help` and usage errors are instant.
"""

import argparse
from collections.abc import Sequence
from typing import NoReturn

from shapecall.cli import agent, exits, extract, terminal

SUBCOMMANDS = (extract, agent)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        terminal.error(f"{message}. See '{self.prog} --help'.")
        raise SystemExit(exits.BAD_USAGE)


def build_parser() -> Parser:
    parser = Parser(
        prog="shapecall",
        description="Turn a model's reply into a complete, valid value, or say why not.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    for subcommand in SUBCOMMANDS:
        subparser = subparsers.add_parser(
            subcommand.NAME,
            help=subcommand.SUMMARY,
            description=subcommand.DESCRIPTION,
            epilog=exits.SUMMARY,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            # An abbreviation that works today would break when an option is added.
            allow_abbrev=False,
        )
        subcommand.add_arguments(subparser)
        subparser.set_defaults(run=subcommand.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit code."""
    parser = build_parser()
    arguments = parser.parse_args(argv)
    if arguments.version:
        from importlib.metadata import version

        print("shapecall", version("shapecall"))
        return exits.OK
    if "run" not in arguments:
        terminal.note(parser.format_help().rstrip())
        return exits.BAD_USAGE
    try:
        terminal.show_log(arguments.verbose)
        code: int = arguments.run(arguments)
    except (Exception, KeyboardInterrupt) as error:
        return exits.report(error, arguments.verbose)
    return code
