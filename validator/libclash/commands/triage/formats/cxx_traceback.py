"""C++ tracebacks that a library's own handler prints: Paddle's numbered symbols, and the lines of glog and Abseil."""

import re

from libclash.commands.triage.model import Crash, Frame, Thread, signal_in

_NUMBERED = re.compile(r"C\+\+ Traceback \(most recent call last\):[\s-]*+((?:\d{1,3} +\S.*\s+)+)")
_PADDLES_END = re.compile(r"FatalError: .*")
_GLOG_LINE = re.compile(r"\n[ \t]*+(?:PC: )?@ +0x(?P<address>[0-9a-f]{1,16}) +(?:(?:\d+|\(unknown\)) +(?=\S))?(.*)")
_HANDLER = re.compile(r"SignalHandle|GetCurrentTraceBackString|LogMessage|^\(unknown\)")
_LARGEST_GAP = 300


def parse(text: str) -> list[Crash]:
    crashes = [_numbered(found) for found in _NUMBERED.finditer(text)]
    end = None
    for found in _GLOG_LINE.finditer(text):
        if end is None or found.start() - end > _LARGEST_GAP:
            crashes.append(Crash(found.start(), threads=[Thread(crashed=True)]))
        if not _HANDLER.search(found[2]):
            frame = Frame(found[0].strip(), symbol=found[2].strip(), address=int(found["address"], 16))
            crashes[-1].threads[0].frames.append(frame)
        end = found.end()
    return [crash for crash in crashes if crash.stacks]


def _numbered(found: re.Match[str]) -> Crash:
    lines = [line.strip() for line in reversed(found[1].split("\n")) if line.strip()]
    frames = [Frame(line, symbol=line.split(maxsplit=1)[1]) for line in lines if not _HANDLER.search(line)]
    crash = Crash(found.start(), threads=[Thread(crashed=True, frames=frames)])
    ending = _PADDLES_END.search(found.string, found.end(), found.end() + _LARGEST_GAP)
    if ending:
        crash.signal = signal_in(ending[0])
        crash.headline = ending[0]
    return crash
