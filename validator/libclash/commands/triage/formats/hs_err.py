"""The JVM's fatal error log, or only the header that it prints to the console."""

import re

from libclash.commands.triage.model import Crash, Frame, LoadedImage, Signal, Thread, signal_in

_LINE = re.compile(
    r"\n[ \t#]{0,12}+(?:(?P<kind>[CV]) +\[(?P<module>[^\]\n]{1,200}?)\+0x[0-9a-f]+\] *(?P<symbol>.*)"
    r"|(?P<stop>(?:SIG[A-Z]+|EXCEPTION_[A-Z_]+) \(0x[0-9a-f]+\)\sat\spc=.*|Internal Error \(.*)"
    r"|(?P<stack>Native frames:|Problematic frame:)"
    r"|(?P<java>[Jj] +(?:\d+%? +(?:c[12] +)?)?[\w$]+[./][\w$.]+.*)"
    r"|(?P<note>siginfo:.*)"
    r"|(?P<libraries>Dynamic libraries:))"
)
_LIBRARY = re.compile(
    r"\n(?:0x(?P<start>[0-9a-f]{8,16})(?: - 0x[0-9a-f]+)?|[0-9a-f]+-[0-9a-f]+ r.xp \S+ \S+ \d+)[ \t]+(?P<path>[/A-Z].*)"
)


def parse(text: str) -> list[Crash]:
    if not any(mark in text for mark in ("pc=0x", "Problematic frame", "Native frames:", "C  [", "C [")):
        return []
    crashes: list[Crash] = []
    listings: dict[int, int] = {}
    for found in _LINE.finditer(text):
        line = found[0].strip()
        if found["stop"] or not crashes:
            crashes.append(Crash(found.start()))
        crash = crashes[-1]
        if found["stop"]:
            crash.signal = signal_in(line) or Signal.ABORT
            crash.headline = line
        elif found["note"]:
            crash.notes.append(line)
            crash.signal = crash.signal or signal_in(line)
        elif found["libraries"]:
            listings.setdefault(len(crashes) - 1, found.end())
        elif found["stack"]:
            crash.threads.append(Thread(crashed=True))
        elif found["kind"] or (crash.threads and not crash.threads[-1].frames):
            crash.threads = crash.threads or [Thread(crashed=True)]
            module = found["module"] if found["kind"] == "C" else "libjvm"
            crash.threads[-1].frames.append(Frame(line, module, (found["symbol"] or "").rpartition("+0x")[0]))
    for number, start in listings.items():
        end = len(text)
        if number + 1 < len(crashes):
            end = crashes[number + 1].position
        listed = {found["path"].strip(): found[0].strip() for found in _LIBRARY.finditer(text, start, end)}
        crashes[number].images = [LoadedImage(line, path) for path, line in listed.items()]
    return [crash for crash in crashes if crash.signal or crash.stacks]
