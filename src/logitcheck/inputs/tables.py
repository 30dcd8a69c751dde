"""Users' logits, from .npy, .npz, .safetensors, JSON and CSV, a block of rows at a time."""

import json
import math
import zipfile
import zlib
from collections.abc import Callable, Iterator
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
from logitcheck.model.arrays import MAX_ROW, Floats
from logitcheck.model.precision import DTYPES

from .delimited import read_delimited

MAX_RANK = 32
MAX_JSON_BYTES = 2**30
BLOCK = 2**15  # logits; small enough that the screen's arrays stay in the processor's cache
TARGET_NAMES = ("targets", "target", "labels", "label")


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


def open_logits(path: Path, key: str | None = None) -> tuple[dict[str, Table], Table | None]:
    """The file's logits by name, and its targets if it has them."""
    tables = open_tables(path)
    targets = next((tables.pop(n) for n in TARGET_NAMES if n in tables and n != key), None)
    if key is not None and key not in tables:
        raise CannotCheck(f"{path} has no array named {key}; it has {', '.join(tables)}")
    if key is not None or "logits" in tables:
        tables = {key or "logits": tables[key or "logits"]}
    elif len(tables) > 1:
        tables = {
            name: each for name, each in tables.items() if each.dtype in DTYPES and each.shape
        }
    if not tables:
        raise CannotCheck(f"{path} holds no array of logits")
    for table in tables.values():
        check_logits(table)
    return tables, targets


def only_table(path: Path) -> Table:
    tables, _ = open_logits(path)
    if len(tables) > 1:
        raise CannotCheck(f"{path} holds {', '.join(tables)}; name the one to use `logits`")
    return next(iter(tables.values()))


def read_row(path: Path, row: int | None) -> Floats:
    """The file's only row, or the one numbered `row`."""
    table = only_table(path)
    if (row is None and table.row_count > 1) or (row or 0) >= table.row_count:
        last = table.row_count - 1
        raise CannotCheck(f"{path} has {last + 1:,} rows; choose one from 0 to {last} with --row")
    return next(islice(chain.from_iterable(table.blocks()), row, None))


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


def open_tables(path: Path) -> dict[str, Table]:
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        raise CannotCheck(
            f"{path}: the name must end in one of {', '.join(_READERS)}. Pickles are never read."
        )
    with _reading(str(path)):
        return reader(path)


@contextmanager
def _reading(source: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error) as error:
        raise CannotCheck(f"{source} cannot be read: {error}") from None


def of_array(source: str, array: NDArray[Any]) -> Table:
    return Table(source, array.dtype.name, array.shape, partial(_sliced, array, array.shape))


def _sliced(array: Any, shape: tuple[int, ...]) -> Iterator[NDArray[Any]]:
    """Reads only what it yields, whatever the array's memory order."""
    if len(shape) < 2:
        yield array[:] if shape else array[...]
        return
    axis = next((a for a in range(len(shape) - 2) if math.prod(shape[a + 1 :]) <= BLOCK), -2)
    step = max(1, BLOCK // math.prod(shape[axis + 1 :]))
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
            step = max(1, BLOCK // length)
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
        return json.loads(read_text(path))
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


def _json(path: Path) -> dict[str, Table]:
    content = read_json(path)
    if not isinstance(content, dict):
        return {"logits": of_json(str(path), content)}
    arrays = {
        name: value
        for name, value in content.items()
        if name in ("logits", *TARGET_NAMES)
        or ("logits" not in content and isinstance(value, list))
    }
    return {name: of_json(f"{path}: {name}", value) for name, value in arrays.items()}


def _text(path: Path) -> dict[str, Table]:
    arrays = read_delimited(path, TARGET_NAMES)
    return {name: of_array(str(path), array) for name, array in arrays.items()}


_READERS: dict[str, Callable[[Path], dict[str, Table]]] = {
    ".npy": _npy,
    ".npz": _npz,
    ".safetensors": _safetensors,
    ".json": _json,
    ".csv": _text,
    ".tsv": _text,
    ".txt": _text,
}
