"""Choosing the parts of a huge log that are worth parsing.

Parsing costs far more than listing words does. So the log is cut into blocks, and the words of each tell which known
messages and crash headings it may hold. The first and last blocks of each kind are kept, and the rest of the allowance
goes to their neighbours and to the log's two ends.
"""

import functools
import re
import string
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import AnyStr

from libclash.commands.triage import formats, objc_classes, windows_messages
from libclash.commands.triage.cleaning import FENCE
from libclash.knowledge.failures import loaders, tables

_ALWAYS_READ = 512 * 1024
_SHARE_READ = 50  # Of a larger log, one part in so many is read as well.
_BLOCK = 8 * 1024
_KEPT_OF_A_KIND = 2
# A fence keeps two parts from being read as one run. Its length keeps UTF-16 and UTF-32 in step.
_GAP = f"\n\n{FENCE}\n\n\n"
_COLOUR = re.compile(rb"\x1b\[[0-9;]*m")
_WORD_BYTES = (string.ascii_letters + string.digits).encode()
_TO_WORDS = bytes(byte if byte in _WORD_BYTES else ord(" ") for byte in range(256)).lower()
# A message that was raised is another kind than the same one as a warning.
_RAISED = frozenset({b"importerror", b"oserror", b"runtimeerror", b"valueerror", b"traceback", b"fatal"})


def shorten(log: AnyStr) -> AnyStr:
    """Return the log itself, or, of a huge one, the parts that may show a failure."""
    allowance = (_ALWAYS_READ + len(log) // _SHARE_READ) // _BLOCK
    count = -(-len(log) // _BLOCK)
    if count <= allowance:
        return log
    gap = _GAP if isinstance(log, str) else _GAP.encode()
    pieces: list[AnyStr] = []
    previous = -1
    for block in sorted(_best_blocks(_telling_blocks(log, count), count)[:allowance]):
        if block != previous + 1:
            pieces.append(gap)
        pieces.append(log[_edge(log, block) : _edge(log, block + 1)])
        previous = block
    return log[:0].join(pieces)


def _edge(log: AnyStr, block: int) -> int:
    """Return where a block begins, which is never inside a character."""
    start = block * _BLOCK
    if isinstance(log, bytes):
        for at in range(start, min(start + 256, len(log)), 4):
            if log[at] & 0xC0 != 0x80:
                return at
    return start


def _telling_blocks(log: AnyStr, count: int) -> set[int]:
    """Return the first and last blocks that hold each kind of sign."""
    signs = _signs()
    vocabulary = _RAISED.union(*signs)
    blocks_by_words: dict[frozenset[bytes], list[int]] = defaultdict(list)
    for block in range(count):
        # Blocks overlap, so that no phrase is cut in two.
        text = log[block * _BLOCK : (block + 1) * _BLOCK + 128]
        blocks_by_words[vocabulary.intersection(_words(text))].append(block)
    blocks_by_kind: dict[tuple[frozenset[bytes], frozenset[bytes]], list[int]] = defaultdict(list)
    for words, blocks in blocks_by_words.items():
        for sign in signs:
            if sign <= words:
                blocks_by_kind[sign, words & _RAISED] += _ends(blocks)
    return {block for blocks in blocks_by_kind.values() for block in _ends(sorted(set(blocks)))}


def _ends(blocks: list[int]) -> list[int]:
    return blocks[:_KEPT_OF_A_KIND] + blocks[-_KEPT_OF_A_KIND:]


def _best_blocks(telling: set[int], count: int) -> list[int]:
    """Return all blocks: the nearer to a telling one or to an end of the log the earlier, and then the last first."""
    centres = telling | {0, count - 1}
    distances = [count] * count
    for sweep in (range(count), reversed(range(count))):
        distance = count
        for block in sweep:
            distance = 0 if block in centres else distance + 1
            distances[block] = min(distances[block], distance)
    return sorted(range(count), key=lambda block: (distances[block], -block))


def _words(text: str | bytes) -> list[bytes]:
    if isinstance(text, str):
        text = text.encode("ascii", "replace")
    if b"\x1b" in text:
        text = _COLOUR.sub(b"", text)
    # Without its zero bytes, ASCII in UTF-16 is ASCII.
    return text.replace(b"\\n", b" ").translate(_TO_WORDS, b"\0").split()


@functools.cache
def _signs() -> frozenset[frozenset[bytes]]:
    """Return the words of each phrase that a failure may show."""
    signs = set()
    for phrase in _phrases():
        words = _words(phrase)
        if len(words) > 3:
            words.pop()  # A long phrase may end in the middle of a word.
        signs.add(frozenset(words))
    return frozenset(signs)


def _phrases() -> Iterator[str]:
    groups: list[Iterable[str]] = [row.phrases for row in tables.known_messages().values()]
    groups += [loaders.DYLD_STARTS, loaders.SIGNATURE_KILLS, *loaders.DYLD_REASONS.values()]
    groups += [formats.HEADINGS, windows_messages.PHRASES, [objc_classes.PHRASE]]
    for group in groups:
        yield from group
