"""What a top-level statement relies on: the names that it reads, and the statements that gave them their values."""

import ast
import re
from typing import NamedTuple

from libclash.engine.imports import outline
from libclash.engine.imports.outline import Definition, Statement, Unreadable

_WORD = re.compile(r"[^\W\d]\w*")


class Reliance(NamedTuple):
    names: set[str]
    lines: set[int]
    """Where those statements start, and the statement itself."""


def of_statement(source: str, line: int) -> Reliance:
    """It may list too much, and never too little."""
    found = Reliance(set(), set())
    earlier = [statement for statement in outline.outline(source) if statement.lineno <= line]
    count = -1
    # A function can read a name that is bound after its definition.
    while count != len(found.lines):
        count = len(found.lines)
        for statement in reversed(earlier):
            if statement.lineno == line or not found.names.isdisjoint(outline.bound_names(statement)):
                found.lines.add(statement.lineno)
                found.names.update(_names_in(statement))
    return found


def _names_in(statement: Statement) -> list[str]:
    if isinstance(statement, Definition):
        return _WORD.findall(statement.text)
    if isinstance(statement, Unreadable):
        return []
    return [node.id for node in ast.walk(statement) if isinstance(node, ast.Name)]
