"""Progress on standard error: bars on a terminal, and elsewhere a line now and then."""

import contextlib
import sys
import threading
from collections.abc import Iterator

from libclash.reports import terminal
from libclash.support import progress

_FIRST_LINE_SECONDS = 2.0
_NEXT_LINE_SECONDS = 10.0
_MOST_COUNTED = 100_000
"""A larger total is of bytes, which read better as a share."""


def showing_progress() -> contextlib.AbstractContextManager[None]:
    return progress.shown_by(_Bars().task if sys.stderr.isatty() else _lines_if_slow)


class _Counter:
    def __init__(self, total: int | None) -> None:
        self.total = total
        self.done = 0
        self._lock = threading.Lock()

    def advance(self, amount: int) -> None:
        with self._lock:
            self.done += amount

    def __str__(self) -> str:
        if not self.total:
            return ""
        if self.total > _MOST_COUNTED:
            return f"{min(100, 100 * self.done // self.total)}%"
        return f"{self.done} of {self.total}"


@contextlib.contextmanager
def _lines_if_slow(description: str, total: int | None) -> Iterator[progress.Advance]:
    counter = _Counter(total)
    ended = threading.Event()

    def report() -> None:
        wait = _FIRST_LINE_SECONDS
        while not ended.wait(wait):
            print(f"{terminal.printable(description)} ... {counter}".rstrip(), file=sys.stderr)
            if not total:
                return
            wait = _NEXT_LINE_SECONDS

    threading.Thread(target=report, daemon=True).start()
    try:
        yield counter.advance
    finally:
        ended.set()


class _Bars:
    """Bars that are on screen only while there is work, so that they never mix with a report."""

    def __init__(self) -> None:
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        description = TextColumn("{task.description}", markup=False)
        columns = description, BarColumn(), TextColumn("{task.fields[counter]}"), TimeElapsedColumn()
        self._bars = Progress(*columns, console=terminal.console(stderr=True), transient=True, redirect_stdout=False)
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def task(self, description: str, total: int | None) -> Iterator[progress.Advance]:
        counter = _Counter(total)
        with self._lock:
            self._bars.start()
            task = self._bars.add_task(terminal.printable(description), total=total or None, counter=counter)

        def advance(amount: int) -> None:
            counter.advance(amount)
            self._bars.advance(task, amount)

        try:
            yield advance
        finally:
            with self._lock:
                self._bars.remove_task(task)
                if not self._bars.tasks:
                    self._bars.stop()
