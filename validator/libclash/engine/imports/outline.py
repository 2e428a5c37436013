"""A module's top-level statements, with function and class bodies left unparsed until something calls them.

Parsing whole files takes longer than all else that a check does, and nearly all of the text is in those bodies.
"""

import ast
import re
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from libclash.engine.imports import lazy
from libclash.engine.imports.bulk import without_bulk

LARGEST_SOURCE = 16 << 20
MOST_PARSED = 512 << 10
"""The characters of one module's top level, or of one function or class, that are parsed. Each can cost 500 bytes."""

# No branch of these patterns can fail late, so they never backtrack far.
_PLAIN = r"""[^"'#\n\\]*+"""
_STRING_OR_COMMENT = (
    r"#[^\n]*+"
    r"""|\"\"\"[^"\\]*+(?:(?:\\.?|"(?!""))[^"\\]*+)*+(?:\"\"\"|\Z)|"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"?"""
    r"""|\'\'\'[^'\\]*+(?:(?:\\.?|'(?!''))[^'\\]*+)*+(?:\'\'\'|\Z)|'[^'\\\n]*+(?:\\.[^'\\\n]*+)*+'?"""
)


def _lines_while(goes_on: str) -> str:
    """Return a pattern that runs up to the first line, outside a string, which does not start with `goes_on`."""
    return rf"{_PLAIN}(?:(?:\n(?={goes_on})|\\.?|{_STRING_OR_COMMENT}){_PLAIN})*+"


_STATEMENT = re.compile(_lines_while(r"[\s#)\]}]|\Z") + r"\n?", re.DOTALL)
_METHOD = r"\n(?P<indent>[ \t]++)(?P<start>(?:async )?def (?P<name>\w++))" + _lines_while(
    r"(?P=indent)[ \t)\]}]|[ \t]*+[#\n]"
)
_METHOD_OR_STRING = re.compile(f"{_METHOD}|{_STRING_OR_COMMENT}", re.DOTALL)
_UNPARSED = "_libclash_unparsed"
_DEFINITION = re.compile(r"(?:async +)?(def|class) +(\w+)")
_CONTINUES = re.compile(r"(?:else|elif|except|finally)\b")
_CAN_LOAD = re.compile(r"\bimport\b|DLL|[Ll]oad_?[Ll]ibrary")


@dataclass(frozen=True)
class Definition:
    name: str
    is_class: bool
    text: str
    """With its decorators."""
    lineno: int
    header: int = 0
    """Where in the text the decorators end."""


@dataclass(frozen=True)
class Unreadable:
    """Source that is not parsed."""

    lineno: int
    can_load: bool = True
    why: str = "its source does not parse"


Statement = ast.stmt | Definition | Unreadable


class _Piece(NamedTuple):
    line: int
    text: str


def _size(text: str) -> int:
    return len(text) - text.count("\n")


def parse(text: str) -> list[ast.stmt] | None:
    text = without_bulk(text)
    if _size(text) > MOST_PARSED:
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return lazy.parse(text).body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def outline(text: str) -> Sequence[Statement]:
    """Return a module's top-level statements."""
    if len(text) > MOST_PARSED:
        text = without_bulk(text)
    definitions: list[Statement] = []
    others: list[_Piece] = []
    skeleton: list[str] = []
    decorators = ""
    line = 1
    for piece in _STATEMENT.findall(text):
        line_count = piece.count("\n")
        definition = _DEFINITION.match(piece)
        is_decorator = piece.startswith("@")
        if definition:
            first_line = line - decorators.count("\n")
            is_class = definition[1] == "class"
            name = unicodedata.normalize("NFKC", definition[2])
            definitions.append(Definition(name, is_class, decorators + piece, first_line, len(decorators)))
        elif others and _CONTINUES.match(piece):
            others[-1] = _Piece(others[-1].line, others[-1].text + piece)
        elif not is_decorator:
            others.append(_Piece(line, piece))
        skeleton.append("\n" * line_count if definition or is_decorator else piece)
        decorators = decorators + piece if is_decorator else ""
        line += line_count
    statements = parse("".join(skeleton))
    if statements is not None:
        return _in_order([*definitions, *statements])
    statements = parse(text)
    if statements is not None:
        return list(statements)
    return _in_order([*definitions, *_parse_each(others)])


class ClassOutline(NamedTuple):
    text: str
    """Each method is a stub on the same lines."""
    code: str
    """What runs when the class is defined, without the methods and the long strings."""
    methods: set[str]


def class_outline(text: str) -> ClassOutline:
    kept = []
    code = []
    methods = set()
    position = 0
    for found in _METHOD_OR_STRING.finditer(text):
        before = text[position : found.start()]
        position = found.end()
        piece = found[0]
        if found["name"]:
            methods.add(found["name"])
            line_ends = "\n" * (piece.count("\n") - 1)
            kept += [before, f"\n{found['indent']}{found['start']}({line_ends}): {_UNPARSED}"]
            code.append(before)
        else:
            kept += [before, piece]
            code += [before, "" if piece.startswith(('"""', "#")) else piece]
    return ClassOutline("".join(kept) + text[position:], "".join(code) + text[position:], methods)


def is_stub(node: ast.AST) -> bool:
    """Whether it is a method whose text `class_outline` has left out."""
    match node:
        case ast.FunctionDef(body=[ast.Expr(ast.Name(name))]) | ast.AsyncFunctionDef(body=[ast.Expr(ast.Name(name))]):
            return name == _UNPARSED
    return False


def parse_one(text: str, lineno: int) -> ast.stmt | None:
    """Parse the one statement that starts on this line of its file. It may be indented."""
    if not text.startswith((" ", "\t")):
        statements = parse("\n" * (lineno - 1) + text)
        return statements[0] if statements and len(statements) == 1 else None
    block = parse_one(f"if True:\n{text}", lineno - 1)
    return block.body[0] if isinstance(block, ast.If) else None


def _parse_each(pieces: list[_Piece]) -> Iterator[Statement]:
    """Keep each statement that parses alone: the source may be for a newer Python than ours, or very large.

    Statements that can load have an allowance of their own, so that generated ones cannot crowd them out.
    """
    allowances = {True: MOST_PARSED // 4, False: MOST_PARSED}
    has_left_out = set()
    for line, text in pieces:
        can_load = _CAN_LOAD.search(text) is not None
        if _size(text) > allowances[can_load]:
            if can_load not in has_left_out:
                has_left_out.add(can_load)
                yield Unreadable(line, can_load, "it has too much code at its top level to follow")
            continue
        allowances[can_load] -= _size(text)
        statements = parse(text)
        if statements is not None:
            yield from (ast.increment_lineno(statement, line - 1) for statement in statements)
        else:
            yield Unreadable(line, can_load)


def _in_order(statements: list[Statement]) -> list[Statement]:
    return sorted(statements, key=lambda statement: statement.lineno)


def bound_names(statement: Statement) -> Iterator[str]:
    """Yield the names that a statement may bind or delete in its own scope. `*` stands for a star import."""
    if isinstance(statement, Definition | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        yield statement.name
    elif isinstance(statement, ast.Import | ast.ImportFrom):
        yield from (alias.asname or alias.name.partition(".")[0] for alias in statement.names)
    elif isinstance(statement, ast.Assign):
        for target in statement.targets:
            yield from _target_names(target)
    elif not isinstance(statement, Unreadable | ast.Expr):
        yield from _names_bound_inside(statement)


def _names_bound_inside(node: ast.AST) -> Iterator[str]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield from bound_names(child)
        elif isinstance(child, ast.expr):
            yield from _target_names(child)
        else:
            # An `except` clause, a `case` and its patterns, or the item of a `with`.
            yield from filter(None, [getattr(child, "name", None), getattr(child, "rest", None)])
            yield from _names_bound_inside(child)


def _target_names(node: ast.expr) -> Iterator[str]:
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        yield node.id
    elif isinstance(node, ast.Tuple | ast.List) and not isinstance(node.ctx, ast.Load):
        for element in node.elts:
            yield from _target_names(element)
    elif isinstance(node, ast.Starred):
        yield from _target_names(node.value)
