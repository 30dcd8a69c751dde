"""Write vector files: the bundled suite, an expanded copy of it, or one case of a user's."""

import hashlib
import math
import re
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs

from logitcheck.host.errors import CannotCheck
from logitcheck.host.files import locked, read_text, write_text
from logitcheck.model.arrays import Floats
from logitcheck.model.cases import Stored
from logitcheck.model.ids import CaseId
from logitcheck.model.operations import SETTINGS
from logitcheck.model.precision import DTYPES
from logitcheck.model.requests import Request
from logitcheck.model.runs import flag_of
from logitcheck.truth.cases import id_for, rounded, solved
from logitcheck.truth.errors import Ambiguous

from . import loading, vectorfile
from .families import FAMILIES
from .validation import require_valid
from .workers import in_parallel


def build(folder: Path) -> int:
    """Generate every family into `folder`, and return the number of cases."""
    jobs = [(op, name) for name, family in FAMILIES.items() for op in family.ops]
    built = zip(jobs, in_parallel(_family_text, jobs), strict=True)
    texts = dict(sorted((f"{op}/{name}.json", text) for (op, name), text in built))
    sums = folder / vectorfile.DIGESTS
    with locked(sums):
        earlier = read_text(sums) if sums.exists() else vectorfile.DIGESTS_HEADING
        if not earlier.startswith(vectorfile.DIGESTS_HEADING):
            raise CannotCheck(f"{sums} is not from `vectors build`; build into a new folder")
        # A file is ours only while it holds what an earlier build, or this one, says that it does.
        written, present = vectorfile.listed(earlier), {}
        for name in (*written, *texts):
            if (folder / name).is_file():
                present[name] = hashlib.sha256((folder / name).read_bytes()).hexdigest()
        digests = {name: vectorfile.digest(text) for name, text in texts.items()}
        for name in present.keys() & texts.keys():
            if present[name] not in (written.get(name), digests[name]):
                raise CannotCheck(f"{folder / name} is not as a build left it, and would be lost")
        for name in texts:
            write_text(folder / name, texts[name])
        for name in present.keys() - texts.keys():
            if present[name] == written[name] and re.fullmatch(r"\w+/[\w-]+\.json", name):
                (folder / name).unlink()
        lines = "".join(f"{digest}  {name}\n" for name, digest in digests.items())
        write_text(sums, vectorfile.DIGESTS_HEADING + lines)
    return sum(text.count("\n") - 2 for text in texts.values())


def _family_text(job: tuple[str, str]) -> str:
    op, name = job
    family = FAMILIES[name]
    cases = []
    for dtype in DTYPES.values():
        for row in family.rows(op, dtype):
            request = Request.fitted(op, dtype, row.logits, **row.settings)
            case_id = id_for(request, name, row.name)
            case = solved(case_id, request, family.note, family.clauses(op, row))
            cases.append(structs.replace(case, layout=row.settings.get("layout", "")))
    return vectorfile.encode(cases)


def export(cases: list[Stored], folder: Path) -> None:
    """One file for each operation and family, with every array in full."""
    files: dict[Path, list[Stored]] = {}
    for case in cases:
        op, family, *_ = CaseId.parse(case.id)
        files.setdefault(folder / op / f"{family}.json", []).append(case)
    if taken := [file for file in files if file.exists()]:
        raise CannotCheck(f"{taken[0]} exists already; export to a new folder")
    for file, members in files.items():
        write_text(file, vectorfile.encode(members, expanded=True))


def user_case(logits: Floats, settings: dict[str, Any], name: str | None, note: str) -> Stored:
    """`settings` are a request's; one that is None is left out."""
    given = {name: value for name, value in settings.items() if value is not None}
    request = Request(given.pop("op"), given.pop("dtype"), logits, reduction=given.get("reduction"))
    for each in given.keys() - request.operation.settings:
        raise CannotCheck(f"{request.op} takes no {flag_of(each)}")
    if request.operation.filters:
        given["greedy"] = given["temperature"] == 0
    if "uniforms" in given:
        given["draws"] = len(given["uniforms"])
    for each in (each for each in given if SETTINGS[each].per != "call" and each != "target"):
        if len(given[each]) != math.prod(shape := request.shape_of(request.per(each))):
            raise CannotCheck(
                f"{flag_of(each)} needs {math.prod(shape)} here, not {len(given[each])}"
            )
        given[each] = np.reshape(given[each], shape)
    request = rounded(request.replace(masked=(logits == -np.inf).any(), **given))
    if lacking := [each.name for each in request.lacking() if each.name not in ("draws", "seed")]:
        raise CannotCheck(f"{request.op} needs --{lacking[0]}")
    request = Request.fitted(request.op, request.dtype, request.logits, **request.settings)
    if np.isinf(request.logits[np.isfinite(logits)]).any():
        raise CannotCheck(f"a logit is too large for {request.dtype}")
    try:
        return solved(id_for(request, "added", name or None), request, note)
    except Ambiguous as reason:
        raise CannotCheck(f"this case cannot be judged: {reason}") from None


def add(cases: list[Stored], file: Path) -> None:
    """Append to a vector file, which need not exist. A case that it holds already is left."""
    with locked(file):
        held = {case.id: case for case in (loading.load([file]) if file.exists() else [])}
        for case in cases:
            same = held.setdefault(case.id, case)
            if vectorfile.document(same.request) != vectorfile.document(case.request):
                raise CannotCheck(f"{file} has another case named {case.id}; choose another name")
        text = vectorfile.encode(held.values())
        require_valid({file: text})
        write_text(file, text)
