"""NumPy lets go of the GIL, so work on large blocks can share the cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

Job = TypeVar("Job")
Done = TypeVar("Done")

_THREADS = min(os.cpu_count() or 1, 4)  # more would mostly wait for the GIL


def in_threads(work: Callable[[Job], Done], jobs: Iterable[Job]) -> Iterator[Done]:
    """In order. Unlike an executor's `map`, it holds only a few jobs at a time."""
    jobs = iter(jobs)
    if len(first := list(islice(jobs, 2))) < 2:
        yield from map(work, first)
        return
    running: deque[Future[Done]] = deque()
    with ThreadPoolExecutor(_THREADS) as pool:
        for job in chain(first, jobs):
            running.append(pool.submit(work, job))
            if len(running) > 2 * _THREADS:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
