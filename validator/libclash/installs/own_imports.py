"""The modules that a project's own source imports."""

import ast
import contextlib
import itertools
import warnings
from collections.abc import Iterator
from pathlib import Path

from libclash.knowledge import wants

_MOST_FILES = 2000
_LARGEST_FILE = 1 << 20
_FOR_TOOLS = ("tasks", "build", "hatch_build")
"""Files in a project's folder that its development tools import."""


def source_roots(project_file: Path) -> list[Path]:
    """Return the folders in which a project's modules lie, as a rule."""
    folder = project_file.absolute().parent
    return [folder / "src", folder]


def own_imports(project_file: Path) -> list[tuple[str, str | None]]:
    """Return what the project imports whenever its modules run, less its own modules, in the order of the source.

    `import a.b` gives ("a.b", None), and `from a import b` gives ("a", "b"). A script is a project of one file.
    """
    roots = source_roots(project_file)
    own_names = {entry.stem for root in roots for entry in _entries(root) if _is_module(entry)}
    files = [project_file] if project_file.suffix == ".py" else (file for root in roots for file in _source_files(root))
    found = (each for file in itertools.islice(files, _MOST_FILES) for each in _imports_in(file))
    return list(dict.fromkeys(each for each in found if each[0].partition(".")[0] not in own_names))


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


def _is_module(entry: Path) -> bool:
    with contextlib.suppress(OSError):
        return entry.is_file() if entry.suffix == ".py" else (entry / "__init__.py").is_file()
    return False


def _source_files(folder: Path) -> Iterator[Path]:
    """Yield the modules of a folder and of its packages, less tests and those that are named for one system."""
    for entry in filter(_is_module, _entries(folder)):
        words = entry.stem.split("_")
        is_for_one_system = any(known.fullmatch(word) for known in wants.SYSTEM_WORDS.values() for word in words)
        is_left_out = entry.stem != "__main__" and (
            wants.NOT_FOR_USERS.fullmatch(entry.stem) or entry.stem in _FOR_TOOLS
        )
        if is_for_one_system or is_left_out:
            continue
        if entry.suffix == ".py":
            yield entry
        elif not entry.is_symlink():
            yield from _source_files(entry)


def _imports_in(file: Path) -> Iterator[tuple[str, str | None]]:
    """Imports under `if`, `try` or `def` may never run, and are left out."""
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(file.read_bytes()).body if file.stat().st_size <= _LARGEST_FILE else []
    except (OSError, SyntaxError, ValueError, RecursionError):
        return
    for statement in body:
        if isinstance(statement, ast.Import):
            yield from ((alias.name, None) for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom) and statement.module and not statement.level:
            yield from ((statement.module, alias.name) for alias in statement.names)
