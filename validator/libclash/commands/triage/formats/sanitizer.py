"""AddressSanitizer reports."""

import re

from libclash.commands.triage.model import Crash, Frame, Signal, Thread, file_name

_LINE = re.compile(
    r"ERROR: AddressSanitizer:? (?P<error>.*)"
    r"|\n[ \t]{0,40}+# ?(?P<index>\d{1,6}) +0x(?P<address>[0-9a-f]{1,16}) +(?P<place>.*(?:\n[ \t]*[(/].*)?)"
    r"|SUMMARY: AddressSanitizer"
)
_MODULE = re.compile(r"\(([^()]{1,400}?)(?::(?:arm|x86|i386)\w*)?\+0x([0-9a-f]{1,16})\)")
_SIGNALS = {"ILL": Signal.ILLEGAL, "ABRT": Signal.ABORT, "FPE": Signal.TRAP, "TRAP": Signal.TRAP}
_NOT_FAULTS = ("failed to", "allocator is out", "out of memory", "out-of-memory")


def parse(text: str) -> list[Crash]:
    if "ERROR: AddressSanitizer" not in text:
        return []
    crashes: list[Crash] = []
    crash: Crash | None = None
    for found in _LINE.finditer(text, text.index("ERROR: AddressSanitizer")):
        line = " ".join(found[0].split())
        error = found["error"]
        if error is not None:
            crash = Crash(found.start(), _signal(error), line)
            crashes.append(crash)
        elif not found["index"]:
            crash = None
        elif crash:
            # The stacks after the first say where memory was allocated or freed, or a thread was made.
            if found["index"] == "0" or not crash.threads:
                crash.threads.append(Thread(crashed=not crash.threads))
            crash.threads[-1].frames.append(_frame(line, int(found["address"], 16), " ".join(found["place"].split())))
    return crashes


def _signal(error: str) -> Signal:
    if error.startswith(_NOT_FAULTS):
        return Signal.STOPPED
    return _SIGNALS.get(error.partition(" ")[0], Signal.MEMORY)


def _frame(line: str, address: int, place: str) -> Frame:
    place = place.partition(" (BuildId")[0].removeprefix("in ")
    found = _MODULE.search(place, max(0, len(place) - 500))
    if found:
        symbol = place[: found.start()].strip().partition("+0x")[0]
        return Frame(line, file_name(found[1]), symbol, address, base=address - int(found[2], 16), path=found[1])
    symbol, _, source = place.rpartition(" ")
    if "unknown module" in place:
        return Frame(line, address=address)
    if not symbol:
        return Frame(line, symbol=place, address=address)
    return Frame(line, symbol=symbol, address=address, source=source)
