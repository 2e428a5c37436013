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
    parts, rest = leading_class(word)
    return () if rest else parts


def leading_class(mangled: str) -> tuple[tuple[str, ...], str]:
    """Return the scopes and the name of the class that a mangled text starts with, and the rest of the text."""
    if not mangled.startswith("N"):
        name, rest = _leading_name(mangled)
        return ((name,) if name else ()), rest
    parts = []
    name, rest = _leading_name(mangled[1:])
    while name:
        parts.append(name)
        name, rest = _leading_name(rest)
    if len(parts) < 2 or not rest.startswith("E"):
        return (), mangled
    return tuple(parts), rest[1:]


def _leading_name(mangled: str) -> tuple[str, str]:
    """A name is mangled as its length and its letters. Return it, or an empty string, and the rest of the text."""
    length = _ITANIUM_PART.match(mangled)
    if length is None:
        return "", mangled
    end = length.end() + int(length[0])
    if end > len(mangled):
        return "", mangled
    return mangled[length.end() : end], mangled[end:]
