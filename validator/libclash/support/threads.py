"""Doing large pieces of work on other threads."""

import atexit
import collections
import contextlib
import os
import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_WORTH_A_THREAD = 256 << 10
_SECONDS_TO_END = 2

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


def run_abandonable(work: Callable[[Item], None], items: Sequence[Item], at_once: int) -> None:
    """Do the work for each item, and raise the first failure at once.

    An executor would wait for its threads, and one of these may be blocked on a server that does not answer.
    """
    waiting = collections.deque(items)
    outcomes: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

    def take_items() -> None:
        while True:
            try:
                item = waiting.popleft()
            except IndexError:
                return
            try:
                work(item)
            except BaseException as error:
                outcomes.put(error)
                return
            outcomes.put(None)

    workers = [threading.Thread(target=take_items, daemon=True) for _ in range(min(at_once, len(items)))]
    try:
        for worker in workers:
            worker.start()
        for _ in items:
            failure = _next_outcome(outcomes)
            if failure is not None:
                raise failure
    except BaseException:
        waiting.clear()
        atexit.register(_let_end, workers)
        raise


def _let_end(workers: list[threading.Thread]) -> None:
    """OpenSSL frees its state as the process exits, and a thread that is still inside it then segfaults."""
    deadline = time.monotonic() + _SECONDS_TO_END
    for worker in workers:
        if worker.is_alive():
            worker.join(max(0, deadline - time.monotonic()))


def _next_outcome(outcomes: "queue.SimpleQueue[Result]") -> Result:
    """On Windows, Ctrl-C does not end a wait that has no time-out."""
    while True:
        with contextlib.suppress(queue.Empty):
            return outcomes.get(timeout=0.2)
