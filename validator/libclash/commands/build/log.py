"""Running build tools: everything goes to the log, and a failure is told by the lines that matter."""

import collections
import contextlib
import os
import re
import shlex
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from libclash.support import progress
from libclash.support.errors import LibclashError

_ESCAPE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_GUTTER = re.compile(r"^( *│)+ ?")  # rattler-build nests its output.
_PADDING = re.compile(r"(_placehold)+\w*")
_PHASE = re.compile(r"(?:(BUILD|TEST) START: |Running (build|tests) for recipe: )(?:.*[/\\])?\W*([\w.+!-]+)")
_CAUSE = re.compile(
    r"\berror( [A-Z]+\d+)?:|^\s*(CMake Error|ERROR\b|Error:|[\w.]+(Error|Exception): )"
    r"|undefined (reference|symbol)|cannot find -l|(command )?not found$|nothing provides|No candidates"
)
_NOISE = re.compile(
    r"\s*$|(export |INFO: |\+?\w+=\S*$|\+\+)|\s*(CPU usage|Memory|Disk usage|Time elapsed|Process count):"
    r"|[A-Z]+:conda_build\.|\S+Z +ERROR |During handling of the above|The above exception was"
)
# rattler-build's advice is about folders that are gone by the time it is read.
_ADVICE_START = "Script execution failed."
_ADVICE_END = re.compile(r"\bbuild_env\.\w+$")
_CONTEXT = 3
_MOST_CAUSES = 20
_TAIL = 12
_WIDTH = 240
# They would make a tool's own Python import the caller's packages.
_NOT_INHERITED = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV")


class BuildError(LibclashError):
    """A recipe or a project did not build."""


def search_path(*first: Path) -> str:
    return os.pathsep.join([*map(str, first), os.environ.get("PATH", os.defpath)])


class Log:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.path.write_bytes(b"")

    def run(
        self,
        doing: str,
        command: Sequence[str | Path],
        variables: Mapping[str, str] | None = None,
        cwd: Path | str | None = None,
    ) -> None:
        words = [str(word) for word in command]
        inherited = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        with self.path.open("ab", buffering=0) as file, progress.task(doing), contextlib.ExitStack() as phase:
            file.write(os.fsencode(f"\n== {doing}\n$ {shlex.join(words)}\n"))
            start = file.tell()
            try:
                child = subprocess.Popen(
                    words,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    env={**inherited, "PYTHONUNBUFFERED": "1", **(variables or {})},
                    cwd=cwd,
                )
            except OSError as error:
                raise BuildError(f"cannot run {words[0]}: {error.strerror}") from error
            with child:
                try:
                    for line in child.stdout or ():
                        file.write(line)
                        begun = _phase_begun(line)
                        if begun:
                            phase.close()
                            phase.enter_context(progress.task(begun))
                except BaseException:
                    child.terminate()
                    raise
        if child.returncode:
            with self.path.open("rb") as output:
                output.seek(start)
                lines = "".join(f"  {line}\n" for line in excerpt(output))
            ending = f"signal {-child.returncode}" if child.returncode < 0 else f"exit status {child.returncode}"
            raise BuildError(f"{doing[0].lower()}{doing[1:]} failed ({ending}):\n{lines}The full log is {self.path}")


def _phase_begun(line: bytes) -> str | None:
    """Return the words for the progress display, if the line begins the build or the tests of a package."""
    found = _PHASE.search(_clean(line))
    if not found:
        return None
    if (found[1] or found[2]).lower() == "build":
        return f"Building {found[3]}"
    return f"Testing {found[3]}"


def _clean(line: bytes) -> str:
    text = line.decode("utf-8", "replace").rstrip().rpartition("\r")[2]
    return _PADDING.sub("", _GUTTER.sub("", _ESCAPE.sub("", text)))


def _telling(output: Iterable[bytes]) -> Iterator[str]:
    """Yield the lines without chatter, and without the frames of tracebacks, which are mostly the builder's own."""
    traceback_indent = None
    advising = False
    for line in map(_clean, output):
        indent = len(line) - len(line.lstrip())
        if advising or line.strip() == _ADVICE_START:
            advising = not _ADVICE_END.search(line)
        elif line.endswith("Traceback (most recent call last):"):
            traceback_indent = indent
        elif traceback_indent is None or indent <= traceback_indent:
            traceback_indent = None
            if not _NOISE.match(line):
                yield line if len(line) <= _WIDTH else f"{line[: _WIDTH // 2]} ... {line[-_WIDTH // 2 :]}"


def excerpt(output: Iterable[bytes]) -> list[str]:
    """Return the first errors, which are the cause, and the last lines, which say what gave up."""
    causes: dict[int, str] = {}
    tail: collections.deque[tuple[int, str]] = collections.deque(maxlen=_TAIL)
    wanted_until = -1
    for number, line in enumerate(_telling(output)):
        if _CAUSE.search(line) and line not in causes.values():
            wanted_until = number + _CONTEXT
        if number <= wanted_until and len(causes) < _MOST_CAUSES:
            causes[number] = line
        tail.append((number, line))
    chosen = causes | dict(tail)
    lines: list[str] = []
    for number in sorted(chosen):
        if lines and number - 1 not in chosen:
            lines.append("...")
        lines.append(chosen[number])
    return lines
