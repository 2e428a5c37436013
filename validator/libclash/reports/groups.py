"""A report on several platforms and Pythons: each finding once, and the verdict of each group."""

from dataclasses import dataclass

from libclash.model.results import Finding, Report
from libclash.reports import wording

PASSED = "passed"
FAILED = "failed"
UNCHECKED = "unchecked"


@dataclass(frozen=True)
class SharedFinding:
    finding: Finding
    """As it reads in the first of its groups."""
    groups: list[str]

    @property
    def where(self) -> str:
        return ", ".join(self.groups)


def shared_findings(report: Report) -> list[SharedFinding]:
    """Return the findings in the order of `wording.findings`, with those that hold on several groups joined."""
    shared: list[SharedFinding] = []
    by_cause: dict[object, list[SharedFinding]] = {}
    for finding in wording.findings(report):
        file = finding.location.file if finding.location else None
        alike = by_cause.setdefault((finding.id, finding.severity, file, report.is_known(finding)), [])
        # Within one group, two findings with one id are about two versions of a package.
        earlier = next((entry for entry in alike if finding.group not in entry.groups), None)
        if earlier and report.audit is None:
            earlier.groups.append(finding.group)
        else:
            alike.append(SharedFinding(finding, [finding.group]))
            shared.append(alike[-1])
    return shared


def verdicts(report: Report) -> dict[str, str]:
    """Return each group's verdict. Empty unless several groups were checked."""
    if report.findings is None or report.audit is not None or report.command == "tree":
        return {}
    sections = (report.subjects, report.packages, report.orders, report.findings)
    found = {entry.group: PASSED for section in sections for entry in section or () if entry.group}
    found |= dict.fromkeys(report.unjudged_groups, UNCHECKED)
    failed = [finding.group for finding in wording.failing_findings(report)]
    failed += [run.group for run, is_known in wording.failed_runs(report) if not is_known]
    found |= dict.fromkeys(filter(None, failed), FAILED)
    return found if len(found) > 1 else {}


def grid(report: Report) -> list[list[str]]:
    """Return the verdicts as a table: a heading with the Pythons, then a row for each platform."""
    cells = {tuple(group.partition("/")[::2]): verdict for group, verdict in verdicts(report).items()}
    platforms = sorted({platform for platform, _ in cells})
    # By length first, so that 3.10 comes after 3.9.
    pythons = sorted({python for _, python in cells}, key=lambda python: (len(python.rstrip("t")), python))
    rows = [[platform, *(cells.get((platform, python), "-") for python in pythons)] for platform in platforms]
    return [["", *pythons], *rows] if rows else []
