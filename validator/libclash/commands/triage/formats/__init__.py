"""One parser a format. Each finds its own reports in any text, and ignores the rest."""

import bisect

from libclash.commands.triage.formats import (
    abridged,
    backtrace,
    cxx_traceback,
    faulthandler,
    gdb,
    hs_err,
    ips,
    lldb,
    macos,
    sanitizer,
    system_log,
)
from libclash.commands.triage.model import Crash, file_name

_FORMATS = (lldb, gdb, macos, ips, hs_err, sanitizer, backtrace, cxx_traceback, faulthandler, abridged, system_log)
HEADINGS = (
    "stop reason",
    "received signal",
    "terminated with signal",
    "Exception Type:",
    "Thread Crashed",
    "faultingThread",
    "Problematic frame",
    "AddressSanitizer",
    "Fatal Python error",
    "Windows fatal exception",
    "Segmentation fault",
    "C++ Traceback",
    "segfault at",
    "trap invalid opcode",
    "Faulting module name",
    "Binary Images",
    "usedImages",
    "Dynamic libraries",
    "libomp",
    "libiomp5",
    "libgomp",
)
"""Words by which the parts of a crash report that decide its verdict are found in a huge log."""


def parse(text: str) -> list[Crash]:
    """Return every crash in the text, in order."""
    # The patterns start with a line feed, which is several times faster to look for than a line's start.
    text = f"\n{text}\n"
    crashes = [crash for parser in _FORMATS for crash in parser.parse(text)]
    if len(crashes) == 1 and not crashes[0].images:  # With several, a loose list could belong to any.
        crashes[0].images = abridged.images(text)
    for crash in crashes:
        _place_frames(crash)
    return sorted(crashes, key=lambda crash: crash.position)


def _place_frames(crash: Crash) -> None:
    """Give each frame the file that holds its address: frames may show a bundle id, a cut name or none."""
    spans = sorted((image.start, image.end, image.path) for image in crash.images if image.start and image.end)
    if not spans:
        return
    starts = [start for start, _, _ in spans]
    for frame in (frame for thread in crash.threads for frame in thread.frames):
        if not frame.address or frame.address < starts[0]:
            continue
        _, end, path = spans[bisect.bisect_right(starts, frame.address) - 1]
        if frame.address > end:
            continue
        frame.path = frame.path or path
        if not frame.module or "..." in frame.module or frame.module.startswith(("org.", "com.", "io.", "net.")):
            frame.module = file_name(frame.path)
