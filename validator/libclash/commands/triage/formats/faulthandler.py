"""What Python's faulthandler prints: a signal and Python frames."""

import re

from libclash.commands.triage.model import Crash, Frame, Signal, signal_in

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
        signal = signal_in(heading) or Signal.ABORT
        crashes.append(Crash(start.start(), signal, start[0], python=_current_thread(text, start.end(), end)))
    return crashes


def _current_thread(text: str, start: int, end: int) -> list[Frame]:
    heading = _CURRENT.search(text, start, end)
    if not heading:
        return []
    frames = []
    found = _FRAME.match(text, heading.end(), end)
    while found:
        frames.append(Frame(found[1], symbol=found[3], source=found[2].replace("\\", "/")))
        found = _FRAME.match(text, found.end(), end)
    return frames
