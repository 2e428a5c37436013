"""Running uv."""

import os
import subprocess
from collections.abc import Sequence

import uv

from libclash import cache

_NEWEST_MACOS = "26.0"


def run_uv(arguments: Sequence[str], index_url: str | None = None) -> subprocess.CompletedProcess[str]:
    defaults = {"UV_CACHE_DIR": str(cache.directory("uv")), "MACOSX_DEPLOYMENT_TARGET": _NEWEST_MACOS}
    command = [uv.find_uv_bin(), *arguments, "--color=never", "--no-progress", "--no-python-downloads"]
    if index_url:
        command += ["--default-index", index_url]
    environment = defaults | dict(os.environ)
    return subprocess.run(
        command, capture_output=True, encoding="utf-8", errors="replace", env=environment, check=False
    )


def explain_failure(done: subprocess.CompletedProcess[str]) -> str:
    """Return uv's error as one line."""
    lines = (line.strip() for line in done.stderr.splitlines() if not line.startswith("warning:"))
    return " ".join(filter(None, lines)).removeprefix("error: ")
