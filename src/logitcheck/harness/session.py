"""A conversation with one port: send ahead, and find the case at fault when the port breaks."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from msgspec import structs

from logitcheck.host.errors import CannotCheck
from logitcheck.model.cases import Parcel
from logitcheck.model.messages import Breakdown, Calling, Hello, Reply

from . import wire
from .pipes import Broken, Pipes
from .ports import Launch

Answer = Reply | Breakdown

MAX_RESTARTS = 40
MAX_HANGS = 8
MAX_SECONDS_LOST = 60  # to hangs and restarts, once there have been three
_COMPILING = 10  # timeouts, that a function may take over its first call on a case
_AHEAD_BYTES = 4 << 20
_AHEAD_BATCHES = 1024


@dataclass(slots=True)
class _Sent:
    batch: Parcel
    first_id: int
    size: int
    answers: list[Answer] = field(default_factory=list)
    late: list[int] = field(default_factory=list)  # the cases that took longer than the timeout


class Session:
    """`problems` collects what fails the run without belonging to a case."""

    def __init__(
        self, launch: Launch, timeout: float, hello_timeout: float, *, is_function: bool
    ) -> None:
        self._launch, self._timeout, self._hello_timeout = launch, timeout, hello_timeout
        self._next_id = 1
        self._restarts = self._hangs = 0
        self._seconds_lost = 0.0
        self._patience = _COMPILING if is_function else 1  # until it has run out once
        self.problems: list[str] = []
        self.calling: Calling | None = None  # for a function
        self._pipes: Pipes | None
        self._pipes, hello = self._start()
        # Only a function may decline a case, or answer without error codes.
        self.hello = hello if is_function else structs.replace(hello, signature=None)

    def _start(self) -> tuple[Pipes, Hello]:
        pipes = Pipes(self._launch)
        try:
            return pipes, wire.read_hello(pipes.lines(1, 1 << 20, self._hello_timeout)[0])
        except Broken as broken:
            hint = ". The port must print its hello first, and flush" * (broken.kind == "hang")
            what = "no valid hello" if broken.kind == "malformed" else "no hello"
            raise CannotCheck(_told(what, pipes.abandon(broken), hint)) from None

    def exchange(self, batches: Iterable[Parcel]) -> Iterator[tuple[Parcel, list[Answer]]]:
        """Each batch with its answers, which stop short once the port is given up."""
        source = iter(batches)
        window: deque[_Sent] = deque()
        ahead = 0
        while True:
            if len(window) < _AHEAD_BATCHES // 2:  # refill in bursts, to write in few calls
                while len(window) < 2 or (ahead < _AHEAD_BYTES and len(window) < _AHEAD_BATCHES):
                    if (batch := next(source, None)) is None:
                        break
                    window.append(self._send(batch))
                    ahead += window[-1].size
                if self._pipes:
                    self._pipes.flush()
            if not window:
                return
            try:
                self._receive(window[0], self._patience)
                for each in window if window[0].late else ():  # so that one can be asked again
                    self._receive(each, self._patience)
            except Broken as broken:
                self._replay(window, self._restart(broken))
            self._time_again(sent := window.popleft())
            ahead -= sent.size
            if window and self._pipes:
                self._pipes.push(window[0].size)
            yield sent.batch, sent.answers

    def _send(self, batch: Parcel) -> _Sent:
        first_id = self._next_id
        if self._pipes is None:
            return _Sent(batch, first_id, _AHEAD_BYTES)
        self._next_id += len(batch.ids)
        lines = wire.request_lines(batch, first_id, self.hello, self.calling)
        self._pipes.send(lines)
        return _Sent(batch, first_id, len(lines))

    def _receive(self, sent: _Sent, timeouts: int) -> None:
        answers, limit = sent.answers, wire.reply_limit(sent.batch)
        while self._pipes and (missing := len(sent.batch.ids) - len(answers)):
            start = time.monotonic()
            lines = self._pipes.lines(missing, limit, self._timeout, timeouts)
            if timeouts > 1 and time.monotonic() - start > self._timeout:
                sent.late.append(len(answers))
            for expected_id, line in enumerate(lines, sent.first_id + len(answers)):
                answers.append(wire.read_reply(line, expected_id))

    def _time_again(self, sent: _Sent) -> None:
        """A late answer is judged like any other, if a second call is in time."""
        for at in sent.late:
            try:
                self._receive(self._send(sent.batch.part(slice(at, at + 1))), 1)
            except Broken as broken:
                sent.answers[at] = self._restart(broken)

    def _replay(self, window: deque[_Sent], first: Breakdown) -> None:
        """A dying port loses the replies it had buffered, so only a lone case can be blamed."""
        waiting = next(sent for sent in window if len(sent.answers) < len(sent.batch.ids))
        suspect, recurred = waiting.batch.ids[len(waiting.answers)], False
        for sent in window:
            while self._pipes and (at := len(sent.answers)) < len(sent.batch.ids):
                alone = self._send(sent.batch.part(slice(at, at + 1)))
                try:
                    self._receive(alone, self._patience)
                except Broken as broken:
                    alone.answers.append(self._restart(broken))
                    recurred = True
                sent.answers += alone.answers
                sent.late += [at] if alone.late else []
        if not recurred:
            after = ". That did not recur when the cases were sent one at a time"
            self.problems.append(_told(f"WIRE-4: at or after {suspect}", first, after))

    def _restart(self, broken: Broken) -> Breakdown:
        assert self._pipes
        began, breakdown = time.monotonic(), self._pipes.abandon(broken)
        self._pipes = None
        if broken.kind == "hang":
            self._hangs += 1
            self._seconds_lost += self._timeout
            self._patience = 1
        slow = self._restarts >= 2 and self._seconds_lost > MAX_SECONDS_LOST
        if slow or self._restarts >= MAX_RESTARTS or self._hangs > MAX_HANGS:
            self.problems.append(f"WIRE-4: gave up on the port after {self._restarts} restarts")
            return breakdown
        self._restarts += 1
        try:
            self._pipes, _ = self._start()
        except CannotCheck as reason:
            self.problems.append(f"WIRE-4: the port did not start again: {reason}")
        self._seconds_lost += time.monotonic() - began
        return breakdown

    def finish(self) -> None:
        pipes, self._pipes = self._pipes, None
        if pipes and (breakdown := pipes.finish(max(self._timeout, 5))):
            self.problems.append(_told("WIRE-4: at the end of input", breakdown))

    def kill(self) -> None:
        if self._pipes:
            self._pipes.kill()
        self._pipes = None


def _told(when: str, breakdown: Breakdown, after: str = "") -> str:
    return f"{when}: {breakdown.detail}{after}\n{breakdown.stderr}".strip()
