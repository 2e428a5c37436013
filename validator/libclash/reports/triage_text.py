"""A triage verdict for the terminal."""

from rich.console import Console
from rich.text import Text

from libclash.model.results.triage import Category, Triage
from libclash.reports.terminal import indented, plain

_STYLES = {Category.PACKAGING: "bold red", Category.UPSTREAM: "bold cyan", Category.UNKNOWN: "bold yellow"}


def show(result: Triage, console: Console) -> None:
    heading = Text.assemble((result.category, _STYLES[result.category]))
    if result.category is not Category.UNKNOWN:
        where = f" in {result.library}" if result.library else ""
        heading.append(plain(f": {result.cause}{where} ({result.confidence} confidence)"))
    console.print(heading)
    console.print(indented(result.summary))
    facts = {
        "Finding": result.finding,
        "Project": result.project,
        "First own frame": result.frame,
        "Probe": result.probe,
    }
    for label, value in facts.items():
        if value:
            console.print(indented(f"{label}: {value}"))
    sections = {
        "Evidence": result.evidence,
        "Suspects": [
            f"{number}. {suspect.cause}: {suspect.summary}\n   Test: {suspect.test}"
            for number, suspect in enumerate(result.suspects, 1)
        ],
        "Next": (result.next_step, *(f"  {command}" for command in result.commands)),
        "Also in this text": [
            f"{other.category}: {other.cause} {other.library or ''}".rstrip() for other in result.others
        ],
        "Skipped": [f"{skip.what}: {skip.why}" for skip in result.skipped],
    }
    for title, lines in sections.items():
        if lines:
            console.print(plain(f"\n{title}", "bold"))
            console.print(indented("\n".join(lines)))
    console.print(plain(f"\nMore: libclash explain {result.cause}", "dim"))
