"""The `kgreason` command. Each subcommand imports what it needs, so `--help` is quick."""

import io
import logging
import os
import sys
from contextlib import nullcontext, redirect_stdout

from typer import Typer

from kgreason.cli.asking import evaluate, predict, rules
from kgreason.cli.building import datasets, demo, fit, mine, models
from kgreason.cli.curating import add, label, origins, remove, review, schema, strike
from kgreason.cli.discovering import audit, check, suggest
from kgreason.cli.reporting import report
from kgreason.cli.text import inert
from kgreason.errors import InputError

app = Typer(
    help="Predicts the missing facts of a knowledge graph and proves each answer.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS = (
    *(demo, fit, predict, suggest, audit, check, report),
    *(review, add, remove, strike, schema, label, origins),
    *(evaluate, mine, rules, models, datasets),
)
for command in _COMMANDS:
    app.command()(command)


class _Notes(logging.Handler):
    """Writes to whatever standard error is now: a progress bar redirects it while it runs."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + inert(record.getMessage()), file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    """Runs one command and exits. A user's mistake is one line and the status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file or a pipe must get every name whole, whatever the system's code page is.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    logger, notes = logging.getLogger("kgreason"), _Notes()
    level = logger.level
    # Under torchrun, the first process speaks for all.
    follows = "LOCAL_WORLD_SIZE" in os.environ and os.environ.get("RANK", "0") != "0"
    logger.setLevel(logging.ERROR if follows else logging.INFO)
    logger.addHandler(notes)
    try:
        with redirect_stdout(io.StringIO()) if follows else nullcontext():
            app(arguments, prog_name="kgreason")
    except InputError as error:
        print(f"error: {inert(str(error))}", file=sys.stderr)
        sys.exit(2)
    finally:
        logger.removeHandler(notes)
        logger.setLevel(level)
