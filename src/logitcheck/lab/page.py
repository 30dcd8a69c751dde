"""`logitcheck explain --html`: a temperature lab that runs the TypeScript port."""

import re
from pathlib import Path

from logitcheck.harness import ports
from logitcheck.model.arrays import Floats
from logitcheck.reports.pages import render

from .settings import Settings


def lab(logits: Floats, settings: Settings, target: int | None, *, download: bool) -> str:
    build = Path(ports.bundled("typescript").launch(download=download).argv[-1]).parent
    names = "softmax.js", "penalties.js", "sampling.js"
    modules = [(build / name).read_text(encoding="utf-8") for name in names]
    given = {"topK": settings.top_k, "topP": settings.top_p, "minP": settings.min_p}
    filters = given | {"order": settings.order} if settings.filters else {}
    return render(
        "lab.html",
        library=re.sub(r"^import .*\n", "", "\n".join(modules), flags=re.MULTILINE),  # one scope
        logits=", ".join(repr(logit).removesuffix(".0") for logit in logits.tolist()),
        temperature=settings.temperature,
        settings={"target": target, "filters": filters},
    )
