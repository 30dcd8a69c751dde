"""The one lifecycle of a port under test: start it, do some work, stop it, and conclude."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from logitcheck.harness.ports import Port
from logitcheck.harness.session import Session
from logitcheck.host.errors import CannotCheck
from logitcheck.model.operations import OPS
from logitcheck.model.runs import Run
from logitcheck.verdicts import known
from logitcheck.verdicts.results import Called, PortResult

from .local import LocalSession, Talk
from .needs import without
from .recording import Recorder
from .sending import Sender, Watching

_HINTS = {
    "strict only": ". Give --grade strict",
    "plainly wrong": ". Try a higher grade",
    "input has no": ". Give a --dtype that it takes",
}


class Checker:
    """`longest` is the most logits in any row that the port may be sent."""

    def __init__(
        self, port: Port, run: Run, longest: int, watching: Watching | None = None
    ) -> None:
        self._port, self._run, self._longest = port, run, longest
        self._watching = watching or Watching()
        self.recorder = Recorder(run, plot=self._watching.plot)
        self._name, self._obstacle = port.label, ""
        self._replay = run.replayer(port.arguments)
        self.sender: Sender | None = None  # while the port is running

    def check(self, work: Callable[[Sender, PortResult], None], *, last: bool = True) -> PortResult:
        """Do `work` with the port running. It is left running for more, unless this is the last."""
        start = time.monotonic()
        sender, self.sender = self.sender or self._start(), None
        result = PortResult(self._name, self._run.standard(self._port.manifest.grade), self._replay)
        if sender is None:
            result.obstacles.append(self._obstacle)
            result.seconds = time.monotonic() - start
            return result
        session, sender.doubts = sender.session, []
        try:
            work(sender, result)
            if last:
                session.finish()
            # After a problem the next work starts afresh, so it is neither blamed nor skipped.
            self.sender = None if last or session.problems else sender
        finally:
            if self.sender is None:
                session.kill()
        result.seconds = time.monotonic() - start
        result.problems += session.problems
        self._explain(sender, result, last)
        return result

    def _start(self) -> Sender | None:
        """None if the port does not build, say hello, declare what it must or answer at all."""
        if self._obstacle:
            return None
        session = None
        try:
            session = self.open()
            hello, port = session.hello, self._port
            self._name = port.label if port.folder else hello.name[:80] or port.label
            declared = (*hello.ops, *hello.dtypes, *hello.features)
            required = dict.fromkeys((*port.manifest.require, *self._run.require))
            if missing := [each for each in required if each not in declared]:
                raise CannotCheck(f"the port must declare {', '.join(missing)}")
            return Sender(session, self._run, self.recorder, self._watching, self._longest)
        except CannotCheck as reason:
            self._obstacle = str(reason)
            if session:
                session.kill()
            return None

    def open(self) -> Talk:
        port, run = self._port, self._run
        if port.function is not None:
            return LocalSession(port, run)
        # Importing a framework can take far longer than any reply.
        patience = max(run.timeout, 120 if port.is_function else 5)
        launch = port.launch(download=not run.no_download)
        return Session(launch, run.timeout, patience, is_function=port.is_function)

    def _explain(self, sender: Sender, result: PortResult, is_whole: bool) -> None:
        """Say how a function was called, and what keeps the port from a pass."""
        hello, calling = sender.hello, sender.session.calling
        if hello.signature and calling:
            assumed = replace(self._run, **calling.assumed)
            unused = [s for s in ("axis", "temperature") if getattr(assumed, f"{s}_arg") == "none"]
            unused += [each.removesuffix("=none") for each in assumed.arg]
            given = {s: name for s, name in hello.signature.parameters.items() if s not in unused}
            forms = {"history": calling.history, "uniforms": calling.uniforms}
            given |= {s: f"{given[s]} ({forms[s]})" for s in forms.keys() & given.keys()}
            array = assumed.array or hello.signature.arrays[0]
            gradient = (
                f"not checked: {sender.no_gradient}"
                if sender.no_gradient
                else "checked"
                if hello.ops[1:]
                else ""
            )
            result.called = Called(array, calling.ranks, given, gradient, assumed.attention or "")
        if sender.doubts:
            options = {name: value for d in sender.doubts for name, value in d.options.items()}
            # A failure was found under the assumptions, so it replays under them.
            settled = replace(self._run, **options)
            result.replay = settled.replayer(self._port.arguments)
            if is_whole:  # what then has no case would keep the next run from a verdict too
                settled = without(settled, self.recorder.unmet)
            result.settle = settled.command(self._port.arguments)
            result.obstacles += [doubt.reason.strip() for doubt in sender.doubts]
        if self._run.logits:
            harmless = ("", "no targets given")
            left = [e for e in result.entries if e.op in hello.ops and e.skip not in harmless]
            if left:
                count, reasons = sum(len(e.ids) for e in left), dict.fromkeys(e.skip for e in left)
                has_labels = left[0].clauses[0] == "ERR-5" and self._run.ignore_index is None
                hint = ". For targets such as -100, give --ignore-index" if has_labels else ""
                hint += "".join(more for part, more in _HINTS.items() if part in left[0].skip)
                result.obstacles.append(
                    f"{count:,} of the cases from these logits were not judged, the first being "
                    f"{left[0].ids[0]}: {'; '.join(reasons)}{hint}"
                )


def conclude(
    result: PortResult,
    unmet: Iterable[str],
    listed: Sequence[known.Known] = (),
    unselected: Iterable[str] = (),
    *,
    has_causes: bool = False,
) -> PortResult:
    """Name the causes, refuse a pass that cases do not support, and excuse the known failures."""
    if result.obstacles and not (result.entries or result.failures):
        return result
    if result.failures and not has_causes:
        from logitcheck.causes.choosing import name_causes

        name_causes(result)
    if result.failures or not all(entry.skip for entry in result.entries):
        result.unmet = [] if result.is_cut_short else list(unmet)
    elif not result.obstacles:
        skips = [reason for reason, _ in result.skips.most_common()]
        reasons = ", ".join(sorted(skips, key=lambda reason: reason.split()[0] in OPS)[:4])
        hint = _HINTS["strict only"] if skips == ["strict only"] else ""
        result.obstacles.append(f"no case was run: {reasons or 'the selectors match none'}{hint}")
    known.apply(listed, result, unselected)
    return result
