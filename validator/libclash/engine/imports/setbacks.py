"""What a module has looked for in vain. If it then raises, that is the reason."""

import re
from dataclasses import dataclass, field

from libclash.engine.imports.events import Import, OpenLibrary, Raise

_LIBRARY_NAME = re.compile(r"\.(so|dylib|dll|pyd)(\.\d+)*\*?$")


def is_library_name(path: str) -> bool:
    return bool(_LIBRARY_NAME.search(path))


@dataclass
class Setbacks:
    absent_modules: list[Import] = field(default_factory=list)
    """Imports of modules that are not there, which a `try` caught."""
    absent_libraries: list[str] = field(default_factory=list)
    """Absolute paths, or patterns, at which it found no library."""
    found_a_library: bool = False
    failed_loads: list[Import | OpenLibrary] = field(default_factory=list)
    """In a rehearsal of failure, the loads that were made to fail."""
    guessed: bool = False
    """A test was unknown, so values such as a library's name may come from the wrong branch."""
    guessed_texts: frozenset[str] = frozenset()
    """The string literals in the branches that were taken on a guess."""

    def __bool__(self) -> bool:
        return bool(self.absent_modules or self.fruitless_search() or self.failed_loads)

    def copy(self) -> "Setbacks":
        return Setbacks(
            list(self.absent_modules),
            list(self.absent_libraries),
            self.found_a_library,
            list(self.failed_loads),
            self.guessed,
            self.guessed_texts,
        )

    def note_probe(self, path: str, *, is_there: bool) -> None:
        """Note the answer of a call such as `os.path.isfile`."""
        if not is_library_name(path):
            return
        if is_there:
            self.found_a_library = True
        else:
            self.absent_libraries.append(path)

    def fruitless_search(self) -> list[str]:
        return [] if self.found_a_library else self.absent_libraries

    def raising(self, line: int) -> Raise:
        """Return the event of a module that raises here for certain."""
        return Raise(line, True, list(self.absent_modules), list(self.fruitless_search()), self.guessed)
