"""The data of an audit's HTML page. Its script draws the rows, so that 10,000 of them stay quick."""

import base64
import hashlib
from pathlib import Path
from typing import Any

from markupsafe import Markup

from libclash.model.results import Report
from libclash.reports import wording
from libclash.reports.terminal import printable


def variables(report: Report) -> dict[str, Any]:
    summary = report.audit
    assert summary is not None
    blamed: dict[int, list[int]] = {}
    for number, culprit in enumerate(summary.culprits):
        for position in culprit.breaks:
            blamed.setdefault(position, []).append(number)
    changes = dict.fromkeys(summary.newly_broken, "newly broken") | dict.fromkeys(summary.healed, "healed")
    rows = [
        {
            "name": printable(entry.name),
            "version": printable(entry.version),
            "group": printable(entry.group),
            "status": entry.status,
            "change": changes.get(position, ""),
            "why": printable(entry.why),
            "culprits": blamed.get(position, []),
            "findings": summary.findings_of[position],
        }
        for position, entry in enumerate(report.audited or ())
    ]
    findings = [
        {
            "severity": finding.severity,
            "rule": printable(finding.rule),
            "text": printable(wording.finding_text(finding)),
        }
        for finding in report.findings or ()
    ]
    culprits = [printable(heading) for heading, _ in wording.culprit_lines(report)]
    script = Path(__file__).with_name("audit.js").read_text(encoding="ascii")
    return {
        "headline": wording.headline(report),
        "passed": report.passed,
        "data": {"rows": rows, "findings": findings, "culprits": culprits},
        "script": Markup(script),
        # The page's policy lets this one script run, and no other.
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
