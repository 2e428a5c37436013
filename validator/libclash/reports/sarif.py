"""SARIF 2.1.0, within what GitHub's code scanning takes."""

import hashlib
import importlib.metadata
import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from libclash.engine.rules import catalogue
from libclash.model.results import Location, RepairStatus, Report
from libclash.reports import groups, json_report, wording
from libclash.reports.anchors import Anchors
from libclash.reports.terminal import printable

Json = dict[str, Any]

MOST_RESULTS = 5000
"""GitHub keeps no more of a run."""
MOST_BYTES = 8_000_000
"""Of results, before compression. GitHub takes 10 MB after it."""
_MOST_NOTIFICATIONS = 200
_MOST_IN_MESSAGE = 4000
_MOST_IN_DESCRIPTION = 1024
_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_FAILED_RUN = "failed-run"
_FAILED_RUN_PAGE = (
    f"# {_FAILED_RUN}\n\nAn import order or a probe crashed, hung or raised an error in a real process.\n\n"
    "The message holds the output of the process. `libclash smoke` runs it again."
)


def render(report: Report) -> str:
    found = list(_results(report))
    results = list(_fitting(found))
    notes = [f"Not checked: {item.what}: {item.why}" for item in report.skipped]
    refused = (repair for repair in report.repairs or () if repair.status is RepairStatus.REFUSED)
    notes += [f"Not mended: {repair.finding}: {repair.why}" for repair in refused]
    cut = len(found) - len(results) + len(notes[_MOST_NOTIFICATIONS:])
    del notes[_MOST_NOTIFICATIONS:]
    if cut:
        notes.append(f"Cut to fit: {cut} more entries are in the JSON report.")
    rules = [_rule(name) for name in dict.fromkeys(result["ruleId"] for result in results)]
    invocation = {
        "executionSuccessful": True,
        "exitCode": 0 if report.passed else 1,
        "toolExecutionNotifications": [
            {"level": "warning", "message": _message(note)} for note in dict.fromkeys(notes)
        ],
    }
    driver = {"name": "libclash", "version": importlib.metadata.version("libclash"), "rules": rules}
    run = {"tool": {"driver": driver}, "invocations": [invocation], "results": results}
    return json_report.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def _fitting(results: list[Json]) -> Iterator[Json]:
    room = MOST_BYTES
    errors_first = sorted(results, key=lambda result: result["level"] != "error")
    for result in errors_first[:MOST_RESULTS]:
        room -= len(json.dumps(result))
        if room < 0:
            return
        yield result


def _alerts(report: Report) -> Iterator[groups.SharedFinding]:
    """A line gets one alert for all groups. A finding with no line of its own is tracked in each group apart."""
    yield from (shared for shared in groups.shared_findings(report) if shared.finding.location)
    yield from (groups.SharedFinding(each, [each.group]) for each in wording.findings(report) if not each.location)


def _results(report: Report) -> Iterator[Json]:
    anchors = Anchors()
    for shared in _alerts(report):
        finding = shared.finding
        place = anchors.of(finding) or finding.location or Location(next(iter(finding.files), "."), 1)
        text = wording.finding_text(finding)
        if finding.group:
            text = f"{shared.where}: {text}"
        properties = {"id": finding.id, "group": finding.group, "files": finding.files, "packages": finding.packages}
        properties["groups"] = tuple(shared.groups)
        result = _result(finding.rule, finding.severity, text, place, f"{finding.id} {finding.group}")
        yield result | {"properties": properties} | _baseline_state(report, known=report.is_known(finding))
    for run, known in wording.failed_runs(report):
        place = anchors.naming(run.imports) or Location(".", 1)
        result = _result(_FAILED_RUN, "error", wording.run_text(run), place, f"{_FAILED_RUN} {run.title}")
        yield result | _baseline_state(report, known=known)


def _baseline_state(report: Report, *, known: bool) -> Json:
    if report.baseline is None:
        return {}
    return {"baselineState": "unchanged" if known else "new"}


def _result(rule: str, level: str, text: str, place: Location, identity: str) -> Json:
    line = max(place.line, 1)
    location = {
        "artifactLocation": {"uri": quote(place.file.replace("\\", "/").lstrip("/"), errors="backslashreplace")},
        "region": {"startLine": line, "startColumn": 1, "endLine": line, "endColumn": 2},
    }
    fingerprint = hashlib.sha256(printable(identity).encode()).hexdigest()[:16]
    return {
        "ruleId": rule,
        "level": level,
        "message": _message(text),
        "locations": [{"physicalLocation": location}],
        "partialFingerprints": {"primaryLocationLineHash": f"{fingerprint}:1"},
    }


def _message(text: str) -> Json:
    """In SARIF's plain text, `{0}` is a placeholder and `[a](b)` is a link."""
    text = printable(wording.clipped(text, _MOST_IN_MESSAGE)).replace("{", "{{").replace("}", "}}")
    if "](" in text:
        text = text.replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")
    return {"text": text}


def _page(name: str) -> str:
    if name == _FAILED_RUN:
        return _FAILED_RUN_PAGE
    return catalogue.page(name) if name in catalogue.names() else ""


def _rule(name: str) -> Json:
    page = _page(name)
    _, *opening = page.partition("\n## ")[0].split("\n\n")
    paragraphs = [" ".join(paragraph.split()) for paragraph in opening if paragraph.strip()] or [name]
    return {
        "id": name,
        "shortDescription": {"text": wording.clipped(paragraphs[0], _MOST_IN_DESCRIPTION)},
        "fullDescription": {"text": wording.clipped(" ".join(paragraphs), _MOST_IN_DESCRIPTION)},
        "help": {"text": page or name, "markdown": page or name},
    }
