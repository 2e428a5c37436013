"""Undo what terminals, log collectors and issue trackers do to a report."""

import html
import re
from collections import Counter

FENCE = "```"

_COLOUR = re.compile(r"\x1b(?:\[[0-9;?]{0,40}[A-Za-z]|\][^\x07\x1b\n]{0,400}(?:\x07|\x1b\\)|\(B)")
# Colour codes whose escape character was lost or spelt out.
_COLOUR_REMAINS = re.compile(r"(?:\^\[|\\(?:x1b|u001b|033|e)|[\ufffd\u241b\u2190])?\[\d\d?(?:;\d{1,3}){0,5}m")
_ANY_REMAINS = re.compile(r"\[\d\d?[;m]")
_LOOKALIKES = {"\u00a0\u2002\u2003\u2009\u202f": " ", "\u2018\u2019": "'", "\u201c\u201d": '"', "\ufeff\u200b": ""}
_ENTITY = re.compile(r"&(?:lt|gt|amp|quot|apos|nbsp|#\d{2,3}|#x[0-9a-fA-F]{2});")
_TAG = re.compile(r"</?(?:details|summary|pre|code|blockquote|p|br ?/?)>")
# A backslash and an n, but not a Windows folder such as \numpy.
_ESCAPED_NEWLINE = re.compile(r"\\(?:r\\{1,2})?n")
_WINDOWS_PATH = re.compile(r"[A-Za-z]:\\[^\s'\":]{0,400}|site-packages\\[^\s'\":]{0,400}")

_CLOCK = r"\d\d?:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z| ?[+-]\d\d:?\d\d| UTC| [AP]M)?"
_STAMP = rf"(?:\d{{2,4}}[-/.]\d\d[-/.]\d{{2,4}}[T _]|[A-Z][a-z]{{2}} [ \d]?\d )?{_CLOCK}"
_PREFIXES = (
    r">(?!>> \w)",
    rf"(?:[^\t\n]{{1,80}}\t[^\t\n]{{1,80}}\t)?{_STAMP}(?: std(?:out|err) [FP]| [\w.-]{{1,60}} [\w.-]{{1,60}}\[\d+\]:)?",
    rf"\[{_STAMP}\]:?",
    r"[A-Za-z][\w.-]{0,60} {1,30}\|",
    r"\([\w.:<> -]{0,60}pid=\d+[^)\n]{0,60}\)",
    r"\[(?:[A-Za-z][\w.:/-]{0,60}(?: [\w.:/-]{1,30})?|\d+,\d+|\d{1,4}(?=\]:)| {0,8}\d+\.\d+)\](?:<std\w+>)?:?",
    r"#\d{1,3} \d+\.\d+(?= )",
    r"(?:app|web|worker)\[[\w.]{1,30}\]:|remote:|std(?:err|out):",
    r"[|\u2502\u2503]",
)
_PREFIX = re.compile(rf"(?: {{0,8}}(?:{'|'.join(_PREFIXES)})){{1,8}} ?")
# A level or a process's name is part of what the line says.
_TELLING = re.compile(r"warn|error|fatal|\[(?:info|debug|w)\]", re.IGNORECASE)
_FRAME = r"\*? ?(?:frame|thread) #|#\d+ |\d+ +\S.{0,80}?\s0x[0-9a-f]{6}|[CVvJj] +[\[\w~]|File \"|0x\w+ +- +0x"
_FRAME_START = re.compile(rf"\s*(?:{_FRAME}|Thread \d|Current thread|Exception Type|# )")
_RECORD_START = re.compile(
    rf"\s*(?:{_FRAME}|\[ *\d+\] |Thread |Traceback |[\w.]*(?:Error|Warning|Exception): |OMP: |objc\[|\((?:gdb|lldb)\)"
    r"|Referenced from|Reason:|Expected in|(?:Exception|Termination) [A-Z]|Binary Images|Fatal |E   |# |$)"
)
_FENCE_LINE = re.compile(r"\s*(?:`{3,}|~{3,})[\w+-]{0,20}\s*$")
_TERMINAL_WIDTHS = (72, 79, 80, 100, 120, 132)
_NARROWEST = 40


def clean(text: str) -> str:
    """Return the report's own lines. Every code fence becomes FENCE, since it often parts two reports."""
    lines = _unwrap(_characters(text).split("\n"))
    bare = [_without_prefix(line, found) if (found := _PREFIX.match(line)) else line for line in lines]
    return "\n".join(bare if bare == lines else _unwrap(bare))


def _characters(text: str) -> str:
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")
    if not text.isascii():
        for characters, plain in _LOOKALIKES.items():
            for character in characters:
                text = text.replace(character, plain)
    text = _COLOUR.sub("", text)
    if _ANY_REMAINS.search(text):
        text = "\n".join(_COLOUR_REMAINS.sub("", it) if _ANY_REMAINS.search(it) else it for it in text.split("\n"))
    text = _ENTITY.sub(lambda found: html.unescape(found[0]).replace("\u00a0", " "), _TAG.sub("\n", text))
    if "\\" in text:
        text = "\n".join(_unescape(line) if "\\" in line else line for line in text.split("\n"))
    return text


def _unescape(line: str) -> str:
    """Open up a message that sits in a Python repr or a JSON string."""
    if '"imageOffset"' in line and '\\"imageOffset' not in line:
        return line
    if "\\n" in line:
        if ":\\\\" in line or line.count("\\\\") > 2:
            line = "\\".join(_ESCAPED_NEWLINE.sub("\n", part) for part in line.split("\\\\"))
        else:
            line = _ESCAPED_NEWLINE.sub("\n", _WINDOWS_PATH.sub(lambda path: path[0].replace("\\", "\0"), line))
        line = line.replace("\\t", "\t") if "\n" in line and ":\\" not in line else line
    return line.replace("\0", "\\").replace("\\'", "'").replace('\\"', '"').replace("\\/", "/")


def _without_prefix(line: str, prefix: re.Match[str]) -> str:
    rest = line[prefix.end() :]
    if (level := _TELLING.search(prefix[0])) and rest.strip() and not _FRAME_START.match(rest):
        return f"{level[0].strip('[]').upper()}: {rest}"
    return rest


def _unwrap(lines: list[str]) -> list[str]:
    """Join what a terminal cut at its right edge, in each fenced or unfenced block."""
    whole: list[str] = []
    start = 0
    fences = [at for at, line in enumerate(lines) if ("```" in line or "~~~" in line) and _FENCE_LINE.match(line)]
    for end in fences:
        whole += _unwrap_block(lines[start:end])
        whole.append(FENCE)
        start = end + 1
    return whole + _unwrap_block(lines[start:])


def _unwrap_block(lines: list[str]) -> list[str]:
    width = max(map(len, lines), default=0)
    if width < _NARROWEST:
        return lines
    lengths = Counter(map(len, lines))
    # Wrapping at spaces leaves ragged ends, and the parsers read through it.
    ragged = sum(lengths[width - short] for short in range(2, 8))
    if lengths[width] < max(ragged, 1 if width in _TERMINAL_WIDTHS else 2):
        return lines
    pieces: list[str] = []
    was_full = False
    for line in lines:
        if not was_full or _RECORD_START.match(line) or _PREFIX.match(line):
            pieces.append("\n")
        pieces.append(line)
        was_full = len(line) == width
    return "".join(pieces).split("\n")[1:]
