"""A Python for uv that answers questions about itself, and can run nothing.

uv builds with the executable that its interpreter names. This one names a file that does not exist, so no setting,
file or variable can make uv run a build back end.
"""

import json
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

# uv asks with `python -I -B -c QUERY`, and reads JSON. Its own query is run, so the answer suits any release of uv.
_ANSWER = """
import contextlib, io, json, os, sys

if sys.argv[1:4] != ["-I", "-B", "-c"]:
    sys.exit("this Python runs nothing")
with contextlib.redirect_stdout(io.StringIO()) as output:
    exec(sys.argv[4], {})
answer = json.loads(output.getvalue())
with open(os.path.join(os.path.dirname(__file__), "description.json"), encoding="utf-8") as file:
    description = json.load(file)
description["markers"] = answer["markers"] | description.get("markers", {})
print(json.dumps(answer | description))
"""


def write(folder: Path, description: Mapping[str, object] | None = None) -> Path:
    """Write the interpreter into an empty folder, and return its path. `description` replaces parts of its answer."""
    absent = str(folder / "absent" / "python")
    answer = {**(description or {}), "sys_executable": absent, "sys_base_executable": absent}
    (folder / "description.json").write_text(json.dumps(answer), encoding="utf-8")
    script = folder / "answer.py"
    script.write_text(_ANSWER, encoding="utf-8")
    command = [sys.executable, "-I", "-S", "-B", str(script)]
    if sys.platform == "win32":
        launcher = folder / "python.bat"
        launcher.write_text("@" + " ".join(f'"{word}"' for word in command) + " %*\n", encoding="utf-8")
    else:
        launcher = folder / "python"
        launcher.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n', encoding="utf-8")
        launcher.chmod(0o700)
    return launcher
