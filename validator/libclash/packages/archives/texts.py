"""The text files that a package's facts keep, compressed together."""

import functools
import re

import msgspec

from libclash.support.zstandard import zstd

LARGEST_TEXT = 64 << 20
_BLOCK_SIZE = 512 << 10
_FAST = 1
_METADATA = re.compile(
    r"(.*\.dist-info/(METADATA|WHEEL|RECORD|entry_points\.txt)|.*\.pth"
    r"|info/(index\.json|paths\.json|run_exports\.json|has_prefix|recipe/(meta|recipe|rendered_recipe)\.yaml))"
)
_QUOTES = b'"""'
# Signs that a triple quote may stand inside another string, where it opens nothing.
_STRAY_QUOTES = (b'\'"""', b'\\"""', b'""""')
_BEFORE_DOCSTRING = re.compile(rb":\r?\n[ \t]+[rRuU]?\Z")
_COMMENT_LINE = re.compile(rb"\n *#[^\n\"']*(?=\n)")


class Texts(msgspec.Struct):
    blocks: list[bytes]
    places: dict[str, tuple[int, int, int]]
    """Member name -> the number of its block, and its start and end in there."""

    def get(self, name: str) -> bytes | None:
        place = self.places.get(name)
        if place is None:
            return None
        number, start, end = place
        return _decompressed(self.blocks[number])[start:end]


@functools.lru_cache(maxsize=16)
def _decompressed(block: bytes) -> bytes:
    """Imports stay near each other in an archive, so the same blocks are asked for again and again."""
    return zstd.ZstdDecompressor().decompress(block, _BLOCK_SIZE + LARGEST_TEXT)


class TextsBuilder:
    def __init__(self, earlier: Texts | None = None) -> None:
        """The texts of an `earlier` form of the package can be taken over without compressing them again."""
        self._earlier = earlier or Texts([], {})
        self._texts = Texts(list(self._earlier.blocks), {})
        self._block = bytearray()

    def add(self, name: str, content: bytes) -> None:
        if name.endswith(".py"):
            content = without_prose(content)
        start = len(self._block)
        self._block += content
        self._texts.places[name] = (len(self._texts.blocks), start, len(self._block))
        if len(self._block) >= _BLOCK_SIZE:
            self._end_block()

    def take_over(self, name: str) -> None:
        self._texts.places[name] = self._earlier.places[name]

    def add_again(self, name: str, original: str) -> None:
        """Give a text that is kept a second name, as a hard link does."""
        if original in self._texts.places and name.endswith(".py") == original.endswith(".py"):
            self._texts.places[name] = self._texts.places[original]

    def finish(self) -> Texts:
        self._end_block()
        return self._texts

    def _end_block(self) -> None:
        self._texts.blocks.append(zstd.compress(self._block, _FAST))
        self._block = bytearray()


def is_kept(name: str, size: int) -> bool:
    """Whether judging may read this member. Test suites are large, and no import reaches into them."""
    if size > LARGEST_TEXT:
        return False
    if name.endswith(".py"):
        return not is_in_test_suite(name)
    return bool(_METADATA.fullmatch(name))


def is_in_test_suite(name: str) -> bool:
    return "/tests/" in name and not name.endswith("/__init__.py")


def without_prose(source: bytes) -> bytes:
    """Return Python source with its docstrings and comment lines emptied. Every other line keeps its number.

    Prose is a third of the source of large packages, and import evaluation never needs it.
    """
    # Cut at the triple quotes, code and strings take turns.
    pieces = source.split(_QUOTES)
    if len(pieces) % 2 == 0 or any(stray in source for stray in _STRAY_QUOTES):
        return source
    for index in range(1, len(pieces), 2):
        code_before = pieces[index - 1]
        opens_the_file = index == 1 and len(code_before) <= 1
        if opens_the_file or _BEFORE_DOCSTRING.search(code_before, max(0, len(code_before) - 40)):
            pieces[index] = b"\n" * pieces[index].count(b"\n")
    return _COMMENT_LINE.sub(b"\n", _QUOTES.join(pieces))
