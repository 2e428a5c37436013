"""Reports to standard output and files; progress and errors to standard error."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import NoReturn

from rich.text import Text

from libclash import progress, reports
from libclash.cli.options import Output
from libclash.files import replacing
from libclash.reports import terminal
from libclash.results import Report

_WORTH_A_LINE_SECONDS = 2.0


def finish(report: Report, output: Output) -> NoReturn:
    """Write the report everywhere that was asked, and exit with its status."""
    write_files(report, output)
    if "github" in (output.format, *(name for name, _ in output.reports)):
        from libclash.reports import github

        github.append_step_summary(report)
    if output.format == "text":
        from libclash.reports import text

        text.show(report, terminal.console())
    else:
        sys.stdout.write(reports.render(report, output.format))
    sys.stdout.flush()
    sys.exit(0 if report.passed else 1)


def write_files(report: Report, output: Output) -> None:
    for name, path in output.reports:
        content = reports.render(report, name).encode("utf-8", "backslashreplace")
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and not path.is_file():
            path.write_bytes(content)
            continue
        with replacing(path) as scratch:
            scratch.write_bytes(content)


def complain(message: str) -> None:
    terminal.console(stderr=True).print(Text.assemble(terminal.status("error"), ": ", terminal.plain(message)))


def showing_progress() -> contextlib.AbstractContextManager[None]:
    return progress.shown_by(_Bars().task if sys.stderr.isatty() else _line_if_slow)


@contextlib.contextmanager
def _line_if_slow(description: str, total: int | None) -> Iterator[progress.Advance]:
    timer = threading.Timer(
        _WORTH_A_LINE_SECONDS, lambda: print(terminal.printable(description), "...", file=sys.stderr)
    )
    timer.start()
    try:
        yield lambda _: None
    finally:
        timer.cancel()


class _Bars:
    """Bars that are on screen only while there is work, so that they never mix with a report."""

    def __init__(self) -> None:
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
        self._bars = Progress(*columns, console=terminal.console(stderr=True), transient=True, redirect_stdout=False)
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def task(self, description: str, total: int | None) -> Iterator[progress.Advance]:
        with self._lock:
            self._bars.start()
            task = self._bars.add_task(terminal.printable(description), total=total or None)
        try:
            yield lambda amount: self._bars.advance(task, amount)
        finally:
            with self._lock:
                self._bars.remove_task(task)
                if not self._bars.tasks:
                    self._bars.stop()
