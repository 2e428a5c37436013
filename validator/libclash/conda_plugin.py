"""`conda libclash` and the `conda doctor` health check. conda imports this on every run, so it imports little."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from conda.plugins import hookimpl, types


def _libclash(arguments: Sequence[str]) -> int:
    """In a process of its own, so that conda and libclash share no state."""
    sys.stdout.flush()
    return subprocess.run([sys.executable, "-P", "-m", "libclash", *arguments], check=False).returncode


def _health_check(prefix: str, verbose: bool) -> None:
    command = [sys.executable, "-P", "-m", "libclash", "check", prefix, "--fail-on", "warning"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    summary = done.stdout.strip().rpartition("\n")[2].partition(": ")[2]
    if done.returncode == 0:
        print(f"✅ libclash found no clash between native libraries ({summary}).\n")
    elif done.returncode == 1 and summary:
        print(f"❌ libclash found problems with native libraries ({summary}).\n")
    else:
        print(f"❌ libclash could not check this environment: {done.stderr.strip()}\n")
    if done.stdout and (verbose or done.returncode):
        print(done.stdout)


@hookimpl  # type: ignore[untyped-decorator]
def conda_subcommands() -> Iterator[Any]:
    yield types.CondaSubcommand(
        name="libclash", summary="Predict, mend and test native-library clashes.", action=_libclash
    )


@hookimpl  # type: ignore[untyped-decorator]
def conda_health_checks() -> Iterator[Any]:
    yield types.CondaHealthCheck(name="libclash", action=_health_check)
