"""What the commands share: log lines on standard error, and errors without a traceback."""

import importlib
import io
import logging
import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lightning_dupq.errors import DupqError

# Lightning's advice on data-loader workers, loggers and folders does not apply to our runs.
_IRRELEVANT = (
    r".*(does not have many workers|exists and is not empty|smaller than the logging interval"
    r"|Total length of .* is zero|LeafSpec|module\(s\) in eval mode|AccumulateGrad node)"
)
# The last two ranges change the direction of the text that follows.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """One line without control characters, which a terminal would obey.

    Args:
        text: Anything that a user wrote.
    """
    return _CONTROL.sub(" ", text)


def _printable_lines(text: str) -> str:
    """Messages quote users' files, whose control characters a terminal would obey."""
    return "\n".join(map(printable, text.split("\n")))


class _PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _printable_lines(super().format(record))


def start() -> None:
    """Set up logging, and import the modules that DUPQ_IMPORT names."""
    package = logging.getLogger("lightning_dupq")
    if not package.handlers:
        handler = logging.StreamHandler()
        handler.setFormatter(_PrintableFormatter())
        package.addHandler(handler)
    package.setLevel(logging.INFO if os.environ.get("LOCAL_RANK", "0") == "0" else logging.WARNING)
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(f"{name}.utilities.rank_zero").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", _IRRELEVANT)
    sys.path.append(str(Path.cwd()))  # so that `_target_` finds a module beside the user
    # A checkpoint never causes an import, so users name the modules that hold their own classes.
    for module in os.environ.get("DUPQ_IMPORT", "").replace(",", " ").split():
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise DupqError(f"Cannot import {module} ({error}). Check DUPQ_IMPORT.") from error


@contextmanager
def command() -> Iterator[None]:
    """Run a command, and end it with a short message if the user can mend what went wrong."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a title may hold what the terminal cannot show
    try:
        start()
        yield
    except (DupqError, OSError) as error:
        print_error(error)
        sys.exit(1)


def print_error(error: Exception) -> None:
    """Report an error on standard error.

    Args:
        error: Its message names the cause and the fix.
    """
    print(_printable_lines(f"error: {error}"), file=sys.stderr)
