"""lldb sessions."""

import re

from libclash.commands.triage.formats.common import StackReader, apple_frame, separates_runs
from libclash.commands.triage.model import Crash, Frame, LoadedImage, Signal, Thread, signal_in

_LINE = re.compile(
    r"\n[ \t*-]{0,12}+(?:"
    r"frame #(?P<index>\d{1,6}):\s{1,8}(?:0x(?P<address>[0-9a-f]{1,16})[ \t]*(?:\n(?![ \t*]*(?:frame|thread) #))?)?"
    r"(?P<place>.*)"
    r"|thread #(?P<thread>\d+)(?P<state>.*(?:\n(?![ \t*]*(?:frame|thread) #).{0,80}(?:EXC_|SIG).*)?)"
    r"|Process \d+ (?P<launch>launched|exited)"
    r"|\[ *(?P<image>\d{1,5})\] +[0-9A-F-]{8,50}\s+(?:0x(?P<base>[0-9a-f]{1,16})\s+)?(?P<path>.+)"
    r"|(?P<instruction>>? *0x[0-9a-f]+ <\+\d+>:.*))"
)
_CORE_FILE = re.compile(r"Core file .{1,300} was loaded|--core |lldb .{0,200}-c |/cores/core")


def parse(text: str) -> list[Crash]:
    if "frame #" not in text and "stop reason" not in text:
        return []
    reader = _LldbReader(text)
    for found in _LINE.finditer(text):
        reader.read(found)
    crashes = [crash for crash in reader.crashes if crash.threads]
    core = _CORE_FILE.search(text)
    for crash in crashes:
        if core and core.start() < crash.position and "SIGSTOP" in crash.headline:
            # lldb prints SIGSTOP for every thread of a macOS core file, whatever ended the process.
            crash.signal = None
            crash.in_debugger = False
            crash.threads[0].crashed = True
    return crashes


class _LldbReader(StackReader):
    last_image = last_frame = 0

    def begin(self, position: int) -> None:
        self.crash = Crash(position, in_debugger=True)
        self.crashes.append(self.crash)
        self.thread: Thread | None = None
        self.number = self.header = ""
        self.seen: dict[tuple[str, int], int | None] = {}
        self.selected_fault = ""

    def read(self, found: re.Match[str]) -> None:
        if found["index"]:
            if found["address"] or "`" in found["place"]:  # PyTorch prints "frame #0:" under its exceptions.
                self.frame(found)
        elif found["thread"]:
            self.thread_header(found)
        elif found["launch"]:
            self.begin(found.start())
        elif found["image"]:
            if int(found["image"]) <= self.last_image:
                self.crash.images.clear()
            self.last_image = int(found["image"])
            path = found["path"].partition(" (0x")[0].strip()
            self.crash.images.append(LoadedImage(found[0].strip(), path, int(found["base"] or "0", 16) or None))
        elif "->" in found[0]:
            self.crash.notes.append(found[0].strip())
        self.end = found.end()

    def thread_header(self, found: re.Match[str]) -> None:
        signal = signal_in(found["state"].partition("reason")[2])
        selected_fault = ""
        if signal and "*" in found[0][:8]:
            selected_fault = found["thread"]
        another_fault = selected_fault and self.selected_fault not in ("", selected_fault)
        if self.crash.threads and (another_fault or separates_runs(self.text, self.end, found.start())):
            self.begin(found.start())
        self.selected_fault = selected_fault or self.selected_fault
        self.open(Thread(crashed=bool(signal)), found["thread"], found[0].strip(), found.start())

    def open(self, thread: Thread, number: str, header: str, position: int) -> None:
        if not self.crash.threads:
            self.crash.position = position
        self.thread = thread
        self.number = number
        self.header = header
        self.last_frame = -1
        self.crash.threads.append(thread)
        reason = header.partition("reason")[2]
        if reason and self.crash.signal in (None, Signal.STOPPED):
            self.crash.signal = signal_in(reason) or Signal.STOPPED
            self.crash.headline = header

    def frame(self, found: re.Match[str]) -> None:
        index = int(found["index"])
        address = int(found["address"], 16) if found["address"] else None
        if self.thread is None or index <= self.last_frame:
            # Frames without their header: taken for the crashed thread, of a run of their own.
            self.begin(found.start())
            self.open(Thread(crashed=True), "", "", found.start())
        assert self.thread
        # The same frame of the same thread at another address belongs to another run.
        if self.seen.setdefault((self.number, index), address) != address:
            thread = self.crash.threads.pop()
            number = self.number
            header = self.header
            self.begin(found.start())
            self.open(thread, number, header, found.start())
        self.last_frame = index
        module, tick, place = found["place"].partition("`")
        line = found[0].strip()
        if tick:
            self.thread.frames.append(apple_frame(line, module.strip(), address, place))
            return
        module, _, symbol = module.strip().partition(" ")
        if symbol:
            self.thread.frames.append(apple_frame(line, module, address, symbol))
        else:
            self.thread.frames.append(Frame(line, module))
