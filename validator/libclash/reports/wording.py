"""The words that every format shares."""

import collections
from collections.abc import Iterable, Iterator, Sequence

from libclash.model.install_set import platform_of, python_of
from libclash.model.results import (
    Change,
    Finding,
    Outcome,
    Repair,
    RepairStatus,
    Report,
    Run,
    Search,
    SearchEnd,
    Severity,
    Verdict,
)
from libclash.model.results.audits import AuditStatus

_MOST_GROUPS_SPELLED = 3
_MOST_TITLES = 4


def verdict(report: Report) -> str:
    return "passed" if report.passed else "failed"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def baseline_mark(is_known: bool) -> str:
    return " (in the baseline)" if is_known else ""


def tally(report: Report) -> str:
    """Return the report in one phrase, such as "1 error, 2 runs passed". It holds no text from a package.

    It starts with the reason for the exit status.
    """
    if report.audited is not None:
        statuses = collections.Counter(entry.status for entry in report.audited)
        return ", ".join(f"{statuses[status]} {status}" for status in AuditStatus if statuses[status])
    found = _finding_counts(report)
    repaired = _repair_counts(report)
    ran = _run_counts(report)
    unsure = _unsure_counts(report)
    if report.search:
        return ", ".join([*_search_outcome(report, report.search), *found, *unsure])
    if report.command == "fix":
        # `fix` answers for its repairs. What it cannot mend is for `check` to fail.
        left = [f"left for check: {', '.join(found)}"] if _has_alarms(report) else found
        return "; ".join(filter(None, [", ".join([*_strict_reason(report), *repaired, *unsure]), *left[:1]]))
    if report.passed or failing_findings(report):
        return ", ".join([*found, *repaired, *ran, *unsure])
    return ", ".join([*_strict_reason(report), *ran, *repaired, *found, *unsure])


def _search_outcome(report: Report, search: Search) -> list[str]:
    judged = f"{counted(search.sets_judged, 'set')} judged of at most {search.limit}"
    if search.environments is not None:
        judged += f", {counted(search.environments, 'environment')} run"
    if search.end is SearchEnd.LIMIT:
        return ["the limit was reached", judged]
    if search.end is SearchEnd.EXHAUSTED:
        return ["found no versions within the bounds that work", judged]
    moved = {(move.kind, move.name) for move in report.pins or ()}
    return [
        *_strict_reason(report),
        f"{counted(len(moved), 'package')} to move" if moved else "nothing to move",
        judged,
    ]


def _new_findings(report: Report) -> list[Finding]:
    return [finding for finding in report.findings or () if not report.is_known(finding)]


def _has_alarms(report: Report) -> bool:
    return any(finding.severity is not Severity.NOTE for finding in report.findings or ())


def failing_findings(report: Report) -> list[Finding]:
    """Return the findings that are enough to fail a check."""
    least = (report.fail_on or Severity.ERROR).rank
    return [finding for finding in _new_findings(report) if finding.severity.rank >= least]


def _strict_reason(report: Report) -> list[str]:
    """Return the reason for a failure that no finding, run or repair explains."""
    is_refused = any(repair.status is RepairStatus.REFUSED for repair in report.repairs or ())
    if report.unjudged_groups:
        return [f"{counted(len(report.unjudged_groups), 'group')} could not be judged"]
    if report.passed or is_refused or any(not is_known for _, is_known in failed_runs(report)) or not report.skipped:
        return []
    return ["--strict allows nothing to go unchecked"] if report.strict else ["not all could run"]


def _finding_counts(report: Report) -> list[str]:
    if report.findings is None:
        return []
    prefix = "new " if report.baseline else ""
    # A finding that holds on several groups is shown once, and so counts once.
    by_group = collections.Counter((finding.id, finding.severity, finding.group) for finding in _new_findings(report))
    most: dict[tuple[str, Severity], int] = {}
    for (identity, severity, _), count in by_group.items():
        most[identity, severity] = max(count, most.get((identity, severity), 0))
    counts = collections.Counter(severity for (_, severity), count in most.items() for _ in range(count))
    parts = [counted(counts[severity], prefix + severity) for severity in reversed(Severity) if counts[severity]]
    if not parts:
        parts.append(f"no {prefix}findings")
    if report.baseline and report.baseline.known:
        parts.append(f"{len({key.id for key in report.baseline.known})} in the baseline")
    return parts


def _repair_counts(report: Report) -> list[str]:
    if report.repairs == () and report.command == "fix":
        return ["nothing to mend"]
    counts = collections.Counter(repair.status for repair in report.repairs or ())
    statuses = sorted(counts, key=lambda status: status is not RepairStatus.REFUSED)
    return [f"{counted(counts[status], 'repair')} {status}" for status in statuses]


def _run_counts(report: Report) -> list[str]:
    counts = collections.Counter((run.outcome, is_known) for run, is_known in runs(report))
    parts = []
    for outcome, is_known in sorted(counts, key=lambda key: key[0] is Outcome.PASSED or key[1]):
        ending = " as in the baseline" if is_known else ""
        parts.append(f"{counted(counts[outcome, is_known], 'run')} {outcome}{ending}")
    modules = sum(len(run.modules) for run in report.runs or ())
    if modules:
        parts.append(f"{counted(modules, 'more module')} imported")
    return parts


def _unsure_counts(report: Report) -> list[str]:
    unknown = sum(order.verdict is Verdict.UNKNOWN for order in report.orders or ())
    parts = [counted(unknown, "unknown order")] if unknown else []
    if report.skipped:
        parts.append(f"{len(report.skipped)} not checked")
    return parts


def headline(report: Report) -> str:
    return ": ".join(filter(None, [f"libclash {report.command} {verdict(report)}", tally(report)]))


def where(groups: Iterable[str]) -> str:
    """Return groups in few words. Platforms that have the same Pythons share one list of them."""
    unique = list(dict.fromkeys(groups))
    if len(unique) <= _MOST_GROUPS_SPELLED:
        return ", ".join(unique)
    pythons_of: dict[str, list[str]] = {}
    for group in unique:
        pythons_of.setdefault(platform_of(group), []).append(python_of(group))
    platforms_of: dict[str, list[str]] = {}
    for platform, pythons in sorted(pythons_of.items()):
        platforms_of.setdefault(", ".join(in_python_order(filter(None, pythons))), []).append(platform)
    lists = (", ".join(platforms) + (f" ({pythons})" if pythons else "") for pythons, platforms in platforms_of.items())
    return "; ".join(lists)


def in_python_order(pythons: Iterable[str]) -> list[str]:
    """By length first, so that 3.10 comes after 3.9."""
    return sorted(pythons, key=lambda python: (len(python.rstrip("t")), python))


def _range(counts: Sequence[int]) -> str:
    return str(max(counts)) if min(counts) == max(counts) else f"{min(counts)} to {max(counts)}"


def _counted_range(counts: Sequence[int], noun: str) -> str:
    return counted(1, noun) if set(counts) == {1} else f"{_range(counts)} {noun}s"


def _judged_line(report: Report, titles: str, groups: list[str]) -> str:
    others = []
    natives = []
    orders = []
    for group in groups:
        subjects = [subject for subject in report.subjects or () if subject.group == group]
        named = {subject.name for subject in subjects}
        others.append(sum(each.group == group and each.name not in named for each in report.packages or ()))
        natives.append(sum(subject.native_files for subject in subjects))
        orders.append(sum(order.group == group and bool(order.imports) for order in report.orders or ()))
    what = f"{titles} with {_counted_range(others, 'package')}" if any(others) else titles
    details = [_counted_range(natives, "native file")]
    if not any(natives):
        details = ["no native code of its own" if any(orders) else "no native code"]
    if any(orders):
        details.append(_counted_range(orders, "import order"))
    each = " each" if len(groups) > 1 else ""
    return f"Judged {what} on {where(groups)}: {', '.join(details)}{each}."


def _shared_titles(titles_by_group: list[list[str]]) -> str:
    """Return one wording for all groups of a large project, whose packages differ a little by platform."""
    if len(titles_by_group) < 2:
        return ""
    common = [title for title in titles_by_group[0] if all(title in titles for titles in titles_by_group)]
    if len(common) <= _MOST_TITLES:
        return ""
    more = _range([len(titles) - _MOST_TITLES for titles in titles_by_group])
    return f"{', '.join(common[:_MOST_TITLES])} and {more} more"


def judged_lines(report: Report) -> list[str]:
    """Return sentences that say what was judged where, and how. It holds text from packages."""
    titles_in: dict[str, list[str]] = {}
    for subject in report.subjects or ():
        titles_in.setdefault(subject.group, []).append(f"{subject.name} {subject.version}".strip())
    groups_of: dict[str, list[str]] = {}
    shared = _shared_titles(list(titles_in.values()))
    for group, titles in titles_in.items():
        groups_of.setdefault(shared or _few(titles), []).append(group)
    lines = [_judged_line(report, named, groups) for named, groups in groups_of.items()]
    lines += _bounds_lines(report)
    if report.command == "check":
        offer = f" To run it here: {report.smoke_command}" if report.smoke_command else ""
        lines.append(f"This is a prediction: nothing was run.{offer}")
    return lines


def _bounds_lines(report: Report) -> Iterator[str]:
    groups_of: dict[str, list[str]] = {}
    for entry in report.bounds or ():
        versions = {"works beside": entry.good, "fails beside": entry.bad}
        clauses = [f"{verb} {entry.requirement} {', '.join(each)}" for verb, each in versions.items() if each]
        predicted = [version for version in (*entry.good, *entry.bad) if version not in entry.ran]
        how = "predicted" if not entry.ran else f"run; {', '.join(predicted)} predicted" if predicted else "run"
        groups_of.setdefault(f"{entry.package} {', and '.join(clauses)} ({how})", []).append(entry.group)
    return (f"Bounds on {where(groups)}: {result}." for result, groups in groups_of.items())


def audited_title(report: Report, position: int) -> str:
    entry = (report.audited or ())[position]
    return f"{entry.name} {entry.version}".strip()


def culprit_lines(report: Report, most_names: int = 8) -> Iterator[tuple[str, str]]:
    """Yield a heading for each culprit of an audit, worst first, with the packages that it breaks."""
    for culprit in report.audit.culprits if report.audit else ():
        titles = [audited_title(report, position) for position in culprit.breaks]
        title = f"{culprit.name} {culprit.version}".strip()
        if set(titles) == {title}:
            yield f"{title} is broken in itself", ""
        else:
            yield f"{title} breaks {counted(len(titles), 'package')}", _few(titles, most_names)


def _few(titles: list[str], most: int = _MOST_TITLES) -> str:
    shown = ", ".join(titles[:most])
    return f"{shown} and {len(titles) - most} more" if len(titles) > most else shown


def imports(modules: tuple[str, ...]) -> str:
    return f"import {', '.join(modules)}" if modules else "all libraries"


def run_title(run: Run) -> str:
    return f"import {run.title}" if run.imports else run.title or "--run"


def findings(report: Report) -> list[Finding]:
    """Return new before known, and the worst first, so that a format with a size limit cuts the least important."""
    return sorted(report.findings or (), key=lambda finding: (report.is_known(finding), -finding.severity.rank))


def finding_text(finding: Finding) -> str:
    place = f"\nat {finding.location.file}:{finding.location.line}" if finding.location else ""
    return f"{finding.message}{place}\nRemedy: {finding.remedy}"


def runs(report: Report) -> Iterator[tuple[Run, bool]]:
    """Yield each run, and whether it failed in the baseline too."""
    known = set(report.baseline.known_runs if report.baseline else ())
    return ((run, position in known) for position, run in enumerate(report.runs or ()))


def failed_runs(report: Report) -> list[tuple[Run, bool]]:
    return [(run, is_known) for run, is_known in runs(report) if run.fails]


def run_text(run: Run) -> str:
    signal = f" with {run.signal}" if run.signal else ""
    parts = [f"{run_title(run)}: {run.outcome}{signal} in {run.environment}", run.message, run.stack, run.output]
    if run.diagnosis:
        parts.append(run.diagnosis.backtrace)
        blame = run.diagnosis.triage
        if blame:
            parts.append(f"Triage: {blame.category}, {blame.cause}. {blame.summary}")
        parts.append(f"Reproduce: {run.diagnosis.reproducer}")
        if run.diagnosis.solve:
            parts.append(f"To find versions that run: {run.diagnosis.solve}")
    return "\n".join(part.rstrip() for part in parts if part.strip())


def repair_text(repair: Repair) -> str:
    return "\n".join([repair.why, *(f"- {step}" for step in repair.steps)])


def change_lines(change: Change) -> list[str]:
    return [*(f"- {command}" for command in change.removed), *(f"+ {command}" for command in change.added)]


def clipped(text: str, most: int) -> str:
    """Cut from the middle: a message ends with its remedy, and a run's output with its error."""
    if len(text) <= most:
        return text
    gap = "\n[...]\n" if "\n" in text else "[...]"
    half = (most - len(gap)) // 2
    return text[:half] + gap + text[-half:]
