"""The numbered clauses, read from the spec's own headings."""

import re
from functools import cache

from logitcheck.host.folders import SPEC

# In the order in which they win (ERR-7).
ERRORS = {
    "empty_logits": "ERR-1",
    "invalid_temperature": "ERR-2",
    "non_finite_logit": "ERR-3",
    "all_masked": "ERR-4",
    "invalid_target": "ERR-5",
    "invalid_filter": "ERR-6",
    "invalid_loss": "ERR-8",
}
# These apply to every case, so no case need name them.
GENERAL = ("BND-", "VEC-", "WIRE-")


@cache
def titles() -> dict[str, str]:
    pages = "operations algorithm losses gradients sampling errors bounds vectors wire".split()  # noqa: SIM905
    text = "".join((SPEC / f"{page}.md").read_text(encoding="utf-8") for page in pages)
    return dict(re.findall(r"^### ([A-Z]+-\d+): (.+)$", text.replace("`", ""), re.MULTILINE))
