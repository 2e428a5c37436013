"""Running uv, with the user's settings, but never so that it builds an sdist."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import uv

from libclash.installs.resolve import credentials, inert_python, network, uv_settings
from libclash.support import cache

_NEWEST_MACOS = "26.0"
_ASKING_FOR_BUILDS = ("UV_NO_BINARY", "UV_NO_BINARY_PACKAGE")
# uv tells of its retries only in its log.
_LOG_FILTER = "reqwest_retry=warn,uv_client=debug"
_LOG_LINE = re.compile(r"(DEBUG|INFO|WARN|ERROR) ")
_FAILED_REQUEST = re.compile(r"Transient .*?(https?://[^\s`;]+)")
_WAIT = re.compile(r"(?:Sleeping|retrying after) ([\d.]+)s")


def ask_uv(
    arguments: Sequence[str], index_url: str | None = None, variables: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """Run a command that only resolves. uv gets no Python that can build, and finds no git or keyring to run."""
    with tempfile.TemporaryDirectory(dir=cache.directory("scratch")) as folder:
        python = inert_python.write(Path(folder))
        no_programs = {"PATH": str(Path(folder, "absent"))}
        return run_uv([*arguments, "--python", str(python)], index_url, {**(variables or {}), **no_programs})


def run_uv(
    arguments: Sequence[str], index_url: str | None = None, variables: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    defaults = {"UV_CACHE_DIR": str(cache.directory("uv")), "MACOSX_DEPLOYMENT_TARGET": _NEWEST_MACOS}
    defaults |= network.uv_variables()
    environment = defaults | {name: value for name, value in os.environ.items() if name not in _ASKING_FOR_BUILDS}
    if uv_settings.asks_for_builds():
        environment = _with_only_the_indexes(environment)
    environment |= variables or {}
    default_index = uv_settings.default_index(index_url)
    if default_index:
        credentials.remember(default_index)
        # Other users of the machine can read a command line, but not the environment.
        environment["UV_DEFAULT_INDEX"] = default_index
    command = [uv.find_uv_bin(), *arguments, "--color=never", "--no-progress", "--no-python-downloads"]
    return _run(command, environment | {"RUST_LOG": _LOG_FILTER})


def _run(command: list[str], environment: dict[str, str]) -> subprocess.CompletedProcess[str]:
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as output,
        subprocess.Popen(
            command, stdout=output, stderr=subprocess.PIPE, encoding="utf-8", errors="replace", env=environment
        ) as child,
    ):
        try:
            messages = _announce_waits(child.stderr or ())
            child.wait()
        except BaseException:
            child.kill()
            raise
        output.seek(0)
        return subprocess.CompletedProcess(command, child.returncode, output.read(), messages)


def _announce_waits(lines: Iterable[str]) -> str:
    """Follow uv's standard error as it is written, and return it without the log."""
    messages = []
    url = "the index"
    in_log = False
    for line in lines:
        in_log = bool(_LOG_LINE.match(line)) or (in_log and line.lstrip().startswith("Caused by:"))
        if not in_log:
            messages.append(line)
            continue
        failed = _FAILED_REQUEST.search(line)
        if failed:
            url = failed[1]
        wait = _WAIT.search(line)
        if wait:
            network.announce_wait(f"cannot read {url}", float(wait[1]))
    return "".join(messages)


def _with_only_the_indexes(environment: dict[str, str]) -> dict[str, str]:
    """No option can take `no-binary` back. So uv is kept from its files, and told of the indexes in them."""
    variables = {name: value for name, value in environment.items() if name != "UV_CONFIG_FILE"} | {"UV_NO_CONFIG": "1"}
    others = []
    for index in uv_settings.uv_indexes():
        spelled = f"{index.name}={index.url}" if index.name else index.url
        if index.is_default:
            variables.setdefault("UV_DEFAULT_INDEX", spelled)
        elif not index.is_explicit:
            others.append(spelled)
    if others:
        variables["UV_INDEX"] = " ".join(dict.fromkeys(others))
    return variables


def explain_failure(done: subprocess.CompletedProcess[str]) -> str:
    """Return uv's error as one line."""
    lines = (line.strip() for line in done.stderr.splitlines() if not line.startswith("warning:"))
    return " ".join(filter(None, lines)).removeprefix("error: ")
