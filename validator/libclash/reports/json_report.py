"""JSON, for programs."""

import json

from libclash.results import Report


def render(report: Report) -> str:
    return json.dumps(report.to_json(), indent=2) + "\n"
