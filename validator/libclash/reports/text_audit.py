"""The text of `audit`: who breaks whom, what changed, and what could not be checked."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from libclash.model.results import Report
from libclash.model.results.audits import AuditStatus
from libclash.reports import wording
from libclash.reports.terminal import indented, one_line, plain, status

_MOST_LINES = 20
_LONGEST_REASON = 240


def lines(report: Report, verbose: bool) -> Iterator[RenderableType]:
    summary = report.audit
    audited = report.audited
    assert summary is not None
    assert audited is not None
    most = len(audited) if verbose else _MOST_LINES
    culprits = zip(summary.culprits[:most], wording.culprit_lines(report, most), strict=False)
    for culprit, (heading, names) in culprits:
        yield Text.assemble(status("failed"), " ", plain(one_line(heading), "bold"))
        if names:
            yield indented(one_line(names))
        yield indented(_clipped(audited[culprit.breaks[0]].why), style="dim")
    yield from _more(len(summary.culprits) - most)
    for title, positions in (("Newly broken", summary.newly_broken), ("Healed", summary.healed)):
        if positions:
            titles = (wording.audited_title(report, position) for position in positions[:most])
            yield plain(one_line(f"{title}: {', '.join(titles)}"))
            yield from _more(len(positions) - most)
    unchecked = [position for position, entry in enumerate(audited) if entry.status is AuditStatus.UNCHECKED]
    for position in unchecked[:most]:
        line = f"{wording.audited_title(report, position)}: {_clipped(audited[position].why)}"
        yield Text.assemble(status("unchecked"), " ", plain(line))
    yield from _more(len(unchecked) - most)
    yield f"Audited {wording.counted(len(audited), 'package')}, of which {summary.judged_again} had to be judged."


def _clipped(reason: str) -> str:
    return wording.clipped(" ".join(reason.split()), _LONGEST_REASON)


def _more(count: int) -> Iterator[RenderableType]:
    if count > 0:
        yield f"  and {count} more, which -v lists"
