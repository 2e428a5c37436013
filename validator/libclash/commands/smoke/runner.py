"""Script -> RunAttempt: one fresh process, and what it left behind."""

import ast
import contextlib
import os
import re
import shutil
import signal
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from libclash.commands.smoke import debugger, traces
from libclash.commands.smoke.processes import Exit, Supervisor, fatal_signal
from libclash.commands.smoke.raised import Raised
from libclash.commands.smoke.script import EXIT, OWN_CODE, START, Script, ScriptStep, importing
from libclash.installs.envs.make import Installed
from libclash.knowledge.runtimes import MASKING_VARIABLE
from libclash.model.results import Outcome

_CHILD = Path(__file__).with_name("child.py")
_CHILD_COPY = "libclash-child.py"
"""Its name in a run's own folder, which is all that a sandbox needs to see of libclash."""
_DEBUGGER_SECONDS = 60
_STACK_DUMP_SECONDS = 0.2
_MOST_STACK = 16000

_WINDOWS_FAULT = re.compile(r"^(?:Windows fatal exception|Fatal Python error): (.*)", re.MULTILINE)

Notes = defaultdict[str, list[Any]]


class ArithmeticChange(NamedTuple):
    what: str
    file: str
    """The native file that was loaded last."""


@dataclass(frozen=True)
class RunAttempt:
    outcome: Outcome
    signal: str | None
    step: ScriptStep
    """The step that it ended in."""
    error: str
    refusal: str
    """The exception of a step that may raise."""
    lacks_call: bool
    """That exception says that the function or its module is not there."""
    output: str
    stack: str
    backtrace: str
    loaded: tuple[str, ...]
    masked_by: tuple[str, ...]
    seconds: float
    raised: Raised | None
    """The exception that ended it."""
    imported: tuple[str, ...]
    """The top-level modules that were in the process at that exception."""
    extensions: tuple[str, ...]
    """The files of the extension modules that had been imported at the end."""
    swept: tuple[str, ...]
    """The modules of the script's sweep that were imported."""
    stumbles: dict[str, Raised]
    """Those that raised."""
    arithmetic: ArithmeticChange | None

    @property
    def failed(self) -> bool:
        return self.outcome is not Outcome.PASSED

    @property
    def message(self) -> str:
        """One line on how it ended. Empty for a plain pass."""
        clauses = []
        if self.failed:
            what = self.error or self.signal or f"No end after {self.seconds:.3g} s"
            clauses.append(f"{what}, in {self.step.label}")
        elif self.refusal:
            clauses.append(f"raised {self.refusal}")
        if self.masked_by:
            clauses.append(f"{', '.join(self.masked_by)} set {MASKING_VARIABLE}")
        return " ".join("; ".join(clauses).split())

    def fails_like(self, other: "RunAttempt") -> bool:
        return (self.outcome, self.signal, self.error) == (other.outcome, other.signal, other.error)


class Runner:
    def __init__(
        self, environment: Installed, timeout: float, supervisor: Supervisor, bytecode: Path | None = None
    ) -> None:
        """`bytecode` is a folder for what Python compiles, where it may not write into the environment."""
        self._bytecode = bytecode
        self.environment = environment
        self._timeout = timeout
        self._supervisor = supervisor
        self._attempts: dict[Script, RunAttempt] = {}
        self._backtraces: dict[Script, str] = {}
        self._spellings: dict[str, str] = {}

    def recall(self, script: Script) -> RunAttempt:
        """Return the result of a script, which is run only if it has not been yet. A failure outweighs any passes."""
        return self._attempts.get(script) or self.attempt(script, attach=False)

    def attempt(self, script: Script, *, attach: bool = True) -> RunAttempt:
        backtrace = ""

        def on_hang(pid: int) -> None:
            nonlocal backtrace
            command = debugger.attaching(pid) if attach and self.environment.launcher.is_direct else None
            if command:
                backtrace = self._debug(command, dict(os.environ), _DEBUGGER_SECONDS)
            if sys.platform != "win32":
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGUSR2)
                time.sleep(_STACK_DUMP_SECONDS)

        with self._prepared(script) as (folder, command):
            variables = script.variables(self.environment) | self._trace_variables(folder)
            # An import may leave files where it runs. The user's own code may need the user's folder.
            ended = self._supervisor.run(command, variables, self._timeout, on_hang, None if script.work else folder)
            attempt = self._read(script, folder, ended, backtrace)
        if attempt.failed or script not in self._attempts:
            self._attempts[script] = attempt
        return attempt

    def backtrace(self, script: Script) -> str:
        """Run a script that crashes again, under a debugger."""
        if not self.environment.launcher.is_direct:
            return ""
        if script not in self._backtraces:
            with self._prepared(script) as (_, command):
                under = debugger.launching(command)
                seconds = self._timeout + _DEBUGGER_SECONDS
                if under is None:
                    return ""
                self._backtraces[script] = self._debug(under, script.variables(self.environment), seconds)
        return self._backtraces[script]

    def _debug(self, command: list[str], variables: dict[str, str], seconds: float) -> str:
        try:
            return debugger.backtrace_in(self._supervisor.run(command, variables, seconds).output)
        except OSError:
            return ""

    @contextlib.contextmanager
    def _prepared(self, script: Script) -> Iterator[tuple[Path, list[str]]]:
        with tempfile.TemporaryDirectory(prefix="libclash-", ignore_cleanup_errors=True) as name:
            folder = Path(name)
            plan = {
                "steps": [(step.label, step.code, step.may_raise) for step in script.steps],
                "sweep": list(script.sweep),
                "import_path": [str(path) for path in self.environment.import_path],
                "timeout": self._timeout,
                "masking_variable": MASKING_VARIABLE,
                "trace_variables": list(self._trace_variables(folder)),
            }
            (folder / "plan").write_text(ascii(plan), encoding="ascii")
            shutil.copyfile(_CHILD, folder / _CHILD_COPY)
            program = [str(self.environment.python), "-Iu", *self._bytecode_options(), str(folder / _CHILD_COPY), name]
            yield folder, self.environment.launcher.command(program, folder)

    def _bytecode_options(self) -> list[str]:
        environment = self.environment
        if environment.ours and not environment.import_path:
            return []
        if self._bytecode and environment.launcher.is_direct and not environment.has_bytecode:
            return ["-X", f"pycache_prefix={self._bytecode}"]
        return ["-B"]

    def _trace_variables(self, folder: Path) -> dict[str, str]:
        return traces.variables(folder) if self.environment.launcher.is_direct else {}

    def _read(self, script: Script, folder: Path, ended: Exit, backtrace: str) -> RunAttempt:
        notes = _notes(folder / "journal")
        step = _last_step(script, notes)
        dumped = _dumped_stack(folder / "stack")
        killer = fatal_signal(ended.status or 0)
        if self.environment.launcher.is_windows and ended.status and not notes["error"]:
            # Wine passes on only the last byte of a status.
            killer = next(reversed(_WINDOWS_FAULT.findall(dumped)), None)
        error = ""
        if killer:
            outcome = Outcome.CRASHED
        elif ended.status is None:
            outcome = Outcome.HUNG
        elif ended.status == 0 and (notes["done"] or step.label == OWN_CODE):
            outcome = Outcome.PASSED
        else:
            outcome = Outcome.ERROR
            error = _last(notes["error"]) or f"the process exited with status {ended.status}"
        stack = _last(notes["traceback"]) or dumped
        masked_by = notes["masked"]
        if self.environment.activated.get(MASKING_VARIABLE):
            masked_by.insert(0, "activation")
        return RunAttempt(
            outcome=outcome,
            signal=killer,
            step=step,
            error=error,
            refusal=_last(notes["refused"]),
            lacks_call=bool(notes["lacking"]),
            output=ended.output,
            stack="" if outcome is Outcome.PASSED else stack.strip(),
            backtrace=backtrace,
            loaded=self._spelled(traces.read(folder, _last(notes["pid"])) or notes["library"]),
            masked_by=tuple(dict.fromkeys(masked_by)),
            seconds=ended.seconds,
            raised=self._raised(notes["raised"][-1]) if notes["raised"] else None,
            imported=notes["imported"][-1] if notes["imported"] else (),
            extensions=self._spelled(file for files in notes["extensions"] for file in files),
            swept=tuple(notes["swept"]),
            stumbles={module: self._raised(facts) for module, facts in notes["stumble"]},
            arithmetic=self._arithmetic(notes["arithmetic"]),
        )

    def _raised(self, facts: object) -> Raised:
        def with_spelled_files(raised: Raised) -> Raised:
            cause = with_spelled_files(raised.cause) if raised.cause else None
            files = tuple(map(self.spelling, raised.files))
            starting = tuple(map(self.spelling, raised.starting))
            sought = tuple((module, asker and self.spelling(asker)) for module, asker in raised.sought)
            return replace(raised, files=files, cause=cause, starting=starting, sought=sought)

        return with_spelled_files(msgspec.convert(facts, Raised))

    def _arithmetic(self, changes: list[tuple[str, str]]) -> ArithmeticChange | None:
        """Only a change that lasts counts."""
        what, file = changes[-1] if changes else ("", "")
        return ArithmeticChange(what, self.spelling(file)) if what else None

    def _spelled(self, libraries: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(self.spelling, filter(None, libraries))))

    def spelling(self, path: str) -> str:
        """Return a path as `check` spells it: free of links, and relative if inside the environment."""
        if path not in self._spellings:
            root = self.environment.root
            here = path.removeprefix("Z:").replace("\\", "/") if self.environment.launcher.is_windows else path
            spelled = Path(here)
            if spelled.is_absolute():
                # uv can fill an environment with links into its cache.
                places = (Path(os.path.realpath(here)), Path(os.path.normpath(here)))
                spelled = next((place.relative_to(root) for place in places if place.is_relative_to(root)), places[0])
            self._spellings[path] = spelled.as_posix()
        return self._spellings[path]


def _last(texts: list[str]) -> str:
    return texts[-1] if texts else ""


def _last_step(script: Script, notes: Notes) -> ScriptStep:
    if notes["done"]:
        return EXIT
    if notes["sweeping"]:
        return importing(notes["sweeping"][-1])
    return script.steps[int(notes["step"][-1])] if notes["step"] else START


def _lines(path: Path) -> list[str]:
    return path.read_text("utf-8", "replace").splitlines() if path.exists() else []


def _notes(journal: Path) -> Notes:
    notes: Notes = defaultdict(list)
    for line in _lines(journal):
        with contextlib.suppress(SyntaxError, ValueError, TypeError):  # A crash can cut a line short.
            kind, text = ast.literal_eval(line)
            notes[kind].append(text)
    return notes


def _dumped_stack(path: Path) -> str:
    """Return what faulthandler wrote, without the frames of our own script."""
    return "\n".join(line for line in _lines(path) if _CHILD_COPY not in line)[:_MOST_STACK]
