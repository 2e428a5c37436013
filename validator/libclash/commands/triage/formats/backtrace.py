"""Stacks that a signal handler prints through glibc's backtrace(), as Python 3.14 and Open MPI do."""

import re

from libclash.commands.triage.model import Crash, Frame, Thread, file_name

_LINE = re.compile(
    r"\n[ \t]{0,12}+(?:\[ ?\d+\] )?(?:Binary file \"(?P<file>[^\"\n]{1,400})\", at (?P<at>[^\s+]*+)\S*+ "
    r"|(?P<path>[./\w][^\s()]{0,400}+)\((?P<symbol>[^\s()+]*+)(?:\+0x[0-9a-f]+)?\) ?)\[0x(?P<address>[0-9a-f]{1,16})\]"
)
_HANDLER_DEPTH = 4


def parse(text: str) -> list[Crash]:
    if "[0x" not in text:
        return []
    crashes: list[Crash] = []
    end = -1
    for found in _LINE.finditer(text):
        if end < 0 or found.start() - end > 200:
            crashes.append(Crash(found.start(), threads=[Thread(crashed=True)]))
        path = found["file"] or found["path"]
        symbol = found["at"] or found["symbol"] or ""
        frame = Frame(found[0].strip(), file_name(path), symbol, int(found["address"], 16), path=path)
        crashes[-1].threads[0].frames.append(frame)
        end = found.end()
    for crash in crashes:
        frames = crash.threads[0].frames
        # The handler returns through an unnamed function of libc's.
        for frame in frames[:_HANDLER_DEPTH]:
            if frame.module.startswith(("libc.so", "libpthread", "linux-vdso")) and not frame.symbol:
                frame.symbol = "__restore_rt"
                break
    return crashes
