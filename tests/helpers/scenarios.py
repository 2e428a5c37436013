"""Small packages whose fate under a loader is known, in a form that both the model and a real Python can be given.

A scenario is a function that builds files in a Package, and returns whether each `__init__.py` would import.
"""

import libclash
from helpers import packages

_PRELUDE = """import ctypes, os, sys
here = os.path.dirname(os.path.abspath(__file__))
"""
_MODULE = """
void *PyModule_Create2(void *, int);
static struct { long long references; void *type, *init; long long index; void *copy; const char *name, *doc;
                long long size; void *rest[5]; } definition = {1LL << 20, 0, 0, 0, 0, "%s", 0, -1};
EXPORT void *PyInit_%s(void) { return PyModule_Create2(&definition, 3); }
"""
DEFINES = "EXPORT int answer(void) { return 42; }"
CALLS = "int answer(void); EXPORT int ask(void) { return answer(); }"


def module_source(name):
    """An empty module for the stable ABI of a 64-bit CPython. It needs no header, so any host can compile it."""
    return _MODULE % (name, name)


def opens(file, arguments=""):
    return f"ctypes.CDLL(os.path.join(here, {file!r}), {arguments})\n"


class Package:
    """What lies in `pkg/` is shipped. What lies in `elsewhere/` only serves the linker."""

    tag = ""
    after_import = ""

    def __init__(self, root):
        self.root = root
        (root / "pkg").mkdir()

    def _write_init(self, code):
        (self.root / "pkg/__init__.py").write_text(_PRELUDE + code)

    def check(self, code, *others):
        self._write_init(code)
        shipped = [path for path in (self.root / "pkg").rglob("*") if path.is_file() and path.suffix != ".lib"]
        files = {path.relative_to(self.root).as_posix(): path for path in shipped}
        return libclash.check([packages.wheel(self.root, "pkg", files, self.tag), *others], orders="pkg")

    def is_predicted_to_import(self, code):
        (order,) = self.check(code).orders
        return order.verdict != "fails"

    def imports(self, code, python):
        self._write_init(code)
        done = python("import pkg\n" + self.after_import, self.root)
        assert not done.returncode or any(error in done.stderr for error in _LOAD_ERRORS), done.stderr
        return not done.returncode


_LOAD_ERRORS = ("ImportError", "OSError", "FileNotFoundError")
