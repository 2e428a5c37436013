"""Small feedstocks."""

import textwrap

from helpers.command import report
from helpers.projects import write

PLATFORMS = ("linux-64", "osx-arm64", "win-64")
HEAD = "package:\n  name: toy\n  version: '1.0'\n"


def feedstock(folder, files, platforms=PLATFORMS, **keys):
    """Names without a folder go under recipe/. Each keyword is a variant key: one value, or one for each platform."""
    placed = {n if "/" in n or n == "conda-forge.yml" else f"recipe/{n}": textwrap.dedent(t) for n, t in files.items()}
    for at, platform in enumerate(platforms):
        values = {"target_platform": platform, "python": "3.12.* *_cpython"}
        values |= {key: value[at] if isinstance(value, tuple) else value for key, value in keys.items()}
        name = f".ci_support/{platform.replace('-', '_')}_{at}.yaml"
        placed.setdefault(name, "".join(f"{key}:\n- '{value}'\n" for key, value in values.items()))
    return write(folder, placed)


def hints(folder, *arguments):
    """Rule -> (the text of the line that it points at, its platforms)."""
    found = {}
    for finding in report("hook", "run", folder, *arguments)["findings"]:
        lines = (folder / finding["location"]["file"]).read_text(encoding="utf-8-sig").splitlines()
        found[finding["rule"]] = lines[finding["location"]["line"] - 1].strip(), finding["group"]
    return found


def snapshot(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
