"""Text, for people. Each section of a report is a function that yields its lines."""

import io
import itertools
import shlex
from collections.abc import Iterator

from rich.console import Console, RenderableType
from rich.text import Text

from libclash.model.results import Report, Severity, Verdict
from libclash.reports import groups, pin_wording, release_changes, terminal, text_audit, text_runs, text_tree, wording
from libclash.reports.terminal import indented, one_line, plain, status

_MOST_CHANGES = 15
Lines = Iterator[RenderableType]


def render(report: Report, *, verbose: bool = False) -> str:
    buffer = io.StringIO()
    show(report, terminal.console(buffer), verbose=verbose)
    return buffer.getvalue()


def show(report: Report, console: Console, *, verbose: bool = False) -> None:
    """With `verbose`, the notes and the orders that are `ok` are shown too."""
    predictions = [_findings(report, verbose), _orders(report, verbose)]
    if report.command == "tree":
        predictions = [text_tree.lines(report)]
    if report.audit is not None:
        predictions = [text_audit.lines(report, verbose)]
    sections = [_repairs(report), *predictions, text_runs.lines(report), _changes(report, verbose)]
    sections += [_moves(report), _artifacts(report), _snippets(report)]
    for section in (*sections, _skipped(report), _grid(report)):
        lines = list(section)
        for line in lines:
            console.print(line)
        if lines:
            console.print()
    for sentence in wording.judged_lines(report):
        console.print(plain(one_line(sentence)))
    console.print(_summary(report, verbose))


def _shown_findings(report: Report, verbose: bool) -> list[groups.SharedFinding]:
    shows_notes = verbose or report.fail_on is Severity.NOTE
    return [
        entry for entry in groups.shared_findings(report) if shows_notes or entry.finding.severity is not Severity.NOTE
    ]


def _findings(report: Report, verbose: bool) -> Lines:
    has_several_groups = bool(groups.verdicts(report))
    for index, shared in enumerate(_shown_findings(report, verbose)):
        finding = shared.finding
        summary, _, detail = finding.message.partition("\n")
        if index:
            yield ""
        title = finding.rule
        if has_several_groups and finding.group:
            title += f" [{shared.where}]"
        title += wording.baseline_mark(report.is_known(finding))
        yield Text.assemble(status(finding.severity), " ", plain(title, "bold"), ": ", plain(summary))
        if detail:
            yield indented(detail)
        if finding.location:
            yield indented(f"at {finding.location.file}:{finding.location.line}", style="dim")
        yield Text.assemble("  ", ("Remedy: ", "bold"), plain(finding.remedy.replace("\n", "\n    ")))


def _orders(report: Report, verbose: bool) -> Lines:
    for alike, orders in groups.shared_orders(report):
        shown = [order for order in orders if verbose or order.verdict is not Verdict.OK]
        if not shown:
            continue
        is_recheck = report.command == "fix" and report.artifacts
        yield plain(f"Import orders on {wording.where(alike)}{', checked again' if is_recheck else ''}", "bold")
        for order in shown:
            yield Text.assemble("  ", status(order.verdict, 8), plain(one_line(wording.imports(order.imports))))
        if len(shown) < len(orders):
            yield Text.assemble("  ", status(Verdict.OK, 8), wording.counted(len(orders) - len(shown), "other order"))


def _repairs(report: Report) -> Lines:
    for repair in report.repairs or ():
        yield Text.assemble(status(repair.status), " ", plain(one_line(repair.finding), "bold"))
        yield indented(repair.why)
        yield from (indented(f"- {step}") for step in repair.steps)


def _artifacts(report: Report) -> Lines:
    artifacts = report.artifacts or ()
    yield from (plain(one_line(f"Wrote {artifact}")) for artifact in artifacts)
    if report.command != "fix":
        return
    wheels = [artifact for artifact in artifacts if artifact.endswith(".whl")]
    conda_packages = [artifact for artifact in artifacts if artifact not in wheels]
    # A mended package may have the version of the one that is installed, which installers would then keep.
    commands = {"conda install --force-reinstall": conda_packages, "pip install --force-reinstall --no-deps": wheels}
    for command, files in commands.items():
        if files:
            yield plain(one_line(f"To install: {command} {shlex.join(files)}"))


def _moves(report: Report) -> Lines:
    return map(plain, pin_wording.sentences(report))


def _snippets(report: Report) -> Lines:
    """The lines are not indented, so that they can be pasted as they are."""
    for snippet in report.snippets or ():
        yield plain(one_line(f"{snippet.title}:"), "bold")
        yield ""
        yield plain(snippet.text)


def _skipped(report: Report) -> Lines:
    for item in groups.shared_skipped(report):
        yield Text.assemble(status("skipped"), " ", plain(f"{item.what}: {item.why}".replace("\n", "\n  ")))


def _grid(report: Report) -> Lines:
    rows = [list(map(one_line, row)) for row in groups.grid(report)]
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
    for row in rows:
        line = Text.assemble(*map(status, row, widths))
        line.rstrip()
        yield line


def _changes(report: Report, verbose: bool) -> Lines:
    if report.baseline is None:
        return
    for identity, where in groups.resolved(report):
        yield plain(one_line(f"Resolved since the baseline: {identity} [{where}]"))
    changes = report.baseline.changes
    if changes is None:
        return
    if not changes:
        yield "No bundled library or load command changed since the baseline."
    if release_changes.is_of_several_builds(report) and not verbose:
        yield plain("Changes since the baseline (-v shows the files)", "bold")
        yield from (indented(one_line(line)) for line in release_changes.summary(report))
        return
    most = len(changes) if verbose else _MOST_CHANGES
    by_build = itertools.groupby(changes[:most], lambda change: (change.package, change.group))
    for (package, group), related in by_build:
        yield plain(one_line(f"Changes in {package} on {group} since the baseline"), "bold")
        for change in related:
            yield Text.assemble("  ", status(change.kind, 8), plain(one_line(change.path)))
            yield from (indented(one_line(line), 12) for line in wording.change_lines(change))
    if len(changes) > most:
        yield f"  and {len(changes) - most} more files, which -v lists"


def _summary(report: Report, verbose: bool) -> Text:
    line = Text.assemble(f"{report.command} ", status(wording.verdict(report)))
    tally = wording.tally(report)
    if tally:
        line.append(f": {tally}")
    hides_notes = len(_shown_findings(report, verbose)) < len(groups.shared_findings(report))
    if hides_notes and report.command not in ("tree", "audit"):
        line.append(" (-v shows notes)", "dim")
    return line
