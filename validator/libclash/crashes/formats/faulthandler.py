"""What Python's faulthandler prints: a signal and Python frames."""

import re

from libclash.crashes.model import Crash, Frame, Signal, signal_in

_START = re.compile(r"Fatal\sPython\serror:.*|Windows\sfatal\sexception:.*")
_CURRENT = re.compile(r"(?:Current thread \w{1,20}(?: \[.{0,80}\])?|Stack)\s+\(most\srecent\scall\sfirst\).*")
_FRAME = re.compile(r'\s{1,20}(?:Garbage-collecting\s+)?(File\s*"([^"]{1,500})",\s*line\s*[\d?]+\s*in\s*(\S+))')


def parse(text: str) -> list[Crash]:
    if "Fatal" not in text and "fatal" not in text:
        return []
    starts = list(_START.finditer(text))
    crashes = []
    for start, end in zip(starts, [*(start.start() for start in starts[1:]), len(text)], strict=False):
        heading = " ".join(text[start.start() : start.start() + 60].split())
        crashes.append(crash := Crash(start.start(), signal_in(heading) or Signal.ABORT, start[0]))
        found = _CURRENT.search(text, start.end(), end)
        while found and (found := _FRAME.match(text, found.end(), end)):
            crash.python.append(Frame(found[1], symbol=found[3], source=found[2].replace("\\", "/")))
    return crashes
