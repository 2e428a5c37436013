"""The words for what `solve` moved, or why it found nothing."""

from collections.abc import Iterator
from dataclasses import replace

from libclash.model.results import Move, Report, SearchEnd, Severity


def sentences(report: Report) -> Iterator[str]:
    """Yield a paragraph for each move, once for all the groups that make it. It holds text from packages."""
    groups_of: dict[Move, list[str]] = {}
    for move in report.pins or ():
        has_new_version = move.from_ != move.to
        alike = replace(move, group="", from_build=None, to_build=None) if has_new_version else replace(move, group="")
        groups_of.setdefault(alike, []).append(move.group)
    for move, groups in groups_of.items():
        yield _described(move, groups)
    if report.search and report.search.proven_on:
        subject = "The answer" if report.pins else "The start"
        yield f"{subject} was proven by running on {', '.join(report.search.proven_on)}."
    has_warnings = any(finding.severity is Severity.WARNING for finding in report.findings or ())
    if report.search and report.passed and has_warnings:
        yield "Warnings remain. To search for versions without those too, add --fail-on warning."
    if report.search and report.search.tried:
        yield "\n  ".join(report.search.tried)
    if report.search and report.search.end is SearchEnd.LIMIT:
        yield f"The search stopped at its limit of {report.search.limit} sets. --limit raises it."


def _described(move: Move, groups: list[str]) -> str:
    before = f"{move.from_} {move.from_build or ''}".strip()
    after = f"{move.to} {move.to_build or ''}".strip()
    title = f"Move {move.name} {before} -> {after} ({move.kind}) on {', '.join(groups)}"
    if move.follows:
        return f"{title}, to go with {move.follows}."
    lines = [f"{title}.", f"It ends {', '.join(move.findings)}."]
    if move.last_bad:
        lines.append(f"{move.to} is the first good version, and {move.last_bad} the last bad one.")
    return "\n  ".join(lines)
