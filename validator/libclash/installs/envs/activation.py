"""What a conda environment's activation does beyond PATH: its packages' scripts, and its stored variables."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from libclash.support.errors import FetchError

_SECONDS = 120
_SCRIPT_SUFFIX = ".bat" if sys.platform == "win32" else ".sh"
_DUMP = "import json, os, sys; json.dump(dict(os.environ), open(sys.argv[1], 'w'))"
_SET_BY_ANY_SHELL = frozenset({"_", "PWD", "OLDPWD", "SHLVL", "PROMPT", "LC_CTYPE", "__CF_USER_TEXT_ENCODING"})

Changes = Mapping[str, str | None]
"""Environment variables by name. None stands for one that is unset."""


def scripts(root: Path) -> list[Path]:
    return sorted((root / "etc/conda/activate.d").glob("*" + _SCRIPT_SUFFIX))


def activate(root: Path, python: Path, variables: Mapping[str, str]) -> Changes:
    """Activate a prefix in a shell that starts with these variables, and return what that changes."""
    has_stored_variables = (root / "conda-meta/state").is_file() or any((root / "etc/conda/env_vars.d").glob("*.json"))
    if not scripts(root) and not has_stored_variables:
        return {}
    with tempfile.TemporaryDirectory(prefix="libclash-", ignore_cleanup_errors=True) as name:
        after = _variables_after(root, python, variables, Path(name))
    names = (after.keys() | variables.keys()) - _SET_BY_ANY_SHELL
    return {name: after.get(name) for name in sorted(names) if after.get(name) != variables.get(name)}


def _variables_after(root: Path, python: Path, variables: Mapping[str, str], scratch: Path) -> dict[str, str]:
    dump = scratch / "variables.json"
    log = scratch / "log"
    command = _shell_command(root, [str(python), "-I", "-S", "-B", "-c", _DUMP, str(dump)], scratch)
    try:
        # A file takes the output, because a daemon that a script starts would hold a pipe open.
        with log.open("wb") as output:
            subprocess.run(
                command, env=variables, stdin=subprocess.DEVNULL, stdout=output, stderr=output, timeout=_SECONDS
            )
    except subprocess.TimeoutExpired:
        raise FetchError(f"the activation scripts of {root} did not end within {_SECONDS} s") from None
    except OSError as error:
        raise FetchError(f"cannot start {command[0]} to activate {root}: {error.strerror}") from error
    if not dump.is_file():
        last_words = log.read_text("utf-8", "replace").strip()[-500:] or "no message"
        raise FetchError(
            f"an activation script of {root} ended the shell, or left Python unable to start: {last_words}"
        )
    after: dict[str, str] = json.loads(dump.read_text("ascii"))
    return after


def _shell_command(root: Path, then: list[str], scratch: Path) -> list[str]:
    """Write a script that activates the prefix and then runs a command. Return the command that runs the script."""
    from rattler import shell

    kind = shell.Shell.cmd_exe if sys.platform == "win32" else shell.Shell.bash
    try:
        lines = shell.activate(root, shell.ActivationVariables(), kind).script.splitlines()
    except Exception as error:  # rattler's errors share no base class.
        raise FetchError(f"cannot activate {root}: {error}") from error
    script = scratch / f"activate{_SCRIPT_SUFFIX}"
    if sys.platform == "win32":
        script.write_text("\n".join([*lines, subprocess.list2cmdline(then)]), "utf-8")
        return [os.environ.get("COMSPEC", "cmd.exe"), "/d", "/c", str(script)]
    script.write_text("\n".join([*lines, shlex.join(then)]), "utf-8")
    return [shutil.which("bash") or "/bin/sh", str(script)]


def wrapped(root: Path, command: str) -> str:
    """Return a shell line that runs a command after the prefix's activation scripts.

    It names the scripts and not the values that they set, which can be secrets.
    """
    to_run = list(map(str, scripts(root)))
    if not to_run:
        return command
    if sys.platform == "win32":
        return " && ".join([f'set "CONDA_PREFIX={root}"', *(f'call "{script}"' for script in to_run), command])
    sourcing = 'for script in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do . "$script"; done; exec "$@"'
    return f"env CONDA_PREFIX={shlex.quote(str(root))} bash -c {shlex.quote(sourcing)} bash {command}"
