"""Running uv, and putting its errors into our words."""

import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Iterable, Mapping, Sequence

import uv

from libclash.installs.resolve import credentials, network, uv_settings
from libclash.support import cache
from libclash.support.errors import FetchError, UnsolvableError

NO_WHEEL = "has no wheel for it"
_POLL_SECONDS = 0.1
# They would change where uv works, or which command it carries out.
_IGNORED_VARIABLES = re.compile(r"UV_(PROJECT|WORKING_DIR\w*|FROZEN|LOCKED|ISOLATED|PYTHON|\w*MANAGED_PYTHON|DEV)")
# uv tells of its retries only in its log.
_LOG_FILTER = "reqwest_retry=warn,uv_client=debug"
_LOG_LINE = re.compile(r"(DEBUG|INFO|WARN|ERROR) ")
_FAILED_REQUEST = re.compile(r"Transient .*?(https?://[^\s`;]+)")
_WAIT = re.compile(r"(?:Sleeping|retrying after) ([\d.]+)s")
_ADVICE = {
    r"Python version|Python ABI|implementation tag": "--python chooses another Python",
    r"platform tag": "--platform chooses the platforms to judge",
    r"not found in the package registry": "--index-url names another index",
    r"--prerelease": "A requirement that names a pre-release, such as `>=2.0rc1`, admits them",
}


def run_uv(
    arguments: Sequence[str], index_url: str | None = None, variables: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """Run uv with the user's variables. Whatever only resolves goes through a `Sandbox`, where uv cannot build."""
    environment = {"UV_CACHE_DIR": str(cache.directory("uv")), **network.uv_variables()}
    environment |= {name: value for name, value in os.environ.items() if not _IGNORED_VARIABLES.fullmatch(name)}
    for name in ("UV_CACHE_DIR", "UV_CONFIG_FILE"):
        if environment.get(name):
            environment[name] = os.path.abspath(environment[name])
    if certificates := uv_settings.certificates():
        environment["SSL_CERT_FILE"] = certificates
    if index_url:
        credentials.remember(index_url)
        # Other users of the machine can read a command line, but not the environment.
        environment["UV_DEFAULT_INDEX"] = index_url
    command = [uv.find_uv_bin(), *arguments, "--color=never", "--no-progress", "--no-python-downloads"]
    return _run(command, {**environment, **(variables or {}), "RUST_LOG": _LOG_FILTER, "UV_NO_WRAP": "1"})


def _run(command: list[str], environment: dict[str, str]) -> subprocess.CompletedProcess[str]:
    messages: list[str] = []
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as output,
        subprocess.Popen(
            command, stdout=output, stderr=subprocess.PIPE, encoding="utf-8", errors="replace", env=environment
        ) as child,
    ):
        follower = threading.Thread(target=lambda: messages.append(_announce_waits(child.stderr or ())), daemon=True)
        try:
            follower.start()
            # An exception that another thread sends, as a time limit does, arrives only between waits.
            while follower.is_alive():
                follower.join(_POLL_SECONDS)
            child.wait()
        except BaseException:
            child.kill()
            raise
        output.seek(0)
        return subprocess.CompletedProcess(command, child.returncode, output.read(), "".join(messages))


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


def _in_one_style(text: str) -> str:
    """Older releases of uv draw an error's causes as a tree."""
    return re.sub(r"[\u251c\u2570]\u2500\u25b6", "cause:", text.replace("\u00d7 ", "error: ", 1))


def failure_kind(done: subprocess.CompletedProcess[str]) -> type[FetchError]:
    """Tell requirements that conflict from work that uv could not do."""
    return (
        UnsolvableError
        if done.returncode == 1 and "error: Failed to " not in _in_one_style(done.stderr)
        else FetchError
    )


def explain_failure(done: subprocess.CompletedProcess[str]) -> str:
    """Return uv's error as one line. Its hints at its own options give way to ours."""
    _, _, error = _in_one_style(done.stderr).partition("error: ")
    cause, *hints = (" ".join(part.split()) for part in re.split(r"^\s*hint: ", error or done.stderr, flags=re.M))
    cause = re.sub(r"^No solution found when resolving .*?(cause|Caused by): ", "", cause)
    cause = re.sub(r" (cause|Caused by): ", ": ", cause).rstrip(".")
    cause = re.sub(r"the current Python version \((3\.\d+)\.\d+\)", r"Python \1", cause)
    sentences = [cause, *(hint.rstrip(".") for hint in hints if not re.search(r"`--|`tool\.uv|`uv ", hint))]
    if unfit := re.search(r"Wheels are available for `([^`]+)`", error):
        sentences[0] = f"{unfit[1]} {NO_WHEEL}"
    sentences += [advice for sign, advice in _ADVICE.items() if re.search(sign, error)]
    return ". ".join(sentences) + "."
