"""What quoting, CI systems and log collectors put before each line."""

import re
from collections import Counter

_CLOCK = r"\d\d?:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z| ?[+-]\d\d:?\d\d| UTC| [AP]M)?"
_STAMP = rf"(?:\d{{2,4}}[-/.]\d\d[-/.]\d{{2,4}}[T _]|[A-Z][a-z]{{2}} [ \d]?\d )?{_CLOCK}"
_KINDS = (
    r">(?!>> \w)",
    rf"{_STAMP}(?: std(?:out|err) [FP]| [\w.-]{{1,60}}+ [\w.-]{{1,60}}+\[\d+\]:)?",
    rf"\[{_STAMP}\]:?",
    r"[A-Za-z][\w.-]{0,60}+ {1,30}+\|",
    r"\([\w.:<> -]{0,60}pid=\d+[^)\n]{0,60}\)",
    r"\[(?:[A-Za-z][\w.:/-]{0,60}+(?: [\w.:/-]{1,30})?|\d+,\d+|\d{1,4}(?=\]:)| {0,8}\d+\.\d+)\](?:<std\w+>)?:?",
    r"#\d{1,3} \d+\.\d+(?= )",
    r"(?:app|web|worker)\[[\w.]{1,30}\]:|remote:|std(?:err|out):",
    r"[|\u2502\u2503]",
)
_JOB_AND_STEP = rf"[^\t\n]{{1,80}}+\t[^\t\n]{{1,80}}+\t{_STAMP}"
KNOWN = re.compile(rf"(?:{_JOB_AND_STEP}| {{0,8}}+(?>{'|'.join(_KINDS)})){{1,8}}+ ?")
# A level is part of what the line says.
_LEVEL = re.compile(r"\[(warn|error|fatal|info|debug)", re.IGNORECASE)

# What begins a line of a report, so that anything before it must be a prefix.
RECORD = (
    r"(?:frame|thread) #\d|#\d+ +0x[0-9a-f]+ |File \"[^\"\n]{1,400}\", line|Exception Type:|Thread \d+ Crashed"
    r"|[CV] +\[[^\]\n]{1,200}\+0x|Problematic frame:|\((?:gdb|lldb)\) |\"(?:exception|usedImages)\" ?:"
)
_PREFIXED_RECORD = re.compile(rf"(.{{0,120}}?)(?:{RECORD})")
_LINES_SAMPLED = 1500
_FEWEST_REPEATS = 3


def strip(lines: list[str]) -> list[str]:
    """Return the lines without the well-known prefixes, and without one that the program itself repeats."""
    lines = list(map(_without_known_prefix, lines))
    own_prefix = _learn(lines)
    if own_prefix is None:
        return lines
    return [own_prefix.sub("", line, count=1) for line in lines]


def _without_known_prefix(line: str) -> str:
    prefix = KNOWN.match(line)
    if not prefix:
        return line
    rest = line[prefix.end() :]
    level = _LEVEL.search(prefix[0])
    if level:
        return f"{level[1].upper()}: {rest}"
    return rest


def _learn(lines: list[str]) -> re.Pattern[str] | None:
    """Return a pattern for whatever repeatedly stands before the lines of a report, numbers aside."""
    sample = lines
    if len(lines) > 2 * _LINES_SAMPLED:
        sample = lines[:_LINES_SAMPLED] + lines[-_LINES_SAMPLED:]
    records = filter(None, map(_PREFIXED_RECORD.match, sample))
    leads = (record[1].rstrip(" \t*#").lstrip() for record in records)
    shapes = Counter(r"\d+".join(map(re.escape, re.split(r"\d+", lead))) for lead in leads if lead.strip("{},"))
    for shape, _ in shapes.most_common(3):
        pattern = re.compile(rf"\A\s*{shape} ?")
        if sum(1 for line in sample if pattern.match(line)) >= _FEWEST_REPEATS:
            return pattern
    return None
