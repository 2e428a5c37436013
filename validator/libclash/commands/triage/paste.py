"""Finding a phrase in a paste wherever its lines were broken, and the file names next to it."""

import bisect
import functools
import itertools
import re
from dataclasses import dataclass

from libclash.commands.triage.cleaning import FENCE
from libclash.commands.triage.model import file_name

MOST_HITS = 100
_BLANK = b" \t\n"
_CHUNK = 256
_LEAD = 40
_REACH = 600
_WHOLE_NAME = re.compile(r"\.(?:dylib|so(?:\.\d+)*|dll|pyd|jnilib|node|bundle)$|\.framework/.*[a-z]{2}$", re.IGNORECASE)
_NAME_GOES_ON = re.compile(r"\.?\d+(?:\.\d+)*(?:\.dylib|\.so)?(?:[:)'\",]|\s|$)")
_LAST_WORD = re.compile(r"[^\s'\"(\[`=]*")
_NEXT_WORD = re.compile(r"[\s:'\"`]*(?:<[^>]{0,60}>\s*)?['\"]?([^\s'\"(),`]*)")
_NEXT_FIELD = re.compile(r"Referenced|Reason|Expected")
_WITH_SPACES = re.compile(r"[^\n'\"():,]{0,200}?/[^\s/'\"(),]+(?=\s*(?:\n|$|[,'\"(]|Referenced|Reason|Expected))")


@dataclass(frozen=True)
class Occurrence:
    """Where a phrase stands in the paste. The text around it ends at a code fence."""

    text: str
    start: int
    end: int

    def before(self, reach: int = _REACH) -> str:
        return self.text[max(0, self.start - reach) : self.start].rpartition(FENCE)[2]

    def after(self, reach: int = _REACH) -> str:
        return self.text[self.end : self.end + reach].partition(FENCE)[0]

    def flowed(self, reach: int) -> str:
        """Return the text from the start of the line to `reach` characters past the phrase, as one line."""
        return " ".join((self.lead[-300:] + self.phrase + self.after(reach)).split())

    @property
    def phrase(self) -> str:
        return self.text[self.start : self.end]

    @functools.cached_property
    def passage(self) -> str:
        """The line with those before and after it, over which a wrapped message may run, as one line."""
        above = self.before(300).split("\n")[-2:]
        below = self.after(400).split("\n")[:3]
        return " ".join(("\n".join(above) + self.phrase + "\n".join(below)).split())

    @functools.cached_property
    def lead(self) -> str:
        """The line, up to the phrase."""
        return self.before().rpartition("\n")[2]

    @functools.cached_property
    def line(self) -> str:
        rest = self.after(300).partition("\n")[0]
        return " ".join((self.lead[-300:] + self.phrase + rest).split())

    def file_before(self) -> str | None:
        return last_file(self.before())

    def file_after(self) -> str | None:
        return first_file(self.after())


class Paste:
    """Cleaned text, with an index that ignores white space and case."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.crowded = False
        """Whether a phrase occurred so often that only its first and last occurrences were read."""
        data = text.encode("ascii", "replace").lower()
        chunks = [data[at : at + _CHUNK].translate(None, _BLANK) for at in range(0, len(data), _CHUNK)]
        self._squeezed = b"".join(chunks)
        self._starts = [0, *itertools.accumulate(map(len, chunks))]

    @functools.cached_property
    def flowed(self) -> str:
        """The whole text as one line."""
        return " ".join(self.text.split())

    def find(self, *phrases: str) -> list[Occurrence]:
        """Return where the phrases occur, in the order of the text."""
        hits = []
        for phrase in phrases:
            needle = squeeze(phrase).encode()
            for at in self._occurrences(needle):
                hits.append(Occurrence(self.text, self._position(at), self._position(at + len(needle) - 1) + 1))
        return sorted(hits, key=lambda hit: hit.start)

    def _occurrences(self, needle: bytes) -> list[int]:
        """Return offsets into the index: all of them or, of a flood, its ends and those that begin differently."""
        if needle not in self._squeezed:  # Far cheaper than compiling a pattern.
            return []
        found = [match.start() for match in re.finditer(re.escape(needle), self._squeezed)]
        if len(found) <= MOST_HITS:
            return found
        self.crowded = True
        last_by_lead = {self._squeezed[max(0, at - _LEAD) : at].translate(None, b"0123456789"): at for at in found}
        distinct = sorted(last_by_lead.values())
        half = MOST_HITS // 2
        return sorted({*found[:half], *found[-half:], *distinct[:half], *distinct[-half:]})

    def _position(self, squeezed: int) -> int:
        """Return the offset into the text for an offset into the index."""
        chunk = bisect.bisect_right(self._starts, squeezed) - 1
        solid = (at for at in range(chunk * _CHUNK, len(self.text)) if self.text[at] not in " \t\n")
        return next(itertools.islice(solid, squeezed - self._starts[chunk], None))


def squeeze(text: str) -> str:
    return "".join(text.lower().split())


def last_file(text: str) -> str | None:
    """Return the name of the file that `text` ends with."""
    text = text.rstrip(" \t\n:'\"`*")
    word = _last_word(text)
    rest = text[: len(text) - len(word)]
    if rest.endswith("\n") and "/" not in word and "\\" not in word:
        head = _last_word(rest[:-1])
        cut_short = not word.startswith("lib") and ("/" in head or "\\" in head or head.startswith("l"))
        if cut_short and not head.endswith((":", ")", ",")):
            word = head + word
    return file_name(word).rpartition(":")[2].lstrip("*") or None


def first_file(text: str) -> str | None:
    """Return the name of the file that `text` starts with, even if its path is wrapped or holds spaces."""
    found = _NEXT_WORD.match(text)
    assert found
    word = found[1]
    rest = text[found.end() :]
    while _continues_on_next_line(word, rest):
        more = re.match(r"\n([^\s'\"(),`]+)", rest)
        if not more:
            break
        word += more[1]
        rest = rest[more.end() :]
    if rest.startswith(" ") and "/" in word and not _WHOLE_NAME.search(word):
        more = _WITH_SPACES.match(rest)
        if more:
            word += more[0]
    return file_name(word.rstrip(":.;*")) or None


def _continues_on_next_line(path: str, rest: str) -> bool:
    if not rest.startswith("\n") or _NEXT_FIELD.match(rest, 1):
        return False
    if not _WHOLE_NAME.search(path):
        return True
    return ".so" in path and bool(_NAME_GOES_ON.match(rest, 1))


def _last_word(text: str) -> str:
    found = _LAST_WORD.match(text[::-1])
    return found[0][::-1] if found else ""
