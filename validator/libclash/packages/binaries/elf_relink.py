"""Renaming an ELF file's requests and adding run paths. New strings need LIEF to make room for them.

LIEF is slow to import, and on a damaged file it can crash, loop or take gigabytes. So one watched child does all files.
"""

import contextlib
import json
import os
import struct
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from libclash.packages.binaries import elf
from libclash.packages.binaries.edits import EditError, Edits, with_rpaths
from libclash.packages.binaries.elf_layout import Elf
from libclash.packages.binaries.model import MalformedError
from libclash.packages.binaries.window import Window

_LIEF_SCRIPT = Path(__file__).with_name("elf_lief.py")
_BASE_MEMORY = 250 << 20
_MEMORY_PER_BYTE = 20
_BASE_SECONDS = 30.0
_SECONDS_PER_BYTE = 2 / (1 << 20)
_LOOK_SECONDS = 0.01


class _Reading(NamedTuple):
    rpaths: list[str]
    invariants: object
    """What no rewrite may change."""
    is_whole: bool


class _Job(NamedTuple):
    path: str
    renames: dict[str, str]
    rpaths: list[str] | None


def relink(files: Mapping[Path, Edits], python: str = sys.executable) -> dict[Path, str]:
    """Change scratch copies. Return why, for each file that cannot take its change. A failed write is an OSError."""
    refusals = {}
    before = {}
    for path, edits in files.items():
        if edits.renames or edits.rpaths:
            try:
                before[path] = _read(path)
            except EditError as error:
                refusals[path] = str(error)
    jobs = [_job(path, files[path], reading) for path, reading in before.items()]
    while jobs:
        finished, failure = _run_lief(jobs, python)
        if finished < len(jobs):
            failed = Path(jobs[finished].path)
            refusals[failed] = f"LIEF could not rewrite {failed.name} ({failure})"
        jobs = jobs[finished + 1 :]
    for path, reading in before.items():
        if path not in refusals:
            try:
                _require_faithful(path, reading)
            except EditError as error:
                refusals[path] = str(error)
    return refusals


def _job(path: Path, edits: Edits, reading: _Reading) -> _Job:
    rpaths = with_rpaths(reading.rpaths, edits.rpaths) if edits.rpaths else None
    return _Job(str(path), edits.renames, rpaths)


def _read(path: Path) -> _Reading:
    with path.open("rb") as stream:
        window = Window(stream, 0, path.stat().st_size)
        try:
            binary = elf.parse(window)
            is_whole = Elf(window).is_whole()
        except (MalformedError, struct.error) as error:
            raise EditError(f"{path.name} cannot be read back ({error})") from error
    if binary is None:
        raise EditError(f"{path.name} is not a dynamic ELF file")
    versions = [sorted(dependency.versions) for dependency in binary.dependencies]
    symbols = binary.exports.set, binary.imports.set
    invariants = binary.name, symbols, versions, binary.executable_stack, binary.static_tls
    return _Reading([rpath for rpath in binary.runpaths or binary.rpaths if rpath], invariants, is_whole)


def _require_faithful(path: Path, before: _Reading) -> None:
    after = _read(path)
    if before.is_whole and not after.is_whole:
        raise EditError(f"LIEF left out the end of {path.name} while rewriting it")
    if after.invariants != before.invariants:
        raise EditError(f"LIEF changed the symbols of {path.name} while rewriting it")


def _run_lief(jobs: list[_Job], python: str) -> tuple[int, str]:
    """Return how many jobs the child finished, and what stopped it if that is not all."""
    sizes = [os.path.getsize(job.path) for job in jobs]
    with tempfile.TemporaryFile() as request:
        request.write(json.dumps(jobs).encode())
        request.seek(0)
        with subprocess.Popen(
            [python, "-P", str(_LIEF_SCRIPT)],
            stdin=request,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        ) as child:
            try:
                excess = _wait_within_limits(child, sizes)
            finally:
                child.kill()
            answers, complaints = child.communicate()
    error_numbers = [int(line) for line in answers.splitlines() if line.isdecimal()]
    for job, number in zip(jobs, error_numbers, strict=False):
        if number:
            raise OSError(number, os.strerror(number), job.path)
    last_line = complaints.strip().rpartition("\n")[2]
    return len(error_numbers), excess or last_line or f"exit status {child.returncode}"


def _wait_within_limits(child: subprocess.Popen[str], sizes: list[int]) -> str | None:
    """Wait until the child ends, or return the limit that it passed. Only Linux could enforce one by itself."""
    import psutil  # Slow to import.

    most_memory = _BASE_MEMORY + _MEMORY_PER_BYTE * max(sizes)
    most_seconds = _BASE_SECONDS + _SECONDS_PER_BYTE * sum(sizes)
    process = psutil.Process(child.pid)
    while True:
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.communicate(timeout=_LOOK_SECONDS)
            return None
        with contextlib.suppress(psutil.Error):
            # On Windows a venv's python.exe only starts the real one.
            worker = process.children()[0] if sys.platform == "win32" and process.children() else process
            if worker.memory_info().rss > most_memory:
                return f"it took over {most_memory >> 20} MiB of memory, so the file is probably damaged"
            if worker.cpu_times().user > most_seconds:
                return f"it took over {most_seconds:.0f} s, so the file is probably damaged"
