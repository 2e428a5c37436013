"""JUnit XML. It holds a failure exactly when the command fails."""

from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree

from libclash.model.results import FindingKey, RepairStatus, Report, Severity, Verdict
from libclash.reports import wording
from libclash.reports.terminal import one_line, printable

_MOST_IN_TEXT = 20_000
# The element inside a test case that tells its result.
_FAILURE = "failure"
_SKIPPED = "skipped"
_PASS = "system-out"


class _Case(NamedTuple):
    name: str
    element: str
    text: str
    seconds: float = 0.0


def render(report: Report) -> str:
    suites = {
        "findings": list(_findings(report)),
        "orders": list(_orders(report)),
        "repairs": list(_repairs(report)),
        "runs": list(_runs(report)),
        "skipped": [_Case(item.what, _SKIPPED, item.why) for item in report.skipped],
        "verdict": [_Case(report.command, _PASS if report.passed else _FAILURE, wording.headline(report))],
    }
    everything = [case for cases in suites.values() for case in cases]
    root = ElementTree.Element("testsuites", _totals(one_line(f"libclash {report.command}"), everything))
    for name, cases in suites.items():
        if cases:
            suite = ElementTree.SubElement(root, "testsuite", _totals(f"libclash.{name}", cases))
            suite.extend(_element(f"libclash.{name}", case) for case in cases)
    ElementTree.indent(root)
    # ASCII is right in whatever encoding standard output has.
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "us-ascii").decode()}\n'


def _totals(name: str, cases: list[_Case]) -> dict[str, str]:
    elements = [case.element for case in cases]
    counts = {
        "tests": len(cases),
        "failures": elements.count(_FAILURE),
        "errors": 0,
        "skipped": elements.count(_SKIPPED),
    }
    seconds = sum(case.seconds for case in cases)
    return {"name": name, **{key: str(count) for key, count in counts.items()}, "time": f"{seconds:.3f}"}


def _element(suite: str, case: _Case) -> ElementTree.Element:
    element = ElementTree.Element("testcase", classname=suite, name=one_line(case.name), time=f"{case.seconds:.3f}")
    text = printable(wording.clipped(case.text, _MOST_IN_TEXT))
    attributes = {} if case.element == _PASS else {"message": text.partition("\n")[0]}
    ElementTree.SubElement(element, case.element, attributes).text = text
    return element


def _faulty(report: Report, *, known: bool = False) -> str:
    """A fault that the command lets pass is not a failure, and must not look like a pass."""
    return _SKIPPED if known or report.passed else _FAILURE


def _findings(report: Report) -> Iterator[_Case]:
    least = report.fail_on or Severity.ERROR
    for finding in wording.findings(report):
        known = report.is_known(finding)
        element = _faulty(report, known=known) if finding.severity.rank >= least.rank else _PASS
        text = f"{finding.severity}{wording.baseline_mark(known)}: {wording.finding_text(finding)}"
        yield _Case(f"{finding.id} {finding.group}".strip(), element, text)


def _orders(report: Report) -> Iterator[_Case]:
    baseline = report.baseline.known if report.baseline else ()
    for order in report.orders or ():
        keys = [FindingKey(finding_id, order.group) for finding_id in order.findings]
        known = bool(keys) and all(key in baseline for key in keys)
        elements = {Verdict.FAILS: _faulty(report, known=known), Verdict.UNKNOWN: _SKIPPED}
        text = ": ".join(filter(None, [order.verdict, ", ".join(order.findings)]))
        name = ", ".join(order.imports) or "all libraries"  # CI services follow a case by its name.
        yield _Case(f"{name} on {order.group}", elements.get(order.verdict, _PASS), text)


def _repairs(report: Report) -> Iterator[_Case]:
    for repair in report.repairs or ():
        element = _faulty(report) if repair.status is RepairStatus.REFUSED else _PASS
        yield _Case(repair.finding, element, f"{repair.status}: {wording.repair_text(repair)}")


def _runs(report: Report) -> Iterator[_Case]:
    for run, known in wording.runs(report):
        element = _faulty(report, known=known) if run.fails else _PASS
        yield _Case(f"{run.title} in {run.environment}", element, wording.run_text(run), run.seconds)
