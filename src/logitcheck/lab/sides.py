"""Read BEFORE and AFTER with their requests, and compare them in the way that they allow."""

from pathlib import Path

from .captures import Capture
from .comparing import compare
from .diagnose import diagnose
from .engines import read_request
from .findings import Diagnosis
from .responses import as_response, read_side


def diagnosed(
    paths: list[Path], requests: list[Path | None], key: str | None, columns: str | None
) -> tuple[Diagnosis, list[Path]]:
    """Also gives the files that were read."""
    # With one request, defaults for the other side would look like a change.
    bodies = [read_request(own or other) for own, other in (requests, requests[::-1])]
    old, new = (read_side(*each, key, columns) for each in zip(paths, bodies, strict=True))
    if isinstance(old, Capture) and isinstance(new, Capture):
        diagnosis = diagnose(old, new)
    else:
        diagnosis = compare(as_response(old, new), as_response(new, old))
        if not any(requests) and not (old.config.is_stated and new.config.is_stated):
            diagnosis.assumed.append(
                "that no request changed a setting; give --before-request and --after-request"
            )
    if requests.count(None) == 1:
        diagnosis.assumed.append("that both had the same request")
    return diagnosis, [*old.files, *new.files]
