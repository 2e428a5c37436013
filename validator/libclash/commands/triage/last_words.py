"""The lines with which a process ended, whether or not any table knows them."""

import re

from libclash.commands.triage.paste import Occurrence

SIGNAL = re.compile(
    r"(?i:segmentation ?fault|seg ?fault|bus error|illegal (?:hardware )?instruction|abort trap|access violation"
    r"|floating point exception|trace/bpt trap|core dumped|0xc0000(?:005|374|409|0fd|01d))|Aborted|zsh: abort"
    r"|SIG(?:SEGV|BUS|ILL|ABRT|FPE|TRAP)|EXC_BAD_ACCESS"
    r"|(?:code|status):? (?:13[2459]|-11|-6|-10737\d{5}|32212\d{5})\b"
)
KILLED = re.compile(r"\bKilled\b|zsh: killed|SIGKILL|(?:code|status):? (?:137|-9)\b")
EXCEPTION = re.compile(r"^(?:E +| *)[\w.]{0,80}(?:Error|Exception): ", re.MULTILINE)
# What a runtime or a library prints just before it stops the process.
_FATAL = re.compile(
    r"terminate called|what\(\):|terminating (?:with|due to)|pure virtual|panicked at|fatal runtime error"
    r"|(?:free|malloc|realloc|munmap_chunk|malloc_consolidate)\(\): |double free|corrupted (?:size|double|top)"
    r"|malloc: \*\*\*|\*\*\* (?:stack smashing|buffer overflow|Error in)|Assertion .{0,300}failed|Assertion failed"
    r"|_ASSERT\b|Check failed|CHECK failed|\bFATAL\b|\bFatal ?(?:Python )?[Ee]rror|fatal (?:error|exception)"
    r"|LLVM ERROR|^F\d{4} |: F \w+/|Inconsistency detected|Exception code: |RAW: |free invalid pointer"
    r"|memory allocation of \d+ bytes failed|BrokenProcessPool: |TerminatedWorkerError: "
    r"|[Kk]ernel (?:appears to have )?died",
    re.MULTILINE,
)
_ANY_ERROR = re.compile(r"\b(?:error|failed|failure|panic)\b ?[:!]", re.IGNORECASE)
_SENTENCE = re.compile(r"\b(?:I|[Ww]e|[Mm]y|[Ii]t|[Tt]his)\b ")
_MOST_COMPARED = 20
_REACH = 100_000
_MOST_LINES = 3


def fatal_lines(text: str) -> tuple[str, ...]:
    """Return the first lines in which something announces the end of the process."""
    lines: dict[str, None] = {}
    for found in _FATAL.finditer(text, max(0, len(text) - _REACH)):
        hit = Occurrence(text, found.start(), found.end())
        lines[hit.line] = None
        if hit.line.endswith(":"):  # Rust puts the reason on the next line.
            lines["".join(hit.after().split("\n")[1:2])] = None
        if len(lines) >= _MOST_LINES:
            break
    return tuple(lines)


def last_line(pattern: re.Pattern[str], text: str) -> str:
    """Return the last line that matches, or nothing. A program's line goes before a sentence about it."""
    found = list(pattern.finditer(text, max(0, len(text) - _REACH)))[-_MOST_COMPARED:]
    lines = [Occurrence(text, each.start(), each.end()).line for each in reversed(found)]
    return next((line for line in lines if not _SENTENCE.search(line)), lines[0] if lines else "")


def last_error(text: str) -> str:
    return last_line(_ANY_ERROR, text)
