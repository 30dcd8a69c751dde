"""The command in a process of its own, forked from one that has done its imports."""

import atexit
import multiprocessing
import os
import sys
import tempfile
from subprocess import CompletedProcess

os.environ["PYTHONPATH"] = os.path.dirname(__file__)  # the server does not get our sys.path
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["preloading"])


def run(arguments, cwd, env, stdin):
    with tempfile.TemporaryDirectory() as folder:
        streams = [os.path.join(folder, name) for name in ("in", "out", "err")]
        with open(streams[0], "w") as file:
            file.write(stdin)
        process = _CONTEXT.Process(target=_main, args=(arguments, cwd or ".", env, streams))
        process.start()
        process.join()
        with open(streams[1]) as out, open(streams[2]) as err:
            return CompletedProcess(arguments, process.exitcode, out.read(), err.read())


def _main(arguments, cwd, env, streams):
    from logitcheck.cli import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for number, name in enumerate(streams):
        os.dup2(os.open(name, os.O_RDWR | os.O_CREAT | os.O_APPEND), number)
    sys.stdin = open(0)  # noqa: SIM115
    try:
        main(arguments, prog_name="logitcheck")
    finally:
        atexit._run_exitfuncs()  # multiprocessing would leave them out
