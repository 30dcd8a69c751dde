"""Any Python function as a port: `python -m logitcheck.adapters.function TARGET RUN [PATH...]`."""

import json
import os
import sys

import msgspec

from logitcheck.host.errors import CannotCheck
from logitcheck.model.runs import Run

from .caller import Caller
from .finding import distrust_bytecode, find
from .serving import claim_pipes, serve


def main(target: str, run: str, *path: str) -> None:
    pipes = claim_pipes()
    sys.path[:0] = [os.getcwd(), *path]
    distrust_bytecode()
    try:
        caller = Caller(find(target), target, msgspec.convert(json.loads(run), Run))
    except CannotCheck as reason:
        raise SystemExit(str(reason)) from None
    serve(pipes, caller.hello, caller.answer)


if __name__ == "__main__":
    main(*sys.argv[1:])
