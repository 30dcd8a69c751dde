"""Write vector files: the bundled suite, an expanded copy of it, or one case of a user's."""

from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs

from logitcheck.dtypes import Floats
from logitcheck.files import read_text, write_text
from logitcheck.model import Case, Request
from logitcheck.names import DTYPE_NAMES, Op
from logitcheck.problems import CannotCheck
from logitcheck.truth.kept import Ambiguous

from . import vectorfile
from .families import FAMILIES
from .families.family import DRAWS
from .solving import content_name, rounded, solved
from .validation import require_valid
from .workers import in_parallel


def build(folder: Path) -> int:
    """Generate every family into `folder`, and return the number of cases."""
    jobs = [(op, name) for name, family in FAMILIES.items() for op in family.ops]
    built = zip(jobs, in_parallel(_family_text, jobs), strict=True)
    texts = dict(sorted((f"{op}/{name}.json", text) for (op, name), text in built))
    sums = folder / vectorfile.DIGESTS
    # Only files that an earlier build listed are removed, so the user's own are safe.
    for stale in set(read_text(sums).split()[1::2] if sums.exists() else ()) - texts.keys():
        if (folder / stale).resolve().is_relative_to(folder.resolve()):
            (folder / stale).unlink(missing_ok=True)
    for name, text in texts.items():
        write_text(folder / name, text)
    write_text(sums, "".join(f"{vectorfile.digest(t)}  {name}\n" for name, t in texts.items()))
    return sum(text.count("\n") - 2 for text in texts.values())


def _family_text(job: tuple[Op, str]) -> str:
    op, name = job
    family = FAMILIES[name]
    cases = []
    for dtype in DTYPE_NAMES:
        for row in family.rows(op, Request(op, dtype, ()).kind):
            request = row.request(op, dtype)
            cases.append(solved(name, row.name, request, family.note, family.clauses(op, row)))
    return vectorfile.encode(cases)


def export(cases: list[Case], folder: Path) -> None:
    """One file for each operation and family, with every array in full."""
    files: dict[Path, list[Case]] = {}
    for case in cases:
        op, family, *_ = case.id.split("/")
        files.setdefault(folder / op / f"{family}.json", []).append(case)
    if taken := [file for file in files if file.exists()]:
        raise CannotCheck(f"{taken[0]} exists already; export to a new folder")
    for file, members in files.items():
        write_text(file, vectorfile.encode(members, expanded=True))


def user_case(logits: Floats, settings: dict[str, Any], name: str | None, note: str) -> Case:
    """`settings` are a request's; one that is None is left out."""
    settings = {key: value for key, value in settings.items() if value is not None}
    if settings["op"] == "sample":
        settings = {"draws": DRAWS, "seed": 1} | settings
    request = rounded(Request(logits=logits, **settings))
    if np.isinf(request.logits[np.isfinite(logits)]).any():
        raise CannotCheck(f"a logit is too large for {request.dtype}")
    request = structs.replace(request, masked=bool((logits == -np.inf).any()))
    if (request.target is None) == (request.op == "cross_entropy"):
        raise CannotCheck("cross_entropy needs --target, and no other operation takes it")
    try:
        return solved("added", name or content_name(request), request, note, ())
    except Ambiguous as reason:
        raise CannotCheck(f"this case cannot be judged: {reason}") from None


def add(cases: list[Case], file: Path) -> None:
    """Append to a vector file, which need not exist. A case that it holds already is left."""
    held = {case.id: case for case in (vectorfile.load([file]) if file.exists() else [])}
    for case in cases:
        same = held.setdefault(case.id, case)
        if vectorfile.document(same.request) != vectorfile.document(case.request):
            raise CannotCheck(f"{file} has another case named {case.id}; choose another name")
    text = vectorfile.encode(held.values())
    require_valid({file: text})
    write_text(file, text)
