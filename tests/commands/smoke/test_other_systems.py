"""The parts for macOS, Windows and musl that can be tried on Linux."""

import shutil
import subprocess
import sys

import pytest

from helpers import native, real
from libclash.commands.smoke import debugger, traces
from libclash.commands.smoke.processes import Supervisor, fatal_signal
from libclash.commands.smoke.runner import Runner
from libclash.commands.smoke.script import Script, ScriptStep
from libclash.installs.envs.make import make
from libclash.model.platforms import host_platform
from libclash.model.pythons import host_python
from libclash.packages.sources.package import Layout


@pytest.mark.parametrize(
    ("status", "name"),
    [
        (0xC0000005, "STATUS_ACCESS_VIOLATION"),
        (-1073741819, "STATUS_ACCESS_VIOLATION"),
        (0xE06D7363, "0xE06D7363"),
        (1, None),
        (0xFFFFFFFF, None),
    ],
)
def test_windows_statuses(status, name):
    assert fatal_signal(status, windows=True) == name


def test_dyld_traces_old_and_new():
    uuid = "<4C4C44A1-5555-3144-A1B2-0123456789AB>"
    lines = [
        f"dyld[7]: {uuid} /env/bin/python3.11\n",
        f"dyld[7]: {uuid} /env/my libs/libomp.dylib\n",
        f"dyld[8]: {uuid} /bin/sh\n",
        "dyld[7]: move loaded to delayed: libcmph.dylib\n",
        f"dyld: loaded: {uuid} /usr/lib/libc++.1.dylib\n",
    ]
    assert traces.parse_dyld(lines, "7") == ["/env/my libs/libomp.dylib", "/usr/lib/libc++.1.dylib"]


def test_without_a_trace_the_child_lists_its_libraries(tmp_path, monkeypatch):
    monkeypatch.setattr(traces, "variables", lambda _: {})
    first, second = (native.elf(tmp_path / f"lib{name}.so", "int f(void) { return 0; }") for name in "ba")
    code = f"import ctypes, os; ctypes.CDLL({str(first)!r}); ctypes.CDLL({str(second)!r})"
    environment = make(Layout.usual(host_platform(), host_python(), conda=False), ())
    attempt = Runner(environment, 60, Supervisor()).attempt(
        Script((), (ScriptStep("load", code), ScriptStep("die", "os.abort()")))
    )
    assert attempt.signal == "SIGABRT"
    assert attempt.loaded[-2:] == (str(first), str(second))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gdb", "lldb"])
def test_each_debugger_gives_a_backtrace(name, monkeypatch):
    path = real.tool(name)
    monkeypatch.setattr(shutil, "which", {name: path}.get)
    for code, expected in (("import os; os.abort()", True), ("pass", False)):
        done = subprocess.run(
            debugger.launching([sys.executable, "-c", code]), capture_output=True, text=True, stdin=subprocess.DEVNULL
        )
        assert ("abort" in debugger.backtrace_in(done.stdout)) == expected
