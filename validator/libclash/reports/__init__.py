"""Report -> text in each format. One file a format."""

import importlib

from libclash.model.results import Report

# Format -> the module whose `render(report) -> str` writes it.
FORMATS = {
    "text": "text",
    "json": "json_report",
    "markdown": "markdown",
    "sarif": "sarif",
    "junit": "junit",
    "github": "github",
    "html": "html_page",
}


def render(report: Report, name: str) -> str:
    rendered: str = importlib.import_module(f"{__name__}.{FORMATS[name]}").render(report)
    return rendered
