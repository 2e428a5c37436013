"""The text of smoke runs."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from libclash.reports.terminal import indented, plain, status
from libclash.results import Outcome, Report


def lines(report: Report) -> Iterator[RenderableType]:
    for run in report.runs or ():
        yield Text.assemble(status(run.outcome, 8), plain(f"{', '.join(run.imports)} {run.signal or ''}"))
        if run.outcome is not Outcome.PASSED:
            yield indented(run.output)
