"""The numbered clauses, read from the spec's own headings."""

import re
from functools import cache

from logitcheck.places import SPEC

DEFINITIONS = {
    "softmax": "SM-1",
    "log_softmax": "LSM-1",
    "logsumexp": "LSE-1",
    "cross_entropy": "CE-1",
    "entropy": "ENT-1",
    "filter": "FIL-1",
    "sample": "SAM-2",
}
ERRORS = {
    "empty_logits": "ERR-1",
    "invalid_temperature": "ERR-2",
    "non_finite_logit": "ERR-3",
    "all_masked": "ERR-4",
    "invalid_target": "ERR-5",
    "invalid_filter": "ERR-6",
}
# These apply to every case, so no case need name them.
GENERAL = ("BND-", "VEC-", "WIRE-")


@cache
def titles() -> dict[str, str]:
    pages = "operations algorithm sampling errors bounds vectors wire".split()  # noqa: SIM905
    text = "".join((SPEC / f"{page}.md").read_text(encoding="utf-8") for page in pages)
    return dict(re.findall(r"^### ([A-Z]+-\d+): (.+)$", text.replace("`", ""), re.MULTILINE))
