"""A report on several platforms and Pythons: each finding once, and the verdict of each group."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from libclash.model.install_set import platform_of, python_of
from libclash.model.results import Finding, Order, Report, Skipped
from libclash.reports import wording

PASSED = "passed"
FAILED = "failed"
UNCHECKED = "unchecked"
_ANY_GROUP = "\0"
_GROUP = re.compile(r"[a-z]+(?:-\w+)+/py3\.\d+t?")


@dataclass(frozen=True)
class SharedFinding:
    finding: Finding
    """As it reads in the first of its groups."""
    groups: list[str]

    @property
    def where(self) -> str:
        return wording.where(self.groups)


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


def shared_orders(report: Report) -> list[tuple[list[str], list[Order]]]:
    """Return the sets of groups whose orders all end alike, each with the orders of its first group."""
    orders_in: dict[str, list[Order]] = {}
    for order in report.orders or ():
        orders_in.setdefault(order.group, []).append(order)
    shared: dict[object, tuple[list[str], list[Order]]] = {}
    for group, orders in orders_in.items():
        outcomes = tuple((order.imports, order.verdict) for order in orders)
        groups, _ = shared.setdefault(outcomes, ([], orders))
        groups.append(group)
    return list(shared.values())


def shared_skipped(report: Report) -> list[Skipped]:
    """Return what was not checked, with the entries joined that differ only in their group."""
    shared: dict[tuple[str, str], list[tuple[str, Skipped]]] = {}
    for item in report.skipped:
        found = _GROUP.search(item.what) or _GROUP.search(item.why)
        group = found[0] if found else _ANY_GROUP
        why = item.why.replace(group, _ANY_GROUP).replace(f"run {platform_of(group)} code", "run such code")
        shared.setdefault((item.what.replace(group, _ANY_GROUP), why), []).append((group, item))
    joined = []
    for (what, why), alike in shared.items():
        where = wording.where(group for group, _ in alike)
        is_alone = len(alike) == 1
        joined.append(
            alike[0][1] if is_alone else Skipped(what.replace(_ANY_GROUP, where), why.replace(_ANY_GROUP, where))
        )
    return joined


def resolved(report: Report) -> list[tuple[str, str]]:
    """Return the id of each finding of the baseline that is gone, and where."""
    groups_of: dict[str, list[str]] = {}
    for key in report.baseline.resolved if report.baseline else ():
        groups_of.setdefault(key.id, []).append(key.group)
    return [(identity, wording.where(groups)) for identity, groups in groups_of.items()]


def _each_of(groups: Iterable[str]) -> Iterator[str]:
    """A finding in a recipe lists all the platforms that it holds on as its group."""
    return (group for listed in groups for group in listed.split(", ") if group)


def verdicts(report: Report) -> dict[str, str]:
    """Return each group's verdict. Empty unless several groups were checked."""
    if report.findings is None or report.audit is not None or report.command == "tree":
        return {}
    sections = (report.subjects, report.packages, report.orders, report.findings)
    found = dict.fromkeys(_each_of(entry.group for section in sections for entry in section or ()), PASSED)
    found |= dict.fromkeys(report.unjudged_groups, UNCHECKED)
    failed = [finding.group for finding in wording.failing_findings(report)]
    failed += [run.group for run, is_known in wording.failed_runs(report) if not is_known]
    found |= dict.fromkeys(_each_of(failed), FAILED)
    return found if len(found) > 1 else {}


def grid(report: Report) -> list[list[str]]:
    """Return the verdicts as a table: a heading with the Pythons, then a row for each platform."""
    cells = {(platform_of(group), python_of(group)): verdict for group, verdict in verdicts(report).items()}
    platforms = sorted({platform for platform, _ in cells})
    pythons = wording.in_python_order({python for _, python in cells})
    rows = [[platform, *(cells.get((platform, python), "-") for python in pythons)] for platform in platforms]
    return [["", *pythons], *rows] if rows else []
