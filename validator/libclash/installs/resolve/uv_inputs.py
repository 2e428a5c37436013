"""The files and variables that tell uv of a project's indexes, and of the versions to keep.

An index's URL may hold a secret, so none goes on the command line, where other users of the machine could read it.
"""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from libclash.installs.resolve import credentials
from libclash.model.terms import Indexes


def preferences(versions: Mapping[str, str], indexes: Indexes) -> list[str]:
    """Return the lines of a pylock file with these versions."""
    lines = ['lock-version = "1.0"', 'created-by = "libclash"']
    for name, version in versions.items():
        lines += ["[[packages]]", f"name = {_toml(name)}", f"version = {_toml(version)}"]
        if name in indexes.by_package:
            # uv ignores a version that is not known to be from the package's own index.
            lines.append(f"index = {_toml(indexes.by_package[name])}")
    return lines if versions else [*lines, "packages = []"]


def variables(indexes: Indexes) -> dict[str, str]:
    for url in (*indexes.extra, *indexes.by_package.values(), *indexes.find_links):
        credentials.remember(url)
    for url, name in indexes.names.items():
        credentials.remember_name(url, name)
    chosen = {}
    if indexes.extra:
        spelled = [f"{indexes.names[url]}={url}" if url in indexes.names else url for url in indexes.extra]
        chosen["UV_INDEX"] = " ".join(dict.fromkeys([*spelled, *os.environ.get("UV_INDEX", "").split()]))
    if indexes.merged and indexes.extra:
        chosen["UV_INDEX_STRATEGY"] = "unsafe-best-match"
    if indexes.prereleases:
        chosen["UV_PRERELEASE"] = "allow"
    return chosen


def for_requirements(specs: Sequence[str], indexes: Indexes, folder: Path) -> list[str]:
    """Write the requirements into the folder, and return the arguments that name them."""
    options = [f"--find-links {url}" for url in indexes.find_links] + ["--no-index"] * indexes.no_index
    requirements = folder / "requirements.in"
    if not indexes.by_package:
        requirements.write_text("\n".join([*options, *specs]), encoding="utf-8")
        return [str(requirements)]
    # Only a project can tie a package to an index.
    names = {url: indexes.names.get(url, f"index-{number}") for number, url in enumerate(indexes.by_package.values())}
    lines = ["[project]", 'name = "your-project"', 'version = "0"', f"dependencies = {_toml(list(specs))}"]
    lines.append("[tool.uv.sources]")
    lines += [f"{_toml(package)} = {{index = {_toml(names[url])}}}" for package, url in indexes.by_package.items()]
    for url, name in names.items():
        lines += ["[[tool.uv.index]]", f"name = {_toml(name)}", f"url = {_toml(url)}", "explicit = true"]
    project = folder / "pyproject.toml"
    project.write_text("\n".join(lines), encoding="utf-8")
    requirements.write_text("\n".join(options), encoding="utf-8")
    return [str(project), str(requirements)]


def _toml(value: str | list[str]) -> str:
    """JSON's strings and arrays are TOML's too."""
    return json.dumps(value, ensure_ascii=False)
