"""The page of each rule and crash cause. `explain` prints these files, and the manual has an index of them."""

import functools
from pathlib import Path

PAGES = Path(__file__).parents[2] / "knowledge" / "pages"
_SILENCEABLE = ("rules", "recipe")


def normal(name: str) -> str:
    return name.strip().lower().replace("_", "-")


@functools.cache
def names(*folders: str) -> tuple[str, ...]:
    """The names with a page in these folders; by default, the rules that can appear in a finding."""
    return tuple(sorted(page.stem for folder in folders or _SILENCEABLE for page in (PAGES / folder).glob("*.md")))


def all_names() -> tuple[str, ...]:
    return names(*_SILENCEABLE, "causes")


def page(name: str) -> str:
    """Markdown: a `# name` heading, a one-paragraph summary, then sections."""
    return next(PAGES.glob(f"*/{name}.md")).read_text(encoding="utf-8")
