"""Argument handling. Each command imports what it needs when it runs, so that help is quick."""

import gc
import os
import signal
import sys
from typing import Any

import click

from logitcheck.host.errors import CannotCheck
from logitcheck.reports.text import printable_lines

from .checking import fuzz, run, serve
from .lab import diagnose, explain
from .vectors import vectors


class _Main(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        for fatal in (signal.SIGTERM, signal.SIGHUP):  # exit in order, so that ports are killed
            if signal.getsignal(fatal) == signal.SIG_DFL:
                signal.signal(fatal, lambda number, frame: sys.exit(128 + number))
        gc.set_threshold(200_000)  # a run makes millions of small lists, and no cycles
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            sys.exit(130)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            sys.exit(141)
        except OSError as error:
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        except CannotCheck as reason:
            message = str(reason)
        click.echo("logitcheck: " + "\n".join(printable_lines(message)), err=True)
        sys.exit(2)


@click.group(cls=_Main, commands=[run, fuzz, serve, vectors, explain, diagnose])
@click.version_option(package_name="logitcheck")
def main() -> None:
    """Check that a softmax, in any language, is right.

    Exit status: 0 conforms, 1 does not conform, 2 could not be checked.
    """
