"""Argument handling. Each command imports what it needs when it runs, so that help is quick."""

import atexit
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


def _stop(number: int, frame: object) -> None:
    raise KeyboardInterrupt(number)  # which no library takes for an error of its own


class _Main(click.Group):
    def main(self, *args: Any, **settings: Any) -> Any:
        # A run makes millions of small lists, and no cycles for the collector to find.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        return super().main(*args, **settings)

    def invoke(self, ctx: click.Context) -> Any:
        # Exit in order, so that ports are killed. Windows has no SIGHUP.
        for fatal in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
            if signal.getsignal(fatal) == signal.SIG_DFL:
                signal.signal(fatal, _stop)
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt as stop:
            click.echo("interrupted", err=True)
            sys.exit(128 + next(iter(stop.args), signal.SIGINT))
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            sys.exit(141)
        except OSError as error:
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        except CannotCheck as reason:
            message = str(reason)
        except MemoryError:
            message = "out of memory"
        except (click.ClickException, click.exceptions.Exit, click.Abort):
            raise
        except Exception as error:  # Python would exit 1, which reads as a verdict on the port
            import traceback

            frame = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{os.path.basename(frame.filename)}:{frame.lineno}"
            message = f"a fault in logitcheck itself, so no verdict: {error!r} at {where}"
        click.echo("logitcheck: " + "\n".join(printable_lines(message)), err=True)
        sys.exit(2)


@click.group(cls=_Main, commands=[run, fuzz, serve, vectors, explain, diagnose])
@click.version_option(package_name="logitcheck")
def main() -> None:
    """Check that a softmax, in any language, is right.

    Exit status: 0 conforms, 1 does not conform, 2 could not be checked.
    """
