"""Text, for people. Each section of a report is a function that yields its lines."""

import collections
import io
from collections.abc import Iterator

from rich.console import Console, RenderableType
from rich.text import Text

from libclash.reports import terminal, text_runs
from libclash.reports.terminal import indented, plain, status
from libclash.results import Report, Severity, Verdict

_MOST_FINE_ORDERS = 12


def render(report: Report) -> str:
    buffer = io.StringIO()
    show(report, terminal.console(buffer))
    return buffer.getvalue()


def show(report: Report, console: Console) -> None:
    for section in (_repairs, _findings, _orders, text_runs.lines, _artifacts, _skipped):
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
    for index, finding in enumerate(report.findings or ()):
        summary, _, detail = finding.message.partition("\n")
        if index:
            yield ""
        group = f" [{finding.group}]" if several and finding.group else ""
        yield Text.assemble(status(finding.severity), " ", plain(finding.rule + group, "bold"), ": ", plain(summary))
        if detail:
            yield indented(detail)
        if finding.location:
            yield indented(f"at {finding.location.file}:{finding.location.line}", style="dim")
        yield Text.assemble("  ", ("Remedy: ", "bold"), plain(finding.remedy))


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
            yield Text.assemble("  ", status(order.verdict, 8), plain(", ".join(order.imports) or "all libraries"))
        if brief:
            yield Text.assemble("  ", status(Verdict.OK, 8), f"{len(fine)} orders")


def _repairs(report: Report) -> Iterator[RenderableType]:
    for repair in report.repairs or ():
        yield Text.assemble(status(repair.status), " ", plain(repair.finding, "bold"))
        yield indented(repair.why)
        yield from (indented(f"- {step}") for step in repair.steps)


def _artifacts(report: Report) -> Iterator[RenderableType]:
    return (plain(f"Wrote {artifact}") for artifact in report.artifacts or ())


def _skipped(report: Report) -> Iterator[RenderableType]:
    return (Text.assemble(status("skipped"), " ", plain(f"{one.what}: {one.why}")) for one in report.skipped)


def _summary(report: Report) -> Text:
    counts = collections.Counter(finding.severity for finding in report.findings or ())
    parts = [f"{counts[one]} {one}{'s' * (counts[one] > 1)}" for one in reversed(Severity) if counts[one]]
    if report.findings is not None and not parts:
        parts.append("no findings")
    statuses = collections.Counter(f"repairs {repair.status}" for repair in report.repairs or ())
    statuses.update(f"runs {run.outcome}" for run in report.runs or ())
    parts += [f"{count} {words if count > 1 else words.replace('s ', ' ')}" for words, count in statuses.items()]
    parts += ["nothing to mend"] if report.repairs == () and report.command == "fix" else []
    parts += [f"{len(report.skipped)} not checked"] if report.skipped else []
    verdict = ("passed", "bold green") if report.passed else ("failed", "bold red")
    return Text.assemble(f"{report.command} ", verdict, f": {', '.join(parts)}" if parts else "")
