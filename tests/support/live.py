"""What a real process maps, to compare with the model."""

import os
import subprocess

_MAPS = """
code = [line.split(None, 5) for line in open("/proc/self/maps")]
print("\\nMAPS", *(f[5].strip() for f in code if len(f) == 6 and "x" in f[1]), sep="\\n")
"""


def mapped(prefix, imports):
    """The files of the prefix that are mapped as code after the imports, or None if the imports fail."""
    code = f"import {', '.join(imports)}\n{_MAPS}"
    done = subprocess.run([prefix / "bin/python", "-I", "-B", "-c", code], capture_output=True, text=True, timeout=300)
    if done.returncode:
        return None
    root = os.path.realpath(prefix) + "/"
    return {path.removeprefix(root) for path in done.stdout.rpartition("MAPS")[2].splitlines() if path.startswith(root)}


def compare(prefix, orders):
    """Yield each order of a report with the libraries inside the prefix that are predicted, and those mapped."""
    for order in orders:
        yield order, {path for path in order["loaded"] if not path.startswith("/")}, mapped(prefix, order["imports"])
