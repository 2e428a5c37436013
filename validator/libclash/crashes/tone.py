"""Whether a message was an error, a warning that the program outlived, or only a mention in someone's sentence."""

import re

from libclash.crashes.model import Message
from libclash.crashes.paste import Occurrence

_WARNED = re.compile(r"warn|(?:^|\s)W(?:\d{4})? \w+/|could not load dynamic library|cannot be preloaded", re.IGNORECASE)
_CHATTER = re.compile(r"(?:^|\s)[WI](?:\d{4})? \w*[/:]|\b(?:info|debug|optional)\b", re.IGNORECASE)
_CARRIES_ON = re.compile(r"fall(?:ing|s)? ?back|\bignor(?:ed|ing)|skipping|continuing|be disabled", re.IGNORECASE)
_RAISED = re.compile(
    r"(?:Error|Exception|\berror(?: was)?)[:(]|error while loading|lookup error|dyld(?:\[\d+\])?:|Termination [RD]"
)
_EXCEPTION = re.compile(r"(?:E )?\s*[\w.]+(?:Error|Exception):")
_FOLDERS = re.compile(r"(?<![\w/\\.-])(?:[A-Z]:)?[/\\][^\s:]*")
_SENTENCE = re.compile(r"\b(?:I|we|you|my|it's|same|similar|like|seen?|think|maybe|whether|if)\b", re.IGNORECASE)
_WRAPPED_LINE = 60


def message(cause: str, hit: Occurrence, library: str | None, *more: str, summary: str = "") -> Message:
    *above, lead = hit.before().rpartition('"reasons"')[2].split("\n")[-3:]
    while above and not _RAISED.search(lead) and _runs_on(above[-1]):
        lead = f"{above.pop()} {lead}"
    lead = _FOLDERS.sub("", lead)
    warned = _WARNED.search(lead)
    raised = _RAISED.search(lead)
    warning = bool(warned and not (raised and raised.start() < warned.start()))
    if not raised:
        # Programs probe for optional libraries, and log the misses.
        warning |= cause == "missing-library" and bool(_CHATTER.search(hit.lead))
    if not _EXCEPTION.match(lead):
        warning |= bool(_CARRIES_ON.search(lead + hit.after(300).partition("\n")[0]))
    in_prose = not raised and bool(_SENTENCE.search(_FOLDERS.sub("", hit.lead)))
    lines = (hit.line, *more)
    return Message(cause, hit.start, lines, library, summary, warning=warning, raised=bool(raised), in_prose=in_prose)


def _runs_on(line: str) -> bool:
    line = line.rstrip()
    return line.endswith((":", ",", ";")) or (len(line) >= _WRAPPED_LINE and not line.endswith((".", ")")))
