"""A function object is called in this process: no other has its closure and the test's patches."""

from collections.abc import Iterable, Iterator

from logitcheck.harness.ports import Port
from logitcheck.harness.session import Answer, Session
from logitcheck.model.cases import Parcel
from logitcheck.model.messages import Calling, Reply
from logitcheck.model.runs import Run


class LocalSession:
    """Stands in for a `Session`, with the same adapter and no wire."""

    def __init__(self, port: Port, run: Run) -> None:
        from logitcheck.adapters.caller import Caller

        assert port.function is not None
        self._caller = Caller(port.function, port.label, run)
        self.hello = self._caller.hello
        self.problems: list[str] = []
        self.calling: Calling | None = None

    def exchange(self, parcels: Iterable[Parcel]) -> Iterator[tuple[Parcel, list[Answer]]]:
        from logitcheck.adapters.serving import reply

        for parcel in parcels:
            how = self.calling, parcel.layout
            requests = map(parcel.request_at, range(len(parcel.ids)))
            fields = (reply(self._caller.answer, each, *how, packed=True) for each in requests)
            yield parcel, [Reply(0, **each) for each in fields]

    def finish(self) -> None:
        """There is no process to stop."""

    kill = finish


Talk = Session | LocalSession
