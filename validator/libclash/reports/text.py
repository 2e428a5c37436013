"""Text, for people. Each section of a report is a function that yields its lines."""

import io
import itertools
from collections.abc import Iterator

from rich.console import Console, RenderableType
from rich.text import Text

from libclash.reports import terminal, text_runs, text_tree, wording
from libclash.reports.terminal import indented, one_line, plain, status
from libclash.results import Report, Verdict

_MOST_FINE_ORDERS = 12
_MOST_CHANGES = 15


def render(report: Report) -> str:
    buffer = io.StringIO()
    show(report, terminal.console(buffer))
    return buffer.getvalue()


def show(report: Report, console: Console) -> None:
    predictions = (text_tree.lines,) if report.command == "tree" else (_findings, _orders)
    for section in (_repairs, *predictions, text_runs.lines, _changes, _artifacts, _skipped):
        if lines := list(section(report)):
            for line in lines:
                console.print(line)
            console.print()
    console.print(_summary(report))


def _several_groups(report: Report) -> bool:
    groups = {one.group for one in report.orders or ()} | {one.group for one in report.findings or ()}
    return len(groups - {""}) > 1


def _findings(report: Report) -> Iterator[RenderableType]:
    several = _several_groups(report)
    for index, finding in enumerate(wording.findings(report)):
        summary, _, detail = finding.message.partition("\n")
        if index:
            yield ""
        group = f" [{finding.group}]" if several and finding.group else ""
        group += " (in the baseline)" * report.is_known(finding)
        yield Text.assemble(status(finding.severity), " ", plain(finding.rule + group, "bold"), ": ", plain(summary))
        if detail:
            yield indented(detail)
        if finding.location:
            yield indented(f"at {finding.location.file}:{finding.location.line}", style="dim")
        yield Text.assemble("  ", ("Remedy: ", "bold"), plain(finding.remedy.replace("\n", "\n    ")))


def _orders(report: Report) -> Iterator[RenderableType]:
    for group in dict.fromkeys(order.group for order in report.orders or ()):
        orders = [order for order in report.orders or () if order.group == group]
        fine = [order for order in orders if order.verdict is Verdict.OK]
        brief = len(fine) > _MOST_FINE_ORDERS
        yield plain(
            f"Import orders on {group}" + (", checked again" if report.command == "fix" and report.artifacts else ""),
            "bold",
        )
        for order in (order for order in orders if not brief or order.verdict is not Verdict.OK):
            yield Text.assemble("  ", status(order.verdict, 8), plain(one_line(wording.imports(order.imports))))
        if brief:
            yield Text.assemble("  ", status(Verdict.OK, 8), f"{len(fine)} orders")


def _repairs(report: Report) -> Iterator[RenderableType]:
    for repair in report.repairs or ():
        yield Text.assemble(status(repair.status), " ", plain(one_line(repair.finding), "bold"))
        yield indented(repair.why)
        yield from (indented(f"- {step}") for step in repair.steps)


def _artifacts(report: Report) -> Iterator[RenderableType]:
    return (plain(one_line(f"Wrote {artifact}")) for artifact in report.artifacts or ())


def _skipped(report: Report) -> Iterator[RenderableType]:
    for one in report.skipped:
        yield Text.assemble(status("skipped"), " ", plain(f"{one.what}: {one.why}".replace("\n", "\n  ")))


def _changes(report: Report) -> Iterator[RenderableType]:
    if report.baseline is None:
        return
    changes = report.baseline.changes
    yield from (
        plain(one_line(f"Resolved since the baseline: {one.id} [{one.group}]")) for one in report.baseline.resolved
    )
    if changes == ():
        yield "No bundled library or load command changed since the baseline."
    shown = (changes or ())[:_MOST_CHANGES]
    for (package, group), related in itertools.groupby(shown, lambda change: (change.package, change.group)):
        yield plain(one_line(f"Changes in {package} on {group} since the baseline"), "bold")
        for change in related:
            yield Text.assemble("  ", status(change.kind, 8), plain(one_line(change.path)))
            yield from (indented(one_line(line), 12) for line in wording.change_lines(change))
    if rest := len(changes or ()) - len(shown):
        yield f"  and {rest} more files, which --format json lists"


def _summary(report: Report) -> Text:
    tally = wording.tally(report)
    verdict = (wording.verdict(report), "bold green" if report.passed else "bold red")
    return Text.assemble(f"{report.command} ", verdict, f": {tally}" if tally else "")
