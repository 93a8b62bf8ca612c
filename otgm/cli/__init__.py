"""The `otgm` command."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from otgm.cli import commands, own_images
from otgm.errors import OtgmError

_STARTING_SNAKEMAKE = ("run", "tune")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="otgm", description="A benchmark suite for graph matching by optimal transport.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for command, add_flags, summary in commands.COMMANDS + own_images.COMMANDS:
        subparser = subparsers.add_parser(command.__name__, help=summary, description=summary)
        subparser.set_defaults(handler=command)
        add_flags(subparser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # tables hold signs that an ASCII terminal lacks
    words = list(sys.argv[1:] if argv is None else argv)
    split = words.index("--") if "--" in words and words[0] in _STARTING_SNAKEMAKE else len(words)
    arguments = _parser().parse_args(words[:split], argparse.Namespace(snakemake=words[split + 1 :]))
    try:
        status: int = arguments.handler(arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush complains
        return 141
    except (OtgmError, OSError) as error:
        print(f"otgm: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
