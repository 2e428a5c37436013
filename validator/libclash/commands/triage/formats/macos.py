"""macOS crash reports as text, old and new, and stacks printed in their style."""

import re

from libclash.commands.triage.formats.common import StackReader, apple_frame, separates_runs
from libclash.commands.triage.model import Crash, LoadedImage, Signal, Thread, signal_in

_LINE = re.compile(
    r"\n[ \t]{0,40}+(?:(?P<index>\d{1,4})[ \t]++(?P<module>[^\s#](?:[ ]?\S){0,80}?)\s++"
    r"0x(?P<address>[0-9a-f]{6,16})\b[ \t]*+(?P<place>.*)"
    r"|(?P<abridged>\d{1,4})[ \t]++(?P<name>[A-Za-z_][\w.+-]{0,80}+)[ \t]++(?P<symbol>\S.*)"
    r"|0x(?P<start>[0-9a-f]{1,16}) +- +0x(?P<end>[0-9a-f]{1,16})[ \t]+(?P<image>\S.*)"
    r"|Thread (?P<thread>\d+)(?P<crashed> Crashed)?(?::|(?= *\n)|(?<=Crashed))"
    r"|(?P<key>Process|Exception Type|Crashed Thread|Triggered by Thread):[ \t]*(?P<value>.*)"
    r"|(?P<other>Application Specific Backtrace|Last Exception Backtrace|\*\*\* First throw call stack)"
    r"|(?P<note>(?:BUG IN (?:CLIENT OF )?LIB|Exception (?:Codes|Subtype):|Termination Reason:).*))"
)


def parse(text: str) -> list[Crash]:
    reader = _MacosReader(text)
    for found in _LINE.finditer(text):
        reader.read(found)
    return [crash for crash in reader.crashes if crash.threads or crash.signal]


class _MacosReader(StackReader):
    def begin(self, position: int) -> None:
        self.crash = Crash(position)
        self.crashes.append(self.crash)
        self.thread: Thread | None = None
        self.seen: set[str] = set()
        self.faulted = ""
        self.last_frame = -1

    def once(self, name: str, position: int) -> None:
        """Note a part that a report has only once. If it comes again, the next report has begun."""
        if name in self.seen or self.crash.images:
            self.begin(position)
        if not self.seen:
            self.crash.position = position
        self.seen.add(name)

    def read(self, found: re.Match[str]) -> None:
        line = found[0].strip()
        if found["index"]:
            self.frame(found, line)
        elif found["abridged"]:
            # People cut the addresses out. Without one, only its place in a stack tells a frame from a list item.
            if not self.thread or int(found["abridged"]) != self.last_frame + 1 or found.start() > self.end + 100:
                return
            self.last_frame += 1
            self.thread.frames.append(apple_frame(line, found["name"], None, found["symbol"]))
        elif found["image"]:
            name = found["image"].split()[0].lstrip("+")
            path = found["image"].partition("> ")[2].strip()
            if not path or (name.endswith((".dylib", ".so")) and not path.endswith((".dylib", ".so"))):
                path = name  # The line was wrapped or cut.
            self.crash.images.append(LoadedImage(line, path, int(found["start"], 16), int(found["end"], 16)))
        elif found["thread"]:
            self.once(found["thread"], found.start())
            if found["crashed"]:
                self.once("crashed", found.start())
            self.open(Thread(bool(found["crashed"]) or found["thread"] == self.faulted))
        elif found["key"]:
            self.field(found, line)
        elif found["other"]:
            thrown = "throw" in line
            if thrown:
                self.begin(found.start())
                self.crash.signal = Signal.ABORT
                self.crash.headline = line
            self.open(Thread(crashed=thrown))
        else:
            self.crash.notes.append(line)
        self.end = found.end()

    def field(self, found: re.Match[str], line: str) -> None:
        if self.crash.threads:
            self.begin(found.start())
        self.once(found["key"], found.start())
        if found["key"] == "Exception Type":
            self.crash.signal = signal_in(line) or Signal.STOPPED
            self.crash.headline = line
        elif found["key"] != "Process":
            self.faulted = found["value"].partition(" ")[0].strip(",")

    def open(self, thread: Thread) -> None:
        self.thread = thread
        self.last_frame = -1
        self.crash.threads.append(thread)

    def frame(self, found: re.Match[str], line: str) -> None:
        index = int(found["index"])
        if self.thread is None or index < self.last_frame:
            if self.crash.threads and separates_runs(self.text, self.end, found.start()):
                self.begin(found.start())
            if not self.seen and not self.crash.threads:
                self.crash.position = found.start()
            self.open(Thread(crashed=not self.crash.threads and index == 0))
        assert self.thread
        self.last_frame = index
        module = found["module"].replace("???", "")
        self.thread.frames.append(apple_frame(line, module, int(found["address"], 16), found["place"]))
