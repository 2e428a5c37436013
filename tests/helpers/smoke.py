"""Small packages and reports for the tests of `smoke`."""

import os
from pathlib import Path

from helpers import packages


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
