"""The C++ classes that a binary names in its run-time type information, and those that it seems to give to Python."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_MOST_NAMES = 1 << 15
_WORD = re.compile(rb"\0(\w{3,200})(?=\0)")
_LOWER_CASE_WORD = re.compile(r"[a-z_][a-z0-9_]{2,30}")
_ITANIUM_PART = re.compile(r"[1-9]\d{0,2}")
_MICROSOFT_TYPE = re.compile(rb"\.\?A(?:[UV]|W4)((?:\w{1,100}@){1,8})@\0")


class TypeNames(NamedTuple):
    classes: list[str]
    """Each as `space::Name`. Templates are left out."""
    bound_classes: list[str]
    """Those for which some string could be the name in Python."""
    lower_case_words: list[str]


def read(chunks: Iterable[bytes]) -> TypeNames:
    """Search the parts of a file that hold its constants."""
    words: set[bytes] = set()
    types: set[tuple[str, ...]] = set()
    for chunk in chunks:
        words.update(_WORD.findall(b"\0" + chunk))
        for name in _MICROSOFT_TYPE.findall(chunk):
            types.add(tuple(reversed(name.decode().split("@")[:-1])))
    other_words = []
    for word in map(bytes.decode, words):
        parts = itanium_parts(word)
        if parts:
            types.add(parts)
        else:
            other_words.append(word)
    python_names = {name for word in other_words for name in _unprefixed(word)}
    return TypeNames(
        _first("::".join(parts) for parts in types),
        _first("::".join(parts) for parts in types if parts[-1] in python_names),
        _first(filter(_LOWER_CASE_WORD.fullmatch, other_words)),
    )


def _first(names: Iterable[str]) -> list[str]:
    return sorted(names)[:_MOST_NAMES]


def _unprefixed(word: str) -> Iterator[str]:
    """Yield a Python name, and what is left of it without each prefix that a binding may have added."""
    yield word
    yield word.removeprefix("Py")
    while "_" in word:
        word = word.partition("_")[2]
        yield word


def itanium_parts(word: str) -> tuple[str, ...]:
    """Return the scopes and the name of a mangled class that is no template. For any other word, return nothing."""
    is_nested = word.startswith("N") and word.endswith("E")
    rest = word[1:-1] if is_nested else word
    parts = []
    while rest:
        length = _ITANIUM_PART.match(rest)
        if length is None:
            return ()
        end = length.end() + int(length[0])
        if end > len(rest):
            return ()
        parts.append(rest[length.end() : end])
        rest = rest[end:]
    return tuple(parts) if is_nested == (len(parts) > 1) else ()
