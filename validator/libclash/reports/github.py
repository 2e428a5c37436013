"""GitHub Actions: annotations as workflow commands, and the step summary."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from libclash.model.results import Location, RepairStatus, Report, Severity
from libclash.reports import groups, markdown, wording
from libclash.reports.anchors import Anchors
from libclash.reports.terminal import one_line, printable

MOST_PER_LEVEL = 10
"""GitHub shows no more for one step, and does not say that it dropped any."""
_MOST_IN_MESSAGE = 4000
_MOST_IN_TITLE = 250
_LEAST_SUMMARY_BYTES = 1000
_LEVELS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.NOTE: "notice"}


class _Annotation(NamedTuple):
    level: str
    title: str
    text: str
    place: Location | None = None

    def __str__(self) -> str:
        properties = {"file": self.place.file, "line": str(self.place.line)} if self.place else {}
        properties["title"] = wording.clipped(f"libclash: {self.title}", _MOST_IN_TITLE)
        spelled = ",".join(
            f"{key}={_escaped(one_line(value)).replace(':', '%3A').replace(',', '%2C')}"
            for key, value in properties.items()
        )
        return f"::{self.level} {spelled}::{_escaped(printable(wording.clipped(self.text, _MOST_IN_MESSAGE)))}"


def render(report: Report) -> str:
    annotations = list(_annotations(report))
    if not report.passed and not any(annotation.level == "error" for annotation in annotations):
        annotations.append(_Annotation("error", "failed", wording.headline(report)))
    lines: list[object] = []
    for level in _LEVELS.values():
        same = [annotation for annotation in annotations if annotation.level == level]
        if len(same) > MOST_PER_LEVEL:
            rest = same[MOST_PER_LEVEL - 1 :]
            names = "\n".join(f"{cut.title}: " + cut.text.partition("\n")[0] for cut in rest)
            same[MOST_PER_LEVEL - 1 :] = [_Annotation(level, f"{len(rest)} more; see the step summary", names)]
        lines += same
    return "".join(f"{line}\n" for line in (*lines, one_line(wording.headline(report))))


def append_step_summary(report: Report) -> None:
    """Use only the room that the step has left: GitHub refuses a summary that is too large, whole."""
    path = os.environ.get("GITHUB_STEP_SUMMARY")
    if not path:
        return
    with open(path, "ab") as stream:
        room = markdown.STEP_SUMMARY_BYTES - stream.tell() - 1
        if room >= _LEAST_SUMMARY_BYTES:
            stream.write(b"\n" + markdown.render(report, room).encode())


def _escaped(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _annotations(report: Report) -> Iterator[_Annotation]:
    anchors = Anchors()
    for shared in groups.shared_findings(report):
        finding = shared.finding
        known = report.is_known(finding)
        title = f"{finding.rule} on {shared.where}" if finding.group else finding.rule
        title += wording.baseline_mark(known)
        level = "notice" if known else _LEVELS[finding.severity]
        yield _Annotation(level, title, wording.finding_text(finding), anchors.of(finding))
    for run, known in wording.failed_runs(report):
        title = f"{wording.run_title(run)} {run.outcome}{wording.baseline_mark(known)}"
        yield _Annotation("notice" if known else "error", title, wording.run_text(run))
    for repair in report.repairs or ():
        if repair.status is RepairStatus.REFUSED:
            yield _Annotation("error", f"could not mend {repair.finding}", repair.why)
    if report.skipped:
        text = "\n".join(f"{item.what}: {item.why}" for item in report.skipped)
        yield _Annotation("notice" if report.passed else "warning", f"{len(report.skipped)} not checked", text)
