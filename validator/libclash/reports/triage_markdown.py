"""A triage verdict as a reply to the reporter. Whatever came out of the report goes inside code."""

import re
from collections.abc import Sequence

from libclash.model.results.triage import Category, OtherFailure, Suspect, Triage
from libclash.reports.terminal import printable

_HEADINGS = {
    Category.PACKAGING: "This is a packaging fault",
    Category.UPSTREAM: "This is an upstream bug",
    Category.UNKNOWN: "This report does not show whose fault it is",
}


def render(result: Triage) -> str:
    """Return the reply. The summary and the next step quote only names and versions, inside code."""
    facts = {
        "Cause": result.cause,
        "Finding": result.finding,
        "Library": result.library,
        "Project": result.project,
        "First own frame": result.frame,
        "Probe": result.probe,
    }
    # A finding's words hold the names of a stranger's files.
    opening = "\n\n" + _block([result.summary], "text") if result.finding else f" {result.summary}"
    parts = [f"**{_HEADINGS[result.category]}.**{opening}"]
    if result.category is not Category.UNKNOWN:
        rows = [f"- {label}: {_code(value)}" for label, value in facts.items() if value]
        parts.append("\n".join([*rows, f"- Confidence: {result.confidence}"]))
    if result.evidence:
        parts.append(_block(result.evidence, "text"))
    if result.suspects:
        parts += ["**Suspects:**", "\n".join(map(_suspect_row, result.suspects))]
    if result.finding:
        parts += ["**Next:**", _block([result.next_step], "text")]
    else:
        parts.append(f"**Next:** {result.next_step}")
    if result.commands:
        parts.append(_block(result.commands, "sh"))
    if result.others:
        parts += ["Also in this text:", "\n".join(map(_other_row, result.others))]
    parts += [f"Skipped {_code(f'{skip.what}: {skip.why}')}" for skip in result.skipped]
    return "\n\n".join(parts) + "\n"


def _suspect_row(suspect: Suspect) -> str:
    summary = _code(suspect.summary) if suspect.finding else suspect.summary
    return f"1. {_code(suspect.cause)}: {summary} *Test:* {suspect.test}"


def _other_row(other: OtherFailure) -> str:
    row = f"- {other.category}: {_code(other.cause)}"
    if other.library:
        row += f" {_code(other.library)}"
    return row


def _ticks(text: str, at_least: int) -> str:
    """Return a run of backticks that is longer than any in the text."""
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    text = printable(" ".join(text.split()))
    ticks = _ticks(text, 1)
    if "`" in text:
        text = f" {text} "
    return f"{ticks}{text}{ticks}"


def _block(lines: Sequence[str], language: str) -> str:
    text = printable("\n".join(lines))
    fence = _ticks(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"
