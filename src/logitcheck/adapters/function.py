"""Any Python function as a port: `python -m logitcheck.adapters.function TARGET RUN [PATH...]`."""

import json
import os
import sys
from contextlib import suppress

import msgspec

from logitcheck.host.errors import CannotCheck
from logitcheck.host.folders import cache
from logitcheck.model.runs import Run

from .caller import Caller
from .finding import distrust_bytecode, find
from .serving import claim_pipes, serve


def main(target: str, run: str, *path: str) -> None:
    pipes = claim_pipes()
    sys.path[:0] = [os.getcwd(), *path]
    distrust_bytecode()
    # JAX compiles for each shape. Its cache is keyed by the traced code, so it is never stale.
    with suppress(OSError):  # a home that cannot be written to costs only time
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache("jax")))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    try:
        caller = Caller(find(target), target, msgspec.convert(json.loads(run), Run))
    except CannotCheck as reason:
        raise SystemExit(str(reason)) from None
    serve(pipes, caller.hello, caller.answer)


if __name__ == "__main__":
    main(*sys.argv[1:])
