"""A triage verdict as a reply to the reporter. Whatever came out of the report goes inside code."""

import re
from collections.abc import Sequence

from libclash.reports.terminal import printable
from libclash.results.triage import Category, Triage

_HEADINGS = {
    Category.PACKAGING: "This is a packaging fault",
    Category.UPSTREAM: "This is an upstream bug",
    Category.UNKNOWN: "This report does not show whose fault it is",
}


def render(result: Triage) -> str:
    """The summary and the next step are libclash's own words: they never quote the report."""
    facts = {"Library": result.library, "Project": result.project, "First own frame": result.frame}
    facts = {"Cause": result.cause} | facts | {"Probe": result.probe}
    parts = [f"**{_HEADINGS[result.category]}.** {result.summary}"]
    if result.category is not Category.UNKNOWN:
        rows = [f"- {label}: {_code(value)}" for label, value in facts.items() if value]
        parts.append("\n".join([*rows, f"- Confidence: {result.confidence}"]))
    if result.evidence:
        parts.append(_block(result.evidence, "text"))
    parts.append(f"**Next:** {result.next_step}")
    if result.commands:
        parts.append(_block(result.commands, "sh"))
    if result.others:
        rows = [
            f"- {it.category}: {_code(it.cause)} {_code(it.library) if it.library else ''}".rstrip()
            for it in result.others
        ]
        parts += ["Also in this text:", "\n".join(rows)]
    parts += [f"Skipped {skip.what}: {skip.why}." for skip in result.skipped]
    return "\n\n".join(parts) + "\n"


def _ticks(text: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    text = printable(" ".join(text.split()))
    ticks, pad = _ticks(text, 1), " " * ("`" in text)
    return f"{ticks}{pad}{text}{pad}{ticks}"


def _block(lines: Sequence[str], language: str) -> str:
    text = printable("\n".join(lines))
    fence = _ticks(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"
