"""JSON, for programs."""

import json

from libclash.model.results import Report


def render(report: Report) -> str:
    return dumps(report.to_json())


def dumps(document: object) -> str:
    """Pure ASCII. GitHub Actions obeys "##[" anywhere in a log line, so that is escaped too."""
    return json.dumps(document, indent=2).replace("##[", "##\\u005b") + "\n"
