"""Spread the oracle's work over the cores. Arb holds the GIL, so it takes processes."""

from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import TypeVar

Job = TypeVar("Job")
Done = TypeVar("Done")

_WORTH_STARTING = 16


def in_parallel(work: Callable[[Job], Done], jobs: Sequence[Job]) -> list[Done]:
    if len(jobs) < _WORTH_STARTING:
        return [work(job) for job in jobs]
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        return list(pool.map(work, jobs))
