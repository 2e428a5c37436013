"""The words that every format shares."""

import collections
from collections.abc import Iterator

from libclash.results import Change, Finding, Outcome, Repair, Report, Run, Severity


def verdict(report: Report) -> str:
    return "passed" if report.passed else "failed"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def tally(report: Report) -> str:
    """The report in one phrase, such as "1 error, 2 runs passed". It holds no text from a package."""
    new = [finding for finding in report.findings or () if not report.is_known(finding)]
    severities = collections.Counter(finding.severity for finding in new)
    prefix = "new " if report.baseline else ""
    parts = [counted(severities[one], prefix + one) for one in reversed(Severity) if severities[one]]
    if report.findings is not None and not parts:
        parts.append(f"no {prefix}findings")
    if report.baseline and report.baseline.known:
        parts.append(f"{len(report.baseline.known)} in the baseline")
    statuses = collections.Counter(("repair", str(repair.status)) for repair in report.repairs or ())
    statuses.update(("run", run.outcome + " as in the baseline" * known) for run, known in runs(report))
    parts += [f"{counted(count, noun)} {status}" for (noun, status), count in statuses.items()]
    parts += ["nothing to mend"] if report.repairs == () and report.command == "fix" else []
    parts += [f"{len(report.skipped)} not checked"] if report.skipped else []
    return ", ".join(parts)


def headline(report: Report) -> str:
    return ": ".join(filter(None, [f"libclash {report.command} {verdict(report)}", tally(report)]))


def imports(modules: tuple[str, ...]) -> str:
    return ", ".join(modules) or "all libraries"


def findings(report: Report) -> list[Finding]:
    """New before known, and the worst first, so that a format with a size limit cuts the least important."""
    return sorted(report.findings or (), key=lambda finding: (report.is_known(finding), -finding.severity.rank))


def finding_text(finding: Finding) -> str:
    place = f"\nat {finding.location.file}:{finding.location.line}" if finding.location else ""
    return f"{finding.message}{place}\nRemedy: {finding.remedy}"


def runs(report: Report) -> Iterator[tuple[Run, bool]]:
    """Each run, and whether it failed in the baseline too."""
    known = set(report.baseline.known_runs if report.baseline else ())
    return ((run, position in known) for position, run in enumerate(report.runs or ()))


def failed_runs(report: Report) -> list[tuple[Run, bool]]:
    return [(run, known) for run, known in runs(report) if run.outcome is not Outcome.PASSED]


def run_text(run: Run) -> str:
    signal = f" with {run.signal}" if run.signal else ""
    parts = [f"{run.title}: {run.outcome}{signal} in {run.environment}", run.message, run.stack, run.output]
    if run.diagnosis:
        blame = run.diagnosis.triage
        parts += [run.diagnosis.backtrace, f"Triage: {blame.category}, {blame.cause}. {blame.summary}" if blame else ""]
        parts.append(f"Reproduce: {run.diagnosis.reproducer}")
    return "\n".join(part.rstrip() for part in parts if part.strip())


def repair_text(repair: Repair) -> str:
    return "\n".join([repair.why, *(f"- {step}" for step in repair.steps)])


def change_lines(change: Change) -> list[str]:
    return [*(f"- {command}" for command in change.removed), *(f"+ {command}" for command in change.added)]


def clipped(text: str, most: int) -> str:
    """Cut from the middle: a message ends with its remedy, and a run's output with its error."""
    gap = "\n[...]\n" if "\n" in text else "[...]"
    half = (most - len(gap)) // 2
    return text if len(text) <= most else text[:half] + gap + text[-half:]
