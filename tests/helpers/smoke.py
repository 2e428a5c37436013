"""Small packages and reports for the tests of `smoke`."""

import os
from pathlib import Path

from helpers import native, packages


def module_wheel(folder, name="demo", version="1.0", requires=(), **modules):
    """A pure wheel. Each keyword is a top-level module with its source."""
    files = {f"{module}.py": source for module, source in (modules or {name: ""}).items()}
    return packages.wheel(folder, name, files, tag="py3-none-any", version=version, requires=requires)


def outcomes(document):
    return {(run["environment"], ",".join(run["imports"])): run["outcome"] for run in document["runs"]}


def snapshot(root):
    statuses = {Path(folder, name): None for folder, _, names in os.walk(root) for name in names}
    return {path: (path.lstat().st_size, path.lstat().st_mtime_ns) for path in statuses}


def is_alive(pid):
    """A process that has ended but that nobody has waited for counts as dead."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def package_wheel(folder, files, tag="cp311-cp311-linux_x86_64", **options):
    """A wheel of the package `demo`, with these files in it."""
    members = {f"demo/{name}": content for name, content in {"__init__.py": "", **files}.items()}
    return packages.wheel(folder, "demo", members, tag, **options)


def extension_source(name, statement=""):
    """An extension module that needs no header, and runs a statement as it starts."""
    return f"""
        void *PyModule_Create2(void *, int);
        static struct {{ long long head[5]; const char *name, *doc; long long size; void *rest[5]; }} module =
            {{{{1}}, "{name}", 0, -1}};
        void *PyInit_{name}(void) {{ {statement} return PyModule_Create2(&module, 1013); }}
    """


def extension(folder, name, statement="", **options):
    return native.elf(folder / f"{name}.so", extension_source(name, statement), **options)
