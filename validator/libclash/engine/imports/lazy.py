"""Python 3.15's `lazy import`, which the Python that runs libclash may not parse.

Such an import runs when its name is first used, which may be never. So it is read as an import under an unknown test:
its loads are seen, and are possible.
"""

import ast
import re

_GRAMMAR = (3, 11)
"""That of the oldest Python that runs libclash, so that every Python reads the same statements."""
_KEYWORD = re.compile(r"^([ \t]*)lazy[ \t]+(?=(?:import|from)\b)")


def parse(text: str) -> ast.Module:
    """Parse source as `ast.parse` does, with each lazy import under an unknown test."""
    if "lazy " not in text:
        return ast.parse(text, feature_version=_GRAMMAR)
    lines = text.split("\n")
    lazy_lines = {number for number, line in enumerate(lines, 1) if _KEYWORD.match(line)}
    if not lazy_lines:
        return ast.parse(text, feature_version=_GRAMMAR)
    tree = ast.parse("\n".join(_KEYWORD.sub(r"\1", line) for line in lines), feature_version=_GRAMMAR)
    _MakePossible(lazy_lines).visit(tree)
    return tree


class _MakePossible(ast.NodeTransformer):
    def __init__(self, lazy_lines: set[int]) -> None:
        self._lazy_lines = lazy_lines

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.expr):
            return node
        if not isinstance(node, ast.Import | ast.ImportFrom) or node.lineno not in self._lazy_lines:
            return self.generic_visit(node)
        possible = ast.If(test=ast.Name("_libclash_unknown", ast.Load()), body=[node], orelse=[])
        return ast.fix_missing_locations(ast.copy_location(possible, node))
