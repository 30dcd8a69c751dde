"""`logitcheck explain --html`: a temperature lab that runs the TypeScript port."""

import re
from collections.abc import Sequence
from pathlib import Path

from logitcheck.harness import ports
from logitcheck.model.arrays import Floats
from logitcheck.model.operations import STEPS
from logitcheck.reports.pages import render

from .settings import Settings


def lab(logits: Floats, each: Sequence[Settings], target: int | None, *, download: bool) -> str:
    """`each` differ only in temperature."""
    settings = each[0]
    build = Path(ports.bundled("typescript").launch(download=download).argv[-1]).parent
    names = "softmax.js", "penalties.js", "sampling.js"
    modules = [(build / name).read_text(encoding="utf-8") for name in names]
    given = {"topK": settings.top_k, "topP": settings.top_p, "minP": settings.min_p}
    filters = given | {"order": settings.order} if settings.filters else {}
    on = list(filter(settings.is_on, STEPS[1:]))
    return render(
        "lab.html",
        library=re.sub(r"^import .*\n", "", "\n".join(modules), flags=re.MULTILINE),  # one scope
        logits=", ".join(map(_written, logits.tolist())),
        temperatures=[_written(one.temperature) for one in each],
        filters=[f"{s} {getattr(settings, s):g}" for s in settings.order if s in on],
        settings={"target": target, "filters": filters},
    )


def _written(number: float) -> str:
    return repr(number).removesuffix(".0")
