"""Whether a message was an error, a warning that the program outlived, or only a mention in someone's sentence."""

import re

from libclash.commands.triage.model import Message
from libclash.commands.triage.paste import Occurrence

_WARNED = re.compile(r"warn|(?:^|\s)W(?:\d{4})? \w+/|could not load dynamic library|cannot be preloaded", re.IGNORECASE)
_CHATTER = re.compile(r"(?:^|\s)[WI](?:\d{4})? \w*[/:]|\b(?:info|debug|optional)\b", re.IGNORECASE)
_CARRIES_ON = re.compile(r"fall(?:ing|s)? ?back|\bignor(?:ed|ing)|skipping|continuing|be disabled", re.IGNORECASE)
_RAISED = re.compile(
    r"(?:Error|Exception|\berror(?: was)?)[:(]|error while loading|lookup error|dyld(?:\[\d+\])?:|Termination [RD]"
)
_EXCEPTION = re.compile(r"(?:E )?\s*[\w.]+(?:Error|Exception):")
_FOLDERS = re.compile(r"(?<![\w/\\.-])(?:[A-Z]:)?[/\\][^\s:]*")
_SENTENCE = re.compile(
    r"\b(?:I|we|you|my|it's|same|similar|like|seen?|think|maybe|whether|if)\b(?![-/.]\w| \w+/)", re.IGNORECASE
)
_WRAPPED_LINE = 60


def message(cause: str, hit: Occurrence, library: str | None, *details: str) -> Message:
    """Return the message at `hit`, with the tone that the words before it give it."""
    opening = _opening(hit)
    raised = bool(_RAISED.search(opening))
    return Message(
        cause,
        hit.start,
        (hit.line, *details),
        library,
        passage=hit.passage,
        warning=_is_warning(cause, hit, opening),
        raised=raised,
        in_prose=not raised and bool(_SENTENCE.search(_FOLDERS.sub("", hit.lead))),
    )


def _opening(hit: Occurrence) -> str:
    """Return the words before the phrase, back over wrapped lines, and without paths, which can hold any word."""
    *above, opening = hit.before().rpartition('"reasons"')[2].split("\n")[-3:]
    while above and not _RAISED.search(opening) and _runs_on(above[-1]):
        opening = f"{above.pop()} {opening}"
    return _FOLDERS.sub("", opening)


def _is_warning(cause: str, hit: Occurrence, opening: str) -> bool:
    warned = _WARNED.search(opening)
    raised = _RAISED.search(opening)
    if warned and (not raised or warned.start() <= raised.start()):
        return True
    # Programs probe for optional libraries, and log the misses.
    if cause == "missing-library" and not raised and _CHATTER.search(hit.lead):
        return True
    rest_of_line = hit.after(300).partition("\n")[0]
    return not _EXCEPTION.match(opening) and bool(_CARRIES_ON.search(opening + rest_of_line))


def _runs_on(line: str) -> bool:
    line = line.rstrip()
    return line.endswith((":", ",", ";")) or (len(line) >= _WRAPPED_LINE and not line.endswith((".", ")")))
