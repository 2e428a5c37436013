"""A Python for uv that says it is the target's, and can run nothing.

uv builds with the executable that its interpreter names. This one names a file that does not exist, so no setting,
file or variable can make uv run a build back end.
"""

import json
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

from libclash.installs.resolve import systems
from libclash.model.install_set import Target
from libclash.model.platforms import OS
from libclash.model.pythons import Implementation
from libclash.packages.sources.python_metadata import NEWEST_PATCH, marker_environment

_PYPY_RELEASE = "7.3.99"
_GRAALPY_RELEASES: dict[tuple[int, ...], str] = {(3, 10): "24.0.0", (3, 11): "24.2.0"}
_NEWEST_GRAALPY = "25.0.0"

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


def describe(target: Target, system: Mapping[str, str] = {}, patch: int = NEWEST_PATCH) -> dict[str, object]:
    """Return the parts of an answer from which uv works out markers and wheel tags."""
    platform, python = target.platform, target.python
    markers = marker_environment(target, patch)
    del markers["extra"]
    # Their ABI tags hold their own release.
    if python.implementation is Implementation.PYPY:
        markers["implementation_version"] = _PYPY_RELEASE
    elif python.implementation is Implementation.GRAALPY:
        markers["implementation_version"] = _GRAALPY_RELEASES.get(python.version, _NEWEST_GRAALPY)
    names = {OS.MACOS: "macos", OS.WINDOWS: "windows", OS.LINUX: "musllinux" if platform.musl else "manylinux"}
    version = dict(zip(("major", "minor"), systems.os_version(platform, system), strict=False))
    machine = {"os": {"name": names[platform.os], **version}, "arch": systems.wheel_machine(platform)}
    return {
        **machine,
        "platform": machine,  # Where older releases of uv look.
        "markers": markers,
        "manylinux_compatible": platform.os is OS.LINUX,
        "gil_disabled": python.free_threaded,
        "debug_enabled": False,
        "pointer_size": "32" if platform.machine in ("x86", "armv7l") else "64",
    }


def write(folder: Path, description: Mapping[str, object]) -> Path:
    """Write the interpreter into a folder, and return its path. `description` replaces parts of its answer."""
    absent = str(folder / "absent" / "python")
    answer = {**description, "sys_executable": absent, "sys_base_executable": absent}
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
