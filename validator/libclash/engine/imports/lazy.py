"""Python 3.15's `lazy import`, which the Python that runs libclash may not parse.

Such an import runs when its name is first used, which may be never. So it is read as a guarded one: its names are known
and its loads are seen, but its failure stops nothing.
"""

import ast
import re

_KEYWORD = re.compile(r"^([ \t]*)lazy[ \t]+(?=(?:import|from)\b)")


def parse(text: str) -> ast.Module:
    """Parse source as `ast.parse` does, with each lazy import in a `try` that catches everything."""
    if "lazy " not in text:
        return ast.parse(text)
    lines = text.split("\n")
    lazy_lines = {number for number, line in enumerate(lines, 1) if _KEYWORD.match(line)}
    if not lazy_lines:
        return ast.parse(text)
    tree = ast.parse("\n".join(_KEYWORD.sub(r"\1", line) for line in lines))
    _Guard(lazy_lines).visit(tree)
    return tree


class _Guard(ast.NodeTransformer):
    def __init__(self, lazy_lines: set[int]) -> None:
        self._lazy_lines = lazy_lines

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.expr):
            return node
        if not isinstance(node, ast.Import | ast.ImportFrom) or node.lineno not in self._lazy_lines:
            return self.generic_visit(node)
        handler = ast.ExceptHandler(type=None, name=None, body=[ast.Pass()])
        guarded = ast.Try(body=[node], handlers=[handler], orelse=[], finalbody=[])
        return ast.fix_missing_locations(ast.copy_location(guarded, node))
