"""VEC-1: an id is `op/family/name/dtype`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class CaseId(NamedTuple):
    op: str
    family: str
    name: str
    dtype: str

    @staticmethod
    def parse(text: str) -> "CaseId":
        return CaseId(*text.split("/"))

    @property
    def group(self) -> tuple[str, str, str]:
        """What the cases that differ only in name share."""
        return self.op, self.family, self.dtype

    @property
    def scene(self) -> str:
        """What the rows that were fuzzed together share of their names."""
        return self.name.partition("-")[0]

    def __str__(self) -> str:
        return "/".join(self)


@dataclass(frozen=True)
class RowIds:
    """Ids that are spelt out only when asked for, since a file may hold millions of rows."""

    pattern: str  # an id with {} for the row's number
    numbers: Sequence[int]

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: int) -> str:
        return self.pattern.format(self.numbers[index])

    def __iter__(self) -> Iterator[str]:
        return map(self.pattern.format, self.numbers)

    def part(self, which: slice | list[int]) -> "RowIds":
        if isinstance(which, slice):
            return RowIds(self.pattern, self.numbers[which])
        return RowIds(self.pattern, [self.numbers[index] for index in which])


Ids = RowIds | Sequence[str]
