"""Start programs so that neither they nor their children outlive the harness."""

import atexit
import contextlib
import os
import signal
import subprocess
from collections.abc import Sequence
from typing import Any

from logitcheck.host.errors import CannotCheck

_live: set["Group"] = set()


class Group:
    """A program in a process group of its own.

    The group's leader is a shell that waits on a pipe from us and then kills the group. So the
    program dies with the harness even when the harness is killed outright.
    """

    def __init__(self, argv: Sequence[str], **options: Any) -> None:
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", "trap '' HUP INT TERM; read _; kill -s KILL 0"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        try:
            self.program = subprocess.Popen(argv, process_group=self._guard.pid, **options)
        except (OSError, ValueError) as error:
            self._guard.communicate()
            reason = getattr(error, "strerror", error)
            raise CannotCheck(f"cannot start {argv[0]}: {reason}") from None
        _live.add(self)

    def kill(self) -> None:
        try:
            _live.remove(self)
        except KeyError:
            return
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._guard.pid, signal.SIGKILL)
        self.program.kill()  # in case it left the group
        self.program.wait()
        self._guard.communicate()


@atexit.register
def kill_all() -> None:
    for group in list(_live):
        group.kill()


def run(argv: Sequence[str], **options: Any) -> tuple[int, str]:
    """The exit status and the output of a command."""
    group = Group(
        argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options
    )
    try:
        output = group.program.communicate()[0]
    finally:
        group.kill()
    return group.program.returncode, output.decode(errors="replace")
