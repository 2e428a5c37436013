"""Native backtraces, from gdb or lldb where one is installed."""

import re
import shutil
import sys
from collections.abc import Sequence
from typing import NamedTuple

_FRAMES = 40
_LLDB_BACKTRACE = f"thread backtrace -c {_FRAMES}"
_BEGIN = re.compile(r"^(?:(?:Program|Thread .*) received signal |#0 |\* thread #)", re.MULTILINE)
_A_FRAME = re.compile(r"^#0 |frame #0:", re.MULTILINE)
_GDB = ("-nx", "-q", "-batch", "-iex", "set debuginfod enabled off", "-iex", "set auto-load off")


class _Debugger(NamedTuple):
    path: str
    is_lldb: bool


def _find() -> _Debugger | None:
    preferred_first = ("lldb", "gdb") if sys.platform == "darwin" else ("gdb", "lldb")
    for name in preferred_first:
        path = shutil.which(name)
        if path:
            return _Debugger(path, is_lldb=name == "lldb")
    return None


def launching(command: Sequence[str]) -> list[str] | None:
    """Return the command that runs `command` to its crash and prints the stack there, or None without a debugger."""
    debugger = _find()
    if debugger is None:
        return None
    # Containers forbid turning address randomisation off, and a crash may need it on.
    if debugger.is_lldb:
        setup = ["-x", "--batch", "-O", "settings set target.disable-aslr false"]
        return [debugger.path, *setup, "-o", "run", "-k", _LLDB_BACKTRACE, "-k", "kill", "--", *command]
    setup = ["-iex", "set disable-randomization off", "-iex", "set print thread-events off"]
    return [debugger.path, *_GDB, *setup, "-ex", "run", "-ex", f"bt {_FRAMES}", "--args", *command]


def attaching(pid: int) -> list[str] | None:
    """Return the command that prints the stack of a running process, or None without a debugger."""
    debugger = _find()
    if debugger is None:
        return None
    if debugger.is_lldb:
        return [debugger.path, "-x", "--batch", "-p", str(pid), "-o", _LLDB_BACKTRACE, "-o", "detach"]
    return [debugger.path, *_GDB, "-p", str(pid), "-ex", f"bt {_FRAMES}"]


def backtrace_in(output: str) -> str:
    """Return the stack in a debugger's output. Empty if it could not attach, or the program did not crash."""
    begin = _BEGIN.search(output)
    if not begin or not _A_FRAME.search(output):
        return ""
    return re.sub(r"\n\[Inferior \d+ .*", "", output[begin.start() :]).strip()
