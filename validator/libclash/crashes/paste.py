"""Finding a phrase in a paste wherever its lines were broken, and the file names next to it."""

import bisect
import itertools
import re
from dataclasses import dataclass

from libclash.crashes.cleaning import FENCE
from libclash.crashes.model import file_name

MOST_HITS = 400
_BLANK = b" \t\n"
_CHUNK = 256
_REACH = 600
_WHOLE_NAME = re.compile(r"\.(?:dylib|so(?:\.\d+)*|dll|pyd|jnilib|node|bundle)$|\.framework/.*[a-z]{2}$", re.IGNORECASE)
_NAME_GOES_ON = re.compile(r"\.?\d+(?:\.\d+)*(?:\.dylib|\.so)?(?:[:)'\",]|\s|$)")
_LAST_WORD = re.compile(r"[^\s'\"(\[`=]*")
_NEXT_WORD = re.compile(r"[\s:'\"`]*(?:<[^>]{0,60}>\s*)?['\"]?([^\s'\"(),`]*)")
_NEXT_FIELD = re.compile(r"Referenced|Reason|Expected")
_WITH_SPACES = re.compile(r"[^\n'\"():,]{0,200}?/[^\s/'\"(),]+(?=\s*(?:\n|$|[,'\"(]|Referenced|Reason|Expected))")


@dataclass(frozen=True)
class Hit:
    text: str
    start: int
    end: int

    def before(self, reach: int = _REACH) -> str:
        return self.text[max(0, self.start - reach) : self.start].rpartition(FENCE)[2]

    def after(self, reach: int = _REACH) -> str:
        return self.text[self.end : self.end + reach].partition(FENCE)[0]

    @property
    def lead(self) -> str:
        """The line, up to the phrase."""
        return self.before().rpartition("\n")[2]

    @property
    def line(self) -> str:
        rest = self.after(300).partition("\n")[0]
        return " ".join((self.lead[-300:] + self.text[self.start : self.end] + rest).split())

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

    def find(self, *phrases: str) -> list[Hit]:
        hits = []
        for phrase in phrases:
            needle = squeeze(phrase).encode()
            for at in self._occurrences(needle):
                hits.append(Hit(self.text, self._position(at), self._position(at + len(needle) - 1) + 1))
        return sorted(hits, key=lambda hit: hit.start)

    def _occurrences(self, needle: bytes) -> list[int]:
        found: list[int] = []
        low, high = 0, len(self._squeezed)
        while len(found) < MOST_HITS // 2:
            if (at := self._squeezed.find(needle, low)) < 0:
                return found
            found.append(at)
            low = at + len(needle)
        while (at := self._squeezed.rfind(needle, low, high)) >= 0:
            if len(found) == MOST_HITS:
                self.crowded = True
                break
            found.append(high := at)
        return found

    def _position(self, squeezed: int) -> int:
        chunk = bisect.bisect_right(self._starts, squeezed) - 1
        solid = (at for at in range(chunk * _CHUNK, len(self.text)) if self.text[at] not in " \t\n")
        return next(itertools.islice(solid, squeezed - self._starts[chunk], None))


def squeeze(text: str) -> str:
    return "".join(text.lower().split())


def last_file(text: str) -> str | None:
    """The name of the file that `text` ends with."""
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
    """The name of the file that `text` starts with."""
    found = _NEXT_WORD.match(text)
    assert found
    word, rest = found[1], text[found.end() :]
    while rest.startswith("\n") and not _NEXT_FIELD.match(rest, 1):
        if _WHOLE_NAME.search(word) and not (".so" in word and _NAME_GOES_ON.match(rest, 1)):
            break
        if not (more := re.match(r"[^\s'\"(),`]+", rest[1:])):
            break
        word, rest = word + more[0], rest[1 + more.end() :]
    if rest.startswith(" ") and "/" in word and not _WHOLE_NAME.search(word) and (more := _WITH_SPACES.match(rest)):
        word += more[0]
    return file_name(word.rstrip(":.;*")) or None


def _last_word(text: str) -> str:
    found = _LAST_WORD.match(text[::-1])
    return found[0][::-1] if found else ""
