"""What Python's faulthandler prints: a signal and Python frames."""

import re

from libclash.triage.model import Crash, Frame, Signal, signal_in

_START = re.compile(r"Fatal Python error: .*|Windows fatal exception: .*")
_CURRENT = re.compile(r"Current thread .*|Stack \(most recent call first\).*")
_FRAME = re.compile(r'\s{1,20}(?:Garbage-collecting\s+)?(File\s"([^"]{1,500})",\sline\s\S+\sin\s(\S+))')


def parse(text: str) -> list[Crash]:
    if "Fatal Python error" not in text and "Windows fatal exception" not in text:
        return []
    starts = list(_START.finditer(text))
    crashes = []
    for start, end in zip(starts, [*(start.start() for start in starts[1:]), len(text)], strict=False):
        crashes.append(crash := Crash(start.start(), signal_in(start[0]) or Signal.ABORT, start[0]))
        found = _CURRENT.search(text, start.end(), end)
        while found and (found := _FRAME.match(text, found.end(), end)):
            crash.python.append(Frame(found[1], symbol=found[3], source=found[2].replace("\\", "/")))
    return crashes
