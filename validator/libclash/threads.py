"""Doing large pieces of work on other threads."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_WORTH_A_THREAD = 256 << 10

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_by_size(work: Callable[[Item], Result], items: Sequence[Item], size: Callable[[Item], int]) -> list[Result]:
    """Return the result for each item, in their order.

    Large items go to other threads, largest first. Small ones are done here, since they would only contend for the GIL.
    """
    sizes = [size(item) for item in items]
    large = [index for index in range(len(items)) if sizes[index] >= _WORTH_A_THREAD]
    large.sort(key=sizes.__getitem__, reverse=True)
    pool = ThreadPoolExecutor(min(4, os.cpu_count() or 1))
    try:
        futures = {index: pool.submit(work, items[index]) for index in large}
        results = {index: work(item) for index, item in enumerate(items) if index not in futures}
        for index, future in futures.items():
            results[index] = future.result()
        return [results[index] for index in range(len(items))]
    finally:
        pool.shutdown(cancel_futures=True)
