"""Ctrl-C ends a command that would otherwise wait for ever, and leaves no process."""

import contextlib
import signal
import subprocess
import sys

import psutil
import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send Ctrl-C to one process")

# A command whose tidying never ends, and whose child has a child in a session of its own.
STUBBORN = """
import concurrent.futures, subprocess, sys, time
from libclash.cli import main

@main.command()
def stubborn():
    sleeper = "import time; print(flush=True); time.sleep(600)"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {sleeper!r}], start_new_session=True)"
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(time.sleep, 600)
        subprocess.run([sys.executable, "-c", parent])

type(main).get_command = lambda *_: stubborn
main(["stubborn"])
"""


@contextlib.contextmanager
def started(*arguments):
    with subprocess.Popen(
        [sys.executable, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        try:
            yield command
        finally:
            command.kill()


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def interrupt(command):
    """Return the processes that the command had started."""
    children = psutil.Process(command.pid).children(recursive=True)
    command.send_signal(signal.SIGINT)
    _, errors = command.communicate(timeout=15)
    assert (command.returncode, errors.splitlines()[-1]) == (2, "error: interrupted")
    psutil.wait_procs(children, timeout=0.5)
    assert list(filter(is_alive, children)) == []
    return children


@pytest.mark.parametrize(
    ("ending", "fault"),
    [(".whl", "stall"), (".whl", "stall in the body"), ("/simple/pkg/", "stall"), ("linux-64/repodata.json", "stall")],
)
def test_during_a_stall(site, tmp_path, ending, fault):
    site.faults[ending] = [fault]
    source = ["--pip", "pkg", "--index-url", f"{site.url}/simple"]
    if "repodata" in ending:
        source = ["--conda", "pkg", "--channel", f"{site.url}/channel"]
    with started("-m", "libclash", "check", "--platform", "linux-64", *source) as command:
        assert site.stalling.wait(60)
        interrupt(command)
    assert list(tmp_path.glob("cache/downloads/*")) == []


def test_a_command_that_cannot_tidy_up_is_cut_short():
    with started("-c", STUBBORN) as command:
        command.stdout.readline()
        assert len(interrupt(command)) == 2
