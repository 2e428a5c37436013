"""Native backtraces, from gdb or lldb where one is installed."""

import re
import shutil
import sys
from collections.abc import Sequence

_FRAMES = 40
_BEGIN = re.compile(r"^(?:(?:Program|Thread .*) received signal |#0 |\* thread #)", re.MULTILINE)
_A_FRAME = re.compile(r"^#0 |frame #0:", re.MULTILINE)
_GDB = ("-nx", "-q", "-batch", "-iex", "set debuginfod enabled off", "-iex", "set auto-load off")


def _find() -> tuple[str | None, bool]:
    """The debugger, and whether it is lldb."""
    for name in ("lldb", "gdb") if sys.platform == "darwin" else ("gdb", "lldb"):
        if path := shutil.which(name):
            return path, name == "lldb"
    return None, False


def launching(command: Sequence[str]) -> list[str] | None:
    """The command that runs `command` to its crash and prints the stack there."""
    path, is_lldb = _find()
    if path and is_lldb:
        # Containers forbid turning address randomisation off, and a crash may need it on.
        setup = ["-x", "--batch", "-O", "settings set target.disable-aslr false"]
        return [path, *setup, "-o", "run", "-k", f"thread backtrace -c {_FRAMES}", "-k", "kill", "--", *command]
    setup = ["-iex", "set disable-randomization off", "-iex", "set print thread-events off"]
    return [path, *_GDB, *setup, "-ex", "run", "-ex", f"bt {_FRAMES}", "--args", *command] if path else None


def attaching(pid: int) -> list[str] | None:
    path, is_lldb = _find()
    if path and is_lldb:
        return [path, "-x", "--batch", "-p", str(pid), "-o", f"thread backtrace -c {_FRAMES}", "-o", "detach"]
    return [path, *_GDB, "-p", str(pid), "-ex", f"bt {_FRAMES}"] if path else None


def backtrace_in(output: str) -> str:
    """Empty if the debugger could not attach, or the program did not crash under it."""
    begin = _BEGIN.search(output)
    if not begin or not _A_FRAME.search(output):
        return ""
    return re.sub(r"\n\[Inferior \d+ .*", "", output[begin.start() :]).strip()
