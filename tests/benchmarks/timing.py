"""Best-of-three timers, and a table that prints as it fills."""

import os
import subprocess
import sys
import time
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("logitcheck"))


def best(work, repeats=3):
    """Seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def process(*argv, status=0, **options):
    """Runs it to its end, and gives its peak memory in bytes."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    child = subprocess.Popen(list(map(str, argv)), **quiet, **options)
    _, ending, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(ending)
    assert child.returncode == status, argv
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def command(*arguments, **options):
    return best(lambda: process(COMMAND, *arguments, **options))


def calls(*functions):
    """Seconds for one call of each. They take turns, so that a slow spell is shared."""
    loops = max(1, int(0.05 / best(functions[0])))
    rounds = [
        [
            best(lambda f=f: [None for _ in range(loops) if f() is None], 1) / loops
            for f in functions
        ]
        for _ in range(3)
    ]
    return map(min, zip(*rounds, strict=True))


def figure(number):
    return f"{float(f'{number:.3g}'):,g}"


def duration(seconds):
    unit, name = next(each for each in ((1, "s"), (1e-3, "ms"), (0, "µs")) if seconds >= each[0])
    return f"{figure(seconds / (unit or 1e-6))} {name}"


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def heading(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))
