"""Running a program that may crash, hang, flood its output or leave children behind."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

_HEAD = 8 << 10
_TAIL = 24 << 10
_WINDOWS_STATUSES = {
    0x80000003: "STATUS_BREAKPOINT",
    0xC0000005: "STATUS_ACCESS_VIOLATION",
    0xC0000006: "STATUS_IN_PAGE_ERROR",
    0xC000001D: "STATUS_ILLEGAL_INSTRUCTION",
    0xC0000094: "STATUS_INTEGER_DIVIDE_BY_ZERO",
    0xC00000FD: "STATUS_STACK_OVERFLOW",
    0xC0000135: "STATUS_DLL_NOT_FOUND",
    0xC0000139: "STATUS_ENTRYPOINT_NOT_FOUND",
    0xC0000142: "STATUS_DLL_INIT_FAILED",
    0xC0000374: "STATUS_HEAP_CORRUPTION",
    0xC0000409: "STATUS_STACK_BUFFER_OVERRUN",
}


@dataclass(frozen=True)
class Exit:
    status: int | None
    """None if it had to be ended."""
    output: str
    seconds: float


def fatal_signal(status: int, *, windows: bool = sys.platform == "win32") -> str | None:
    """Return the name of what killed a process, or None if it exited by itself."""
    if windows:
        code = status & 0xFFFFFFFF
        if not 0x80000000 <= code < 0xF0000000:
            return None
        return _WINDOWS_STATUSES.get(code, f"0x{code:08X}")
    if status >= 0:
        return None
    return next((known.name for known in signal.Signals if known == -status), f"signal {-status}")


class _Excerpt:
    """The start and the end of a stream of any length."""

    def __init__(self) -> None:
        self._head = b""
        self._tail = b""
        self._size = 0

    def drain(self, stream: IO[bytes]) -> None:
        with stream:
            while chunk := stream.read(1 << 16):
                room = _HEAD - len(self._head)
                self._head += chunk[:room]
                self._tail = (self._tail + chunk[room:])[-_TAIL:]
                self._size += len(chunk)

    def __str__(self) -> str:
        lost = self._size - len(self._head) - len(self._tail)
        gap = f"\n[{lost} bytes left out]\n".encode() if lost > 0 else b""
        return (self._head + gap + self._tail).decode("utf-8", "replace").replace("\r\n", "\n")


class Supervisor:
    """Each program gets a process group of its own, which Ctrl-C does not reach. `stop` ends them all."""

    def __init__(self) -> None:
        self._live: set[subprocess.Popen[bytes]] = set()
        self._lock = threading.Lock()
        self._stopped = False

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            for process in self._live:
                _end_group(process)

    def run(
        self,
        command: Sequence[str],
        variables: Mapping[str, str],
        timeout: float,
        on_hang: Callable[[int], None] = lambda _: None,
        folder: Path | None = None,
    ) -> Exit:
        started = time.monotonic()
        with self._lock:
            if self._stopped:
                raise InterruptedError("the runs were stopped")
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                env=variables,
                cwd=folder,
                start_new_session=True,
            )
            self._live.add(process)
        output = _Excerpt()
        status = None
        reader = threading.Thread(target=output.drain, args=(process.stdout,), daemon=True)
        reader.start()
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                status = process.wait(timeout)
            seconds = time.monotonic() - started
            if status is None:
                on_hang(process.pid)
        finally:
            with self._lock:
                _end_group(process)
                self._live.discard(process)
            process.wait()
        reader.join(1)  # A daemon that left the group may hold the pipe for ever.
        return Exit(status, str(output), seconds)


def _end_group(process: subprocess.Popen[bytes]) -> None:
    if sys.platform == "win32":
        if process.poll() is None:
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True, check=False)
            process.kill()
    else:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
