"""A module's top-level statements, with function and class bodies left unparsed until something calls them.

Parsing whole files takes longer than all else that a check does, and nearly all of the text is in those bodies.
"""

import ast
import functools
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

LARGEST_SOURCE = 16 << 20

# Runs to the next line that starts in column 0 outside a string. No branch can fail late, so it never backtracks far.
_STATEMENT = re.compile(
    r"""[^"'#\n\\]*(?:(?:\n(?![^\s#)\]}])|#[^\n]*|\\.?"""
    r'''|"""[^"\\]*(?:(?:\\.?|"(?!""))[^"\\]*)*(?:"""|\Z)|"[^"\\\n]*(?:\\.[^"\\\n]*)*"?'''
    r"""|'''[^'\\]*(?:(?:\\.?|'(?!''))[^'\\]*)*(?:'''|\Z)|'[^'\\\n]*(?:\\.[^'\\\n]*)*'?"""
    r""")[^"'#\n\\]*)*\n?""",
    re.DOTALL,
)
_DEFINITION = re.compile(r"(?:async +)?(def|class) +(\w+)")
_CONTINUES = re.compile(r"(?:else|elif|except|finally)\b")
_CAN_LOAD = re.compile(r"\bimport\b|DLL|[Ll]oad_?[Ll]ibrary")


@dataclass(frozen=True)
class Definition:
    name: str
    is_class: bool
    text: str
    lineno: int


@dataclass(frozen=True)
class Unreadable:
    """Source that could hold a load but does not parse."""

    lineno: int


Statement = ast.stmt | Definition | Unreadable


def parse(text: str) -> list[ast.stmt] | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(text).body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


@functools.lru_cache(maxsize=1024)
def outline(text: str) -> Sequence[Statement]:
    """Remembered, because `fix` reads the same source again when it checks its result."""
    definitions: list[Statement] = []
    others: list[tuple[int, str]] = []
    skeleton: list[str] = []
    line = 1
    for piece in _STATEMENT.findall(text):
        lines = piece.count("\n")
        if found := _DEFINITION.match(piece):
            definitions.append(Definition(found[2], found[1] == "class", piece, line))
        elif others and _CONTINUES.match(piece):
            others[-1] = others[-1][0], others[-1][1] + piece
        elif not piece.startswith("@"):
            others.append((line, piece))
        skeleton.append("\n" * lines if found or piece.startswith("@") else piece)
        line += lines
    if (statements := parse("".join(skeleton))) is not None:
        return sorted([*definitions, *statements], key=lambda statement: statement.lineno)
    if (statements := parse(text)) is not None:
        return list(statements)
    # Perhaps the syntax of a newer Python than ours: keep each statement that parses alone.
    for line, piece in others:
        if (statements := parse(piece)) is not None:
            definitions += [ast.increment_lineno(statement, line - 1) for statement in statements]
        elif _CAN_LOAD.search(piece):
            definitions.append(Unreadable(line))
    return sorted(definitions, key=lambda statement: statement.lineno)
