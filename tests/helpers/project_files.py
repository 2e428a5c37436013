"""Writing project files, locking them with the real tools, and reading what libclash made of them."""

import os
import subprocess
import textwrap
from pathlib import Path

import uv

from helpers import real


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return path


def run(tool, *arguments, cwd=None):
    program = uv.find_uv_bin() if tool == "uv" else real.tool(tool)
    settings = {"POETRY_VIRTUALENVS_CREATE": "false", "POETRY_KEYRING_ENABLED": "false"}
    caches = {f"{name}_CACHE_DIR": str(Path(".cache", name).absolute()) for name in ("UV", "POETRY")}
    environment = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"} | settings | caches
    done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, cwd=cwd, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def uv_project(index, *dependencies, more=""):
    return write(
        "pyproject.toml",
        '[project]\nname = "app"\nversion = "0"\nrequires-python = ">=3.11"\ndependencies = [\n'
        + "".join(f'  "{spec}",\n' for spec in dependencies)
        + f']\n{textwrap.dedent(more)}\n[[tool.uv.index]]\nurl = "{index.url}"\ndefault = true\n',
    )


def versions(report, platform="linux-64"):
    return {package.name: package.version for package in report.packages if package.group.startswith(platform + "/")}


def errors(report):
    return [finding for finding in report.findings if finding.severity == "error"]


def failing_platforms(report):
    return {finding.group.partition("/")[0] for finding in errors(report)}


def line_of(finding):
    return Path(finding.location.file).read_text(encoding="utf-8").split("\n")[finding.location.line - 1].strip()


def unchecked(report):
    return {item.what.removeprefix("the requirement ") for item in report.skipped}
