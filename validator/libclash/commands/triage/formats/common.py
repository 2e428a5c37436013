"""What the parsers share."""

import abc
import re

from libclash.commands.triage.cleaning import FENCE
from libclash.commands.triage.model import Crash, Frame

_PROSE = re.compile(r"(?:\b[A-Za-z']{1,20},? ){5}[a-z]")


class StackReader(abc.ABC):
    """Goes through a text that may hold several reports."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.crashes: list[Crash] = []
        self.end = 0
        self.begin(0)

    @abc.abstractmethod
    def begin(self, position: int) -> None:
        """Start the next crash."""


def separates_runs(text: str, start: int, end: int) -> bool:
    """Whether what lies between two stacks suggests that they come from different runs."""
    gap = text[start : min(end, start + 2000)]
    return FENCE in gap or bool(_PROSE.search(gap))


def apple_frame(line: str, module: str, address: int | None, place: str) -> Frame:
    """Return a frame from Apple's `symbol + offset`, `0xBASE + offset` or `module + offset`."""
    symbol, plus, tail = place.rpartition(" + ")
    digits = tail.partition(" ")[0]
    if not plus or not digits.isdecimal() or len(digits) > 20 or address is None:
        return Frame(line, module, (symbol or place).partition(" at ")[0].strip(), address)
    origin = address - int(digits)
    if symbol.startswith("0x") or symbol == module:
        return Frame(line, module, "", address, base=origin)
    if "[inlined]" in place:  # The offset counts from the function that it was inlined into.
        return Frame(line, module, symbol, address)
    return Frame(line, module, symbol, address, start=origin)
