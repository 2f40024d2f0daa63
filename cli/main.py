"""The `fls` program: its commands, and how it reports a failure."""

import errno
import logging
import sys
from typing import Annotated

import typer

import fls_gpu
from fls_gpu.errors import FlsError
from fls_gpu.progress import Notes, log

from . import archives, detecting, exporting, labelling, learning, pictures, system, tracking

app = typer.Typer(
    help="Find, measure, classify and label objects in forward-looking sonar recordings.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for module in (archives, detecting, labelling, learning, tracking, exporting, pictures, system):
    app.add_typer(module.app)


def _version(asked: bool) -> None:
    if asked:
        print(fls_gpu.__version__)
        raise typer.Exit


@app.callback()
def _options(
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")] = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_version, help="Print the version.")
    ] = False,
) -> None:
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    log.handlers, log.propagate = [Notes()], False


def main() -> None:
    """A user's mistake, or the machine's, gets one message and no traceback."""
    try:
        app(prog_name="fls")
    except FlsError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space" if full else "Check the path and its permissions"
        sys.exit(f"Error: {error}. {remedy}, then repeat the command; finished work is kept.")
