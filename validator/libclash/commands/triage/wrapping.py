"""Joining lines that a terminal cut at its right edge. Wrapping at spaces is left for the parsers to read through."""

import itertools
import re
from collections import Counter

from libclash.commands.triage import prefixes

_BEGINS_A_LINE = re.compile(
    rf"[\s*]*(?:{prefixes.RECORD}|#\d+ |\d+ +\S.{{0,80}}?\s0x[0-9a-f]{{6}}|[Jjv] +[\w~]+[.:]|0x\w+ +- +0x|\[ *\d+\] "
    r"|(?:Thread|Current thread|Traceback|Program|Process|Fatal|Segmentation) |[\w.]*(?:Error|Warning|Exception): "
    r"|OMP: |objc\[|dyld\b|Referenced from|Reason:|Expected in|(?:Exception|Termination) [A-Z]|Binary Images|E   |# "
    r"|\[[A-Z][a-z]+ |[A-Za-z][\w.-]+ {2,}\d|$)"
)
_TERMINAL_WIDTHS = (72, 79, 80, 100, 120, 132)
_NARROWEST = 40
_WIDTHS_TRIED = 12
_LINES_SAMPLED = 2000
_DIGITS = str.maketrans("123456789", "0" * 9)


def unwrap(lines: list[str]) -> list[str]:
    """Return the lines with each cut one joined to its continuation."""
    if len(lines) < 2:
        return lines
    width = _width(lines[-_LINES_SAMPLED:])
    if width is None:
        return lines
    pieces = [lines[0]]
    for above, line in itertools.pairwise(lines):
        if len(above) != width or not _continues(above, line):
            pieces.append("\n")
        pieces.append(line)
    return "".join(pieces).split("\n")


def _continues(above: str, line: str) -> bool:
    alike = above[:8].translate(_DIGITS) == line[:8].translate(_DIGITS)
    return not (alike or _BEGINS_A_LINE.match(line) or prefixes.KNOWN.match(line))


def _width(lines: list[str]) -> int | None:
    """Return the length at which lines pile up, with few beyond it: prose around a paste is not cut."""
    lengths = Counter(map(len, set(lines)))
    longer = 0
    for width in sorted(lengths, reverse=True)[:_WIDTHS_TRIED]:
        if width < _NARROWEST:
            break
        needed = _cuts_needed(width, lengths, longer)
        if lengths[width] >= needed:
            pairs = itertools.pairwise(lines)
            if len({above for above, line in pairs if len(above) == width and _continues(above, line)}) >= needed:
                return width
        longer += lengths[width]
    return None


def _cuts_needed(width: int, lengths: Counter[int], longer: int) -> int:
    """Return how many lines must end at `width` to show a cut there, when `longer` lines go beyond it."""
    if width in _TERMINAL_WIDTHS:
        nearly_as_long = any(lengths[width - short] for short in range(1, 5))
        needed = 2 if longer or nearly_as_long else 1
    elif longer:
        needed = max(3, longer)
    else:
        needed = 2
    # Text that was wrapped at spaces has many lines a little short of the edge.
    ragged = sum(lengths[width - short] for short in range(2, 8)) // 2
    return max(needed, ragged)
