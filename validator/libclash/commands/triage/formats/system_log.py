"""Crashes in Linux's kernel log and Windows' Event Viewer, which give the faulting module alone."""

import re

from libclash.commands.triage.model import Crash, Frame, Signal, Thread, signal_in

_KERNEL = re.compile(
    r"(?P<fault>segfault at|trap invalid opcode|general protection(?: fault)?)"
    r" [^\n]{0,100}? in (?P<module>[\w.+-]{1,200})\["
)
_EVENT = re.compile(r"Faulting module name: (?P<module>[\w.+-]{1,200})[^\n]{0,200}\s+(?P<code>Exception code: \w+)")


def parse(text: str) -> list[Crash]:
    crashes = []
    for found in _KERNEL.finditer(text):
        signal = Signal.ILLEGAL if "opcode" in found["fault"] else Signal.MEMORY
        crashes.append(_crash(found, signal))
    for found in _EVENT.finditer(text):
        if found["module"] != "unknown":
            crashes.append(_crash(found, signal_in(found["code"]) or Signal.ABORT))
    return crashes


def _crash(found: re.Match[str], signal: Signal) -> Crash:
    line = " ".join(found[0].split()).removesuffix("[")
    return Crash(found.start(), signal, line, [Thread(crashed=True, frames=[Frame(line, found["module"])])])
