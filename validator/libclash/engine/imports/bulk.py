"""Taking generated data out of Python source. Parsing a table costs hundreds of bytes for each byte of it."""

import re
from collections.abc import Iterator

LARGEST_LITERAL = 64 << 10
_ESCAPES = ("\\\\", '\\"', "\\'", "\\\n")
# With the escapes masked, no pattern needs a repeated group, for which `re` would keep a stack as long as the text.
_TOKEN = re.compile(r"""[][(){}]|#[^\n]*|\"\"\".*?\"\"\"|'''.*?'''|"[^"\n]*"|'[^'\n]*'""", re.DOTALL)
_NAMES_TO_IMPORT = re.compile(r"\bimport\s*\Z")
_MAY_LOAD = re.compile(r"(?:DLL|[Ll]oad_?[Ll]ibrary\w*|dlopen|import_module|__import__|add_dll_directory)\(")
_UNKNOWN_ITEMS = "*_libclash_unknown,"
_STRING_START = 5000
"""More than any string that is evaluated, so that a shortened one cannot pass for a name."""


def without_bulk(source: str) -> str:
    """Return the source with the content of each huge bracket unknown, and each huge string short. Lines stay put."""
    if len(source) <= LARGEST_LITERAL:
        return source
    kept = []
    position = 0
    for start, end, replacement in _replacements(source):
        kept += [source[position:start], replacement]
        position = end
    return "".join([*kept, source[position:]])


def _replacements(source: str) -> Iterator[tuple[int, int, str]]:
    masked = source
    for escape in _ESCAPES:
        masked = masked.replace(escape, "__")
    depth = 0
    content_start = 0
    for token in _TOKEN.finditer(masked):
        start, end = token.span()
        first = masked[start]
        if first in "([{":
            if depth == 0:
                content_start = end
            depth += 1
        elif first in ")]}" and depth:
            depth -= 1
            if depth == 0 and start - content_start > LARGEST_LITERAL and _is_data(source, content_start, start):
                yield content_start, start, _UNKNOWN_ITEMS + "\n" * source.count("\n", content_start, start)
        elif first != "#" and depth == 0 and end - start > LARGEST_LITERAL:
            yield start, end, '"""' + " " * _STRING_START + "\n" * source.count("\n", start, end) + '"""'


def _is_data(source: str, start: int, end: int) -> bool:
    before_bracket = source[max(0, start - 40) : start - 1]
    return not _NAMES_TO_IMPORT.search(before_bracket) and not _MAY_LOAD.search(source, start, end)
