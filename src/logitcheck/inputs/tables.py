"""Users' logits, from .npy, .npz, .safetensors, JSON and CSV, a block of rows at a time."""

import csv
import json
import math
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from logitcheck.host.errors import CannotCheck
from logitcheck.host.files import read_text
from logitcheck.model.arrays import BLOCK, MAX_ROW, Floats
from logitcheck.model.precision import DTYPES

from .columns import LABELS, TARGET_NAMES
from .delimited import read_delimited

MAX_RANK = 32
MAX_JSON_BYTES = 2**30
_TEXT = (".csv", ".tsv", ".txt")
_UNREADABLE = ValueError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error, csv.Error
_FEWEST_ROWS = 4  # in a block, so that a port of matrices gets several even of a vocabulary


@dataclass(frozen=True)
class Table:
    """An array whose rows lie along its last axis."""

    source: str
    dtype: str
    shape: tuple[int, ...]
    read: Callable[[], Iterator[NDArray[Any]]]

    @property
    def row_count(self) -> int:
        return math.prod(self.shape[:-1])

    def blocks(self) -> Iterator[Floats]:
        with _reading(self.source):
            for block in self.read():
                yield np.asarray(block, dtype=np.float64).reshape(-1, (self.shape or (1,))[-1])

    def whole(self) -> Floats:
        return np.concatenate(list(self.blocks()))


def open_logits(
    path: Path, key: str | None = None, columns: str | None = None
) -> tuple[dict[str, Table], Table | None]:
    """The file's logits by name, and its targets if it has them. Names match in any case."""
    tables = open_tables(path, key, columns)
    aims = [tables.pop(name) for name in target_names(tables) if name != key]
    if key is not None and key not in tables:
        raise CannotCheck(f"{path} has no array named {key}; it has {', '.join(tables)}")
    if named := [key] if key else [name for name in tables if name.lower() == "logits"]:
        tables = {name: tables[name] for name in named}
    elif len(tables) > 1:
        tables = {n: each for n, each in tables.items() if each.dtype in DTYPES and each.shape}
    elif any(map(LABELS.fullmatch, tables)):  # such as input_ids
        tables = {}
    if not tables:
        raise CannotCheck(f"{path} holds no array of logits; name it `logits`, or give --key")
    for table in tables.values():
        check_logits(table)
    return tables, next(iter(aims), None)


def target_names(names: Collection[str]) -> list[str]:
    """Those that name targets, the likeliest first."""
    return [name for known in TARGET_NAMES for name in names if name.lower() == known]


def only_table(path: Path, key: str | None, columns: str | None) -> Table:
    tables, _ = open_logits(path, key, columns)
    if len(tables) > 1:
        raise CannotCheck(f"{path} holds {', '.join(tables)}; name one `logits`, or give --key")
    return next(iter(tables.values()))


def read_row(
    path: Path, row: int | None, key: str | None, columns: str | None
) -> tuple[str, Floats]:
    """Where it was read from, and the file's only row or the one numbered `row`."""
    table = only_table(path, key, columns)
    if (row is None and table.row_count > 1) or (row or 0) >= table.row_count:
        last = table.row_count - 1
        raise CannotCheck(f"{path} has {last + 1:,} rows; choose one from 0 to {last} with --row")
    return table.source, next(islice(chain.from_iterable(table.blocks()), row, None))


def check_logits(table: Table) -> None:
    if table.dtype not in DTYPES and not table.dtype.startswith(("int", "uint")):
        hint = " NumPy cannot store bfloat16; use .safetensors." * (table.dtype == "void16")
        raise CannotCheck(f"{table.source} holds {table.dtype}, not {', '.join(DTYPES)}.{hint}")
    if not table.shape or 0 in table.shape:
        raise CannotCheck(f"{table.source} holds no row of logits: its shape is {table.shape}")
    if table.shape[-1] > MAX_ROW:
        raise CannotCheck(
            f"{table.source} has rows of {table.shape[-1]:,} logits; the limit is {MAX_ROW:,}"
        )
    if len(table.shape) > MAX_RANK:
        raise CannotCheck(f"{table.source} is nested deeper than the limit of {MAX_RANK}")


def open_tables(path: Path, key: str | None = None, columns: str | None = None) -> dict[str, Table]:
    readers: dict[str, Callable[[Path], dict[str, Table]]]
    readers = {".npy": _npy, ".npz": _npz, ".safetensors": _safetensors}
    readers |= dict.fromkeys((".json", ".jsonl", ".ndjson"), partial(_json, key=key))
    readers |= dict.fromkeys(_TEXT, partial(_text, columns=columns))
    if (ending := path.suffix.lower()) not in readers:
        raise CannotCheck(
            f"{path}: the name must end in one of {', '.join(readers)}. Pickles are never read."
        )
    if columns and ending not in _TEXT:
        raise CannotCheck(f"--columns goes with {', '.join(_TEXT)}; name an array with --key")
    with _reading(str(path)):
        return readers[ending](path)


@contextmanager
def _reading(source: str) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        raise CannotCheck(f"{source} cannot be read: {error}") from None


def of_array(source: str, array: NDArray[Any]) -> Table:
    return Table(source, array.dtype.name, array.shape, partial(_sliced, array, array.shape))


def _block_size(length: int) -> int:
    return min(max(BLOCK, _FEWEST_ROWS * length), MAX_ROW // 2)


def _sliced(array: Any, shape: tuple[int, ...]) -> Iterator[NDArray[Any]]:
    """Reads only what it yields, whatever the array's memory order."""
    if len(shape) < 2:
        yield array[:] if shape else array[...]
        return
    size = _block_size(shape[-1])
    axis = next((a for a in range(len(shape) - 2) if math.prod(shape[a + 1 :]) <= size), -2)
    step = max(1, size // math.prod(shape[axis + 1 :]))
    for outer in np.ndindex(shape[:axis]):
        for start in range(0, shape[axis], step):
            yield array[(*outer, slice(start, min(start + step, shape[axis])))]


def _npy(path: Path) -> dict[str, Table]:
    with path.open("rb") as file:
        _npy_header(file)
    return {"logits": of_array(str(path), np.load(path, mmap_mode="r", allow_pickle=False))}


def _npy_header(file: Any) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    npy = np.lib.format
    short = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if short else npy.read_array_header_2_0)(file)


def _npz(path: Path) -> dict[str, Table]:
    def stream(member: str) -> Iterator[NDArray[Any]]:
        with zipfile.ZipFile(path) as archive, archive.open(member) as file:
            shape, column_major, dtype = _npy_header(file)
            if column_major:  # its rows are scattered through the stream
                whole = np.frombuffer(file.read(), dtype).reshape(shape, order="F")
                yield from _sliced(whole, shape)
                return
            length, rows = (shape or (1,))[-1], math.prod(shape[:-1])
            step = max(1, _block_size(length) // length)
            for start in range(0, rows, step):
                count = min(step, rows - start) * length
                yield np.frombuffer(file.read(count * dtype.itemsize), dtype, count)

    tables = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if member.endswith(".npy") and not member.startswith("__MACOSX/"):
                with archive.open(member) as file:
                    shape, _, dtype = _npy_header(file)
                name = member.removesuffix(".npy")
                tables[name] = Table(f"{path}: {name}", dtype.name, shape, partial(stream, member))
    return tables


def _safetensors(path: Path) -> dict[str, Table]:
    from safetensors import SafetensorError, safe_open

    DTYPES["bfloat16"].numpy  # noqa: B018 - importing ml_dtypes teaches NumPy the name
    names = {"F64": "float64", "F32": "float32", "F16": "float16", "BF16": "bfloat16"}
    names |= {f"{k[0].upper()}{n}": f"{k}{n}" for k in ("int", "uint") for n in (8, 16, 32, 64)}
    try:
        file: Any = safe_open(path, framework="numpy")
    except SafetensorError as error:
        raise ValueError(error) from None
    tables = {}
    for name in file.keys():  # noqa: SIM118 - it is no dict
        tensor = file.get_slice(name)
        shape, dtype = tuple(tensor.get_shape()), tensor.get_dtype()
        read = partial(_sliced, tensor, shape)
        tables[name] = Table(f"{path}: {name}", names.get(dtype, dtype), shape, read)
    return tables


def read_json(path: Path) -> Any:
    """Python writes a mask as a bare -Infinity, which only its own json module reads."""
    if path.stat().st_size > MAX_JSON_BYTES:
        raise CannotCheck(f"{path} is over 1 GiB, the limit for JSON; save it as .npy")
    try:
        text = read_text(path)
        if path.suffix.lower() in (".jsonl", ".ndjson"):
            return json.loads("[" + re.sub(r"(?<=\S)(?=[ \t]*\n\s*\S)", ",", text) + "]")
        return json.loads(text)
    except RecursionError:
        raise CannotCheck(f"{path} is nested deeper than the limit of {MAX_RANK}") from None
    except ValueError as error:
        raise CannotCheck(f"{path} is not JSON: {error}") from None


def of_json(source: str, nested: Any) -> Table:
    shape: Any = float
    first, rank = nested, 0
    while isinstance(first, list):
        first, shape, rank = (first or [0])[0], list[shape], rank + 1
        if rank > MAX_RANK:
            raise CannotCheck(f"{source} is nested deeper than the limit of {MAX_RANK}")
    try:
        numbers = msgspec.convert(nested, shape, strict=False)  # "-inf" may be a string
    except msgspec.ValidationError as error:
        hint = '. Write a mask as "-Infinity"' * ("`null`" in str(error))
        raise CannotCheck(f"{source} is not an array of numbers: {error}{hint}") from None
    try:
        return of_array(source, np.array(numbers, dtype=np.float64))
    except ValueError:
        raise CannotCheck(f"{source}: the rows differ in length") from None


def _json(path: Path, key: str | None) -> dict[str, Table]:
    content = read_json(path)
    if isinstance(content, list) and content and all(isinstance(each, dict) for each in content):
        # A record for each row. One with no list could be a row or a candidate.
        lists = [name for name, value in content[0].items() if isinstance(value, list)]
        names = [name for name in content[0] if name in lists or name.lower() in TARGET_NAMES]
        content = {name: [each.get(name) for each in content] for name in names}
    if not isinstance(content, dict):
        return {"logits": of_json(str(path), content)}
    aims = target_names(content)
    lists = [name for name in content if isinstance(content[name], list) and name not in aims]
    # JSON has no dtypes to tell logits from token ids, an index or a table's columns.
    named = [name for name in content if (name == key if key else name.lower() == "logits")]
    if not named and (len(lists) > 1 or key):
        raise CannotCheck(f"{path} holds {', '.join(lists)}; name one `logits`, or give --key")
    aims = [name for name in aims if not re.search("'[a-zA-Z]", str(content[name])[:40])]  # words
    return {name: of_json(f"{path}: {name}", content[name]) for name in (*(named or lists), *aims)}


def _text(path: Path, columns: str | None) -> dict[str, Table]:
    found = read_delimited(path, columns)
    return {name: of_array(f"{path}: {words}", array) for name, (words, array) in found.items()}
