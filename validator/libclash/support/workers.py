"""Calling our own functions in other processes, to use every core and to give their memory back.

multiprocessing would run the caller's main module again, and a script that uses the API does not expect that.
"""

import contextlib
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self, TypeVar

MOST_AT_ONCE = min(4, os.cpu_count() or 1)
_CHILD = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"

Result = TypeVar("Result")


class WorkerError(Exception):
    """The function raised, or its process ended. Doing the work in this process shows why."""


class Worker:
    """One process, which makes one call at a time. Both ends of its pipes are ours, so pickle is safe here."""

    def __init__(self) -> None:
        search_path = [str(Path(__file__).parents[2]), *filter(None, sys.path)]
        command = [sys.executable, "-I", "-S", "-c", _CHILD, *search_path]
        try:
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        except OSError as error:
            raise WorkerError from error

    def call(self, function: Callable[..., Result], *args: Any) -> Result:
        assert self._process.stdin and self._process.stdout
        try:
            self._process.stdin.write(pickle.dumps((function, args)))
            self._process.stdin.flush()
            results: list[Result] = pickle.load(self._process.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError) as error:
            raise WorkerError from error
        if not results:
            raise WorkerError
        return results[0]

    def stop(self) -> None:
        """End the process, so that a call under way fails. Any thread may do this."""
        self._process.kill()

    def close(self) -> None:
        self.stop()
        self._process.wait()
        for pipe in filter(None, (self._process.stdin, self._process.stdout)):
            with contextlib.suppress(OSError):
                pipe.close()


class Pool:
    """Runs calls side by side. With `fresh`, each has a process of its own, which ends with it."""

    def __init__(self, *, fresh: bool = False) -> None:
        self._is_fresh = fresh
        # Such calls are few and long. With three of them in turn on two cores, one core would idle for the last.
        self._threads = ThreadPoolExecutor(MOST_AT_ONCE + fresh)
        self._workers: dict[int, Worker] = {}
        self._lock = threading.Lock()
        self._is_closed = False

    def submit(self, function: Callable[..., Result], *args: Any) -> Future[Result]:
        return self._threads.submit(self._call, function, *args)

    def _call(self, function: Callable[..., Result], *args: Any) -> Result:
        thread = threading.get_ident()
        with self._lock:
            if self._is_closed:
                raise WorkerError
            if thread not in self._workers:
                self._workers[thread] = Worker()
            worker = self._workers[thread]
        try:
            return worker.call(function, *args)
        finally:
            if self._is_fresh:
                with self._lock:
                    self._workers.pop(thread, None)
                worker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """End whatever still runs."""
        with self._lock:
            self._is_closed = True
            workers = list(self._workers.values())
        for worker in workers:
            worker.stop()
        self._threads.shutdown(cancel_futures=True)
        for worker in workers:
            worker.close()


def serve() -> None:
    """The child's side. It answers each call with a list of its result, which is empty if the call has raised."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to report.
    # Nearly all that a call makes lives to its end.
    gc.set_threshold(1_000_000, 100, 100)
    sys.setswitchinterval(0.0002)
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            function, args = pickle.load(sys.stdin.buffer)
            results = []
            with contextlib.suppress(Exception):
                results.append(function(*args))
            pickle.dump(results, sys.stdout.buffer)
            sys.stdout.buffer.flush()
    os._exit(0)
