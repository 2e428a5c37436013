"""Markdown, for pull requests and step summaries.

Text out of packages stands only in code spans and fences, where GitHub makes no links, mentions or markup.
"""

import re
import textwrap
from collections.abc import Iterator

from libclash.model.results import Outcome, Report, Verdict
from libclash.reports import groups, pin_wording, release_changes, wording
from libclash.reports.terminal import one_line, printable

STEP_SUMMARY_BYTES = 1024 * 1024
_MOST_IN_SPAN = 300
_MOST_IN_FENCE = 6000
_MOST_FINE_ORDERS = 12
_MOST_JUDGED_LINES = 12
_FENCE_WIDTH = 110
_CUT = "\n**Cut to fit: {} more entries are in the full report.**\n"
# Bots read the raw text, so a code span does not stop "@conda-forge-admin". dyld's own words stay fit to copy.
_MENTION = re.compile(r"@(?!(?:rpath|loader_path|executable_path)(?![\w-]))(?=\w)")


def render(report: Report, most_bytes: int = STEP_SUMMARY_BYTES) -> str:
    """Entries are dropped whole and from the end, so the verdict stays and no fence is left open."""
    sections = (
        _verdict,
        _grid,
        _judged,
        _culprits,
        _pins,
        _findings,
        _repairs,
        _runs,
        _skipped,
        _orders,
        _changes,
        _artifacts,
    )
    entries = [entry for section in sections for entry in section(report)]
    room = most_bytes - len(_CUT) - len(str(len(entries)))
    for position, entry in enumerate(entries):
        room -= len(entry.encode())
        if room < 0:
            return "".join(entries[:position]) + _CUT.format(len(entries) - position)
    return "".join(entries)


def _defused(text: str) -> str:
    return _MENTION.sub("@\u200b", text)


def _ticks(text: str, at_least: int) -> str:
    """Return more backticks in a row than the text holds, so that it cannot end its span or fence."""
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])


def _span(text: str) -> str:
    # A bar ends a table's cell even inside a code span.
    text = _defused(one_line(wording.clipped(text, _MOST_IN_SPAN))).replace("|", "\\x7c").strip() or " "
    ticks = _ticks(text, 1)
    pad = " " if "`" in text else ""
    return f"{ticks}{pad}{text}{pad}{ticks}"


def _fence(text: str, language: str = "text") -> str:
    text = _defused(printable(wording.clipped(text, _MOST_IN_FENCE)))
    ticks = _ticks(text, 3)
    return f"\n{ticks}{language}\n{text}\n{ticks}\n"


def _wrapped(text: str) -> str:
    """A fence does not wrap by itself. The remedy stays on one line, to be copied."""
    wrapper = textwrap.TextWrapper(_FENCE_WIDTH, break_long_words=False, break_on_hyphens=False)
    lines = []
    for line in wording.clipped(text, _MOST_IN_FENCE).split("\n"):
        wrapper.subsequent_indent = " " * min(len(line) - len(line.lstrip(" ")), 8)
        lines.append(line if line.startswith("Remedy: ") else wrapper.fill(printable(line)))
    return "\n".join(lines)


def _titled(title: str, entries: list[str]) -> Iterator[str]:
    """The title goes with the first entry, so that it is never left alone."""
    return (f"\n### {title}\n{entry}" if position == 0 else entry for position, entry in enumerate(entries))


def _verdict(report: Report) -> Iterator[str]:
    mark = "\u2705" if report.passed else "\u274c"
    heading = f"## {mark} {_span('libclash ' + report.command)} {wording.verdict(report)}\n"
    tally = wording.tally(report)
    yield f"{heading}\n{tally}\n" if tally else heading


def _grid(report: Report) -> Iterator[str]:
    rows = groups.grid(report)
    if rows:
        (_, *pythons), *body = rows
        lines = [["Platform", *map(_span, pythons)], ["---"] * len(rows[0])]
        lines += [[_span(platform), *verdicts] for platform, *verdicts in body]
        yield "\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _judged(report: Report) -> Iterator[str]:
    return (f"\n{_span(sentence)}\n" for sentence in wording.judged_lines(report)[:_MOST_JUDGED_LINES])


def _culprits(report: Report) -> Iterator[str]:
    lines = (f"{heading}: {names}" if names else heading for heading, names in wording.culprit_lines(report))
    return _titled("Culprits", [f"- {_span(line)}\n" for line in lines])


def _findings(report: Report) -> Iterator[str]:
    for shared in groups.shared_findings(report):
        finding = shared.finding
        group = f" on {_span(shared.where)}" if finding.group else ""
        known = wording.baseline_mark(report.is_known(finding))
        title = f"\n### {finding.severity.capitalize()}: {_span(finding.rule)}{group}{known}\n"
        yield title + _fence(_wrapped(wording.finding_text(finding)))


def _pins(report: Report) -> Iterator[str]:
    entries = [_fence(_wrapped(sentence)) for sentence in pin_wording.sentences(report)]
    entries += [f"\n{_span(snippet.title)}\n{_fence(snippet.text)}" for snippet in report.snippets or ()]
    return _titled("Pins", entries)


def _repairs(report: Report) -> Iterator[str]:
    entries = [
        f"\n**{repair.status}** {_span(repair.finding)}\n" + _fence(_wrapped(wording.repair_text(repair)))
        for repair in report.repairs or ()
    ]
    return _titled("Repairs", entries)


def _runs(report: Report) -> Iterator[str]:
    failed = wording.failed_runs(report)
    entries = [
        f"\n**{run.outcome}** {_span(wording.run_title(run))}{wording.baseline_mark(known)}\n"
        + _fence(wording.run_text(run))
        for run, known in failed
    ]
    passed = sum(run.outcome is Outcome.PASSED for run in report.runs or ())
    if passed:
        entries.append(f"\n{wording.counted(passed, 'run')} passed.\n")
    return _titled("Runs", entries)


def _skipped(report: Report) -> Iterator[str]:
    entries = [f"- {_span(item.what)}: {_span(item.why)}\n" for item in groups.shared_skipped(report)]
    return _titled("Not checked", entries)


def _orders(report: Report) -> Iterator[str]:
    shared = [(order, wording.where(alike)) for alike, orders in groups.shared_orders(report) for order in orders]
    shared.sort(key=lambda entry: -entry[0].verdict.rank)
    fine = sum(order.verdict is Verdict.OK for order, _ in shared)
    is_brief = fine > _MOST_FINE_ORDERS
    rows = []
    for order, where in shared:
        if order.verdict is not Verdict.OK or not is_brief:
            verdict = order.verdict if order.verdict is Verdict.OK else f"**{order.verdict}**"
            rows.append(f"| {verdict} | {_span(wording.imports(order.imports))} | {_span(where)} |\n")
    if is_brief:
        rows.append(f"| ok | {fine} orders | |\n")
    if rows:
        rows[0] = "\n| Verdict | Imports | Group |\n|---|---|---|\n" + rows[0]
    return _titled("Import orders", rows)


def _changes(report: Report) -> Iterator[str]:
    if report.baseline is None:
        return iter(())
    entries = [f"\n**resolved** {_span(identity)} on {_span(where)}\n" for identity, where in groups.resolved(report)]
    if release_changes.is_of_several_builds(report):
        entries += [
            _fence(_wrapped("\n".join(release_changes.summary(report)))),
            "\nThe JSON report lists each file.\n",
        ]
        return _titled("Since the baseline", entries)
    for change in report.baseline.changes or ():
        lines = wording.change_lines(change)
        title = f"\n**{change.kind}** {_span(change.path)} in {_span(change.package)} on {_span(change.group)}\n"
        entries.append(title + (_fence("\n".join(map(one_line, lines)), "diff") if lines else ""))
    if report.baseline.changes == ():
        entries.append("\nNo bundled library or load command changed.\n")
    return _titled("Since the baseline", entries)


def _artifacts(report: Report) -> Iterator[str]:
    return _titled("Artifacts", [f"- {_span(artifact)}\n" for artifact in report.artifacts or ()])
