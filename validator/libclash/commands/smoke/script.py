"""What one process is to do, and the shell line that does the same."""

import os
import shlex
import subprocess
import sys
from dataclasses import dataclass

from libclash.installs.envs import activation
from libclash.installs.envs.make import Installed
from libclash.knowledge.runtimes import MASKING_VARIABLE
from libclash.model.request import Imports

OWN_CODE = "--run"
_THREAD_COUNTS = (
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "BLIS_NUM_THREADS"),
    *("VECLIB_MAXIMUM_THREADS", "NUMBA_NUM_THREADS"),
)
_REMOVED = (MASKING_VARIABLE, "OMP_THREAD_LIMIT", "OMP_DYNAMIC", "MKL_DOMAIN_NUM_THREADS")


@dataclass(frozen=True)
class ScriptStep:
    label: str
    code: str
    may_raise: bool = False
    """An exception here ends the run, as a pass."""
    is_import: bool = False


START = ScriptStep("the start of Python", "")
EXIT = ScriptStep("the exit of Python", "")


def importing(module: str) -> ScriptStep:
    return ScriptStep(f"import {module}", f"import {module}", is_import=True)


@dataclass(frozen=True)
class Script:
    imports: Imports
    work: tuple[ScriptStep, ...] = ()
    threads: int = 2
    sweep: tuple[str, ...] = ()
    """Modules to import at the end. An exception in one is noted, and does not end the run."""

    @property
    def steps(self) -> tuple[ScriptStep, ...]:
        return (*map(importing, self.imports), *self.work)

    def variables(self, environment: Installed) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if name not in _REMOVED}
        changed = inherited | environment.variables() | dict(environment.activated) | environment.launcher.variables()
        activated = {name: value for name, value in changed.items() if value is not None}
        threads = dict.fromkeys(_THREAD_COUNTS, str(self.threads))
        # MKL would otherwise use one thread on a machine with one physical core.
        return activated | threads | {"MKL_DYNAMIC": "FALSE"}

    def reproducer(self, environment: Installed) -> str:
        """Return a shell command that does what the script does."""
        line = self._command_line(environment)
        return line if environment.launcher.emulator else activation.wrapped(environment.root, line)

    def _command_line(self, environment: Installed) -> str:
        command = environment.launcher.command([str(environment.python), "-I", "-c", self._as_one_line(environment)])
        unset = [name for name in (*_REMOVED, *_THREAD_COUNTS[1:]) if name in os.environ]
        unset = [name for name in unset if name in _THREAD_COUNTS or name not in environment.activated]
        chosen = [f"OMP_NUM_THREADS={self.threads}", "MKL_DYNAMIC=FALSE"]
        chosen += [f"{name}={shlex.quote(value)}" for name, value in environment.launcher.variables().items()]
        if sys.platform == "win32":
            settings = [*(f"{name}=" for name in unset), *chosen]
            return " && ".join([*(f'set "{setting}"' for setting in settings), subprocess.list2cmdline(command)])
        return " ".join(["env", *(f"-u {name}" for name in unset), *chosen, *map(_quoted, command)])

    def _as_one_line(self, environment: Installed) -> str:
        statements = []
        if environment.import_path:
            statements.append(f"import sys; sys.path[:0] = {list(map(str, environment.import_path))!r}")
        if self.imports:
            statements.append(f"import {', '.join(self.imports)}")
        statements += [_on_one_line(step.code) for step in self.work]
        return "; ".join(statements)


def _quoted(word: str) -> str:
    """Use double quotes where they are safe, since Python code is full of single ones."""
    if "'" in word and set(word).isdisjoint('"$`\\!'):
        return f'"{word}"'
    return shlex.quote(word)


def _on_one_line(code: str) -> str:
    """Simple statements can follow a semicolon. Anything else goes through exec."""
    line = code.strip().rstrip(";")
    if line and "\n" not in line and "\r" not in line and "#" not in line:
        try:
            compile(f"pass; {line}", "", "exec", dont_inherit=True)
        except SyntaxError:
            pass
        else:
            return line
    return f"exec({code!r})"


def thread_count() -> int:
    """Return two, unless the user has asked OpenMP for more."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(2, int(asked)) if asked.isdecimal() else 2
