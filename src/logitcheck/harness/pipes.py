"""One running port: write requests and read lines at once, so that neither side can block."""

import contextlib
import fcntl
import os
import select
import signal
import subprocess
import time
from collections import deque
from itertools import islice
from typing import Literal

from logitcheck.model.messages import Breakdown

from .groups import Group
from .ports import Launch

_PIPE_SIZE = 1 << 20  # enough to keep the port busy while its last answers are judged
_STDERR_TAIL = 2000


class Broken(Exception):
    def __init__(self, kind: Literal["crash", "hang", "malformed"], detail: str) -> None:
        self.kind, self.detail = kind, detail


class Pipes:
    def __init__(self, launch: Launch) -> None:
        pipe = subprocess.PIPE
        self._group = Group(
            launch.argv, cwd=launch.cwd, env=launch.env, stdin=pipe, stdout=pipe, stderr=pipe
        )
        self._program = program = self._group.program
        self._files = [file for file in (program.stdin, program.stdout, program.stderr) if file]
        self._in, self._out, self._err = (file.fileno() for file in self._files)
        for descriptor in (self._in, self._out, self._err):
            os.set_blocking(descriptor, False)
        for descriptor in (self._in, self._out):
            with contextlib.suppress(AttributeError, OSError):  # only Linux can resize a pipe
                fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)
        self._poll = select.poll()
        self._poll.register(self._out, select.POLLIN)
        self._poll.register(self._err, select.POLLIN)
        self._unsent: deque[bytes | memoryview] = deque()
        self._lines: deque[bytes] = deque()
        self._partial: list[bytes] = []
        self._partial_size = 0
        self._stderr = b""
        self._ended = self._deaf = False

    def send(self, lines: bytes) -> None:
        if not self._deaf:
            self._unsent.append(lines)

    def flush(self) -> bool:
        """Write what the pipe takes now, and say whether it took anything."""
        if not self._unsent:
            return False
        try:
            written = os.writev(self._in, list(islice(self._unsent, 1000)))
        except BlockingIOError:
            return False
        except BrokenPipeError:  # replies may still be on their way
            self._deaf = True
            self._unsent.clear()
            return False
        while self._unsent and written >= len(self._unsent[0]):
            written -= len(self._unsent.popleft())
        if written:
            self._unsent[0] = memoryview(self._unsent[0])[written:]
        return True

    def push(self, size: int) -> None:
        """Write a request that the pipe cannot hold for as long as the port is reading it, so that
        the port has work while its last answer is judged."""
        if size <= _PIPE_SIZE:
            return
        writable = select.poll()
        writable.register(self._in, select.POLLOUT)
        while self._unsent and writable.poll(1) and self.flush():
            pass

    def lines(self, most: int, limit: int, timeout: float, times: int = 1) -> list[bytes]:
        """From one to `most` lines. Raises Broken if none comes, or one runs past `limit` bytes."""
        deadline = time.monotonic() + timeout * times
        while not self._lines:
            if self._partial_size > limit:
                raise Broken("malformed", f"a line ran past {limit:,} bytes without ending")
            if self._ended:
                raise Broken("crash", self._ending())
            if self.flush():  # a port that is still reading is not hung
                deadline = time.monotonic() + timeout * times
            # Look once more after the deadline: the harness itself may be what was slow.
            late, held = time.monotonic() > deadline, self._partial_size
            self._wait()
            if late and not (self._lines or self._ended or self._partial_size > held + 4096):
                raise Broken("hang", self._silence(timeout, times))
        return [self._lines.popleft() for _ in range(min(most, len(self._lines)))]

    def _wait(self) -> None:
        if writing := bool(self._unsent):
            self._poll.register(self._in, select.POLLOUT)
        ready = [descriptor for descriptor, _ in self._poll.poll(50)]
        if writing:
            self._poll.unregister(self._in)
        if self._err in ready and not self._read_stderr():
            self._poll.unregister(self._err)
        # A child of the port can hold its stdout open after the port has gone.
        if self._out in ready or self._program.poll() is not None:
            self._read_stdout()

    def _read_stdout(self) -> None:
        data = _read(self._out)
        if not data:
            self._ended = True
            return
        start = 0
        if len(data) > 4096 and data.count(b"\n", 0, 4096) == 0:
            # split() goes byte by byte, and find() is many times quicker on long lines.
            pieces = []
            while (end := data.find(b"\n", start)) >= 0:
                pieces.append(data[start:end])
                start = end + 1
            pieces.append(data[start:])
        else:
            pieces = data.split(b"\n")
        rest = pieces.pop()
        if pieces:
            pieces[0] = b"".join([*self._partial, pieces[0]])
            self._lines += pieces
            self._partial, self._partial_size = [], 0
        if rest:
            self._partial.append(rest)
            self._partial_size += len(rest)

    def _read_stderr(self) -> bool:
        data = _read(self._err)
        self._stderr = (self._stderr + data)[-_STDERR_TAIL:]
        return bool(data)

    def _ending(self) -> str:
        try:
            status = self._program.wait(1)
        except subprocess.TimeoutExpired:
            return "the port closed its stdout"
        if status < 0:
            return f"the port was killed by signal {-status} ({signal.strsignal(-status)})"
        return f"the port exited with status {status}"

    def _silence(self, timeout: float, times: int) -> str:
        if self._deaf:
            return "the port closed its stdin"
        unfinished = ", only a line with no newline" if self._partial else ""
        option = "--timeout" if times == 1 else f"{times} times --timeout"
        return f"nothing came within {timeout * times:g} s ({option}){unfinished}"

    def abandon(self, broken: Broken) -> Breakdown:
        return Breakdown(broken.kind, broken.detail, self.kill())

    def finish(self, timeout: float) -> Breakdown | None:
        """End the input. The port must then print nothing more, and exit 0."""
        self._files[0].close()
        try:
            extra = self.lines(1, 0, timeout)[0]
        except Broken as broken:
            extra = b"".join(self._partial)
            if not extra and broken.kind == "crash":
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._program.wait(timeout)
        status, stderr = self._program.poll(), self.kill()
        if extra:
            return Breakdown("malformed", f"the port printed more: {excerpt(extra)}", stderr)
        if status is None:
            return Breakdown("hang", f"the port did not exit within {timeout:g} s", stderr)
        return Breakdown("crash", self._ending(), stderr) if status else None

    def kill(self) -> str:
        """Returns the tail of the port's stderr."""
        self._group.kill()
        if not self._files[2].closed:
            self._read_stderr()
        for file in self._files:
            file.close()
        return self._stderr.decode(errors="replace").strip()


def _read(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, _PIPE_SIZE)
    except BlockingIOError:
        return b""


def excerpt(line: bytes) -> str:
    return repr(line[:120].decode(errors="replace")) + "…" * (len(line) > 120)
