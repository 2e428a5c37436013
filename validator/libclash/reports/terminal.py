"""Printing to a terminal. Names out of packages are data: no markup, and no control characters."""

import re
from typing import IO

from rich.console import Console
from rich.text import Text

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# GitHub Actions obeys a log line that starts with "::" or holds "##[".
_RUNNER_COMMAND = re.compile(r"^[^\S\n]*:(?=:)|##\[", re.MULTILINE)

STYLES = {
    **dict.fromkeys(("error", "fails", "crashed", "hung", "refused", "failed"), "bold red"),
    **dict.fromkeys(("warning", "risk", "unknown", "skipped", "unchecked"), "bold yellow"),
    **dict.fromkeys(("ok", "passed", "done"), "bold green"),
    **dict.fromkeys(("note", "planned", "added", "removed", "changed"), "bold cyan"),
}


def printable(text: str) -> str:
    """Spell as escapes the characters that a terminal or a CI log would act on."""
    text = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)
    return _RUNNER_COMMAND.sub(lambda found: f"{found[0][:-1]}\\x{ord(found[0][-1]):x}", text)


def one_line(text: str) -> str:
    return printable(text.replace("\n", "\\n"))


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def status(word: str, width: int = 0) -> Text:
    return Text.assemble((word, STYLES.get(word, "")), " " * (width - len(word)))


def indented(text: str, by: int = 2, style: str = "") -> Text:
    return plain("\n".join(" " * by + line for line in text.splitlines()), style)


def console(file: IO[str] | None = None, *, stderr: bool = False) -> Console:
    """Lines are never wrapped, so that paths and commands can be copied."""
    return Console(file=file, stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)
