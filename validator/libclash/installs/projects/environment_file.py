"""`environment.yml`, with its `pip:` list and conda-lock's `platforms` and selectors."""

import os
import re
from typing import Any

import msgspec

from libclash.installs.projects.document import Document, error_at
from libclash.installs.projects.model import Manifest, Needs, conda_need
from libclash.installs.projects.requirements_file import RequirementLines
from libclash.model.platforms import OS, Platform
from libclash.model.request import Request
from libclash.model.results import Location
from libclash.model.terms import Tool

_SELECTOR = re.compile(r"#\s*\[([^\]]+)\]\s*$")
_MAMBA_SELECTOR = re.compile(r"sel\((.*)\)")
_DEFAULTS = ["main"]
"""What conda calls `defaults` is the channel `main`."""


class _File(msgspec.Struct):
    dependencies: list[str | dict[str, str | list[str]]] | str
    channels: list[str] | str = ""
    platforms: list[str] | str = ""


def _listed(value: list[Any] | str) -> list[Any]:
    """A key with nothing under it reads as an empty string."""
    return value if isinstance(value, list) else [value] * bool(value)


def channel_locations(names: list[str], document: Document) -> tuple[str, ...]:
    """Return the channels as the solver takes them. A folder is relative to the file."""
    locations = []
    for name in map(os.path.expandvars, names):
        folder = document.folder / name
        if name == "defaults":
            locations += _DEFAULTS
        elif os.path.isdir(folder / "noarch"):
            locations.append(str(folder.resolve()))
        elif name != "nodefaults":
            locations.append(name)
    return tuple(locations)


class EnvironmentFile(Manifest):
    tool = Tool.CONDA

    def __init__(self, document: Document, request: Request) -> None:
        super().__init__(document, request)
        self.refuse_choices()
        self.name_platforms(_listed(document.shaped(document.yaml, _File).platforms))

    def needs(self, platform: Platform) -> Needs:
        document = self._selected(platform)
        file = document.shaped(document.yaml, _File)
        needs = Needs(channels=channel_locations(_listed(file.channels), document))
        pip_lines = RequirementLines(needs)
        for entry in _listed(file.dependencies):
            table = entry if isinstance(entry, dict) else {"": entry}
            for key, value in table.items():
                selector = _MAMBA_SELECTOR.fullmatch(key)
                for text in _listed(value):
                    location = document.find(
                        rf"""(^|[\s"'\[,]){re.escape(text)}($|[\s"'\],])""",
                        after=r"pip\s*:" if key == "pip" else r"^dependencies",
                    )
                    if key == "pip":
                        pip_lines.add(text, location)
                    elif key and not selector:
                        raise error_at(location, f"'{key}:' is not something that a list of dependencies can hold")
                    elif not selector or _holds(selector[1], platform, location):
                        needs.conda.append(conda_need(text, location))
        return needs

    def _selected(self, platform: Platform) -> Document:
        """Return the file with the lines for other platforms left blank, so that the rest keep their numbers."""
        lines = []
        for number, line in enumerate(self.document.lines, 1):
            selector = None if line.lstrip().startswith("#") else _SELECTOR.search(line)
            is_kept = selector is None or _holds(selector[1], platform, self.document.at(number))
            lines.append(line if is_kept else "")
        return Document(self.path, "\n".join(lines))


def _holds(selector: str, platform: Platform, location: Location) -> bool:
    import jinja2.sandbox  # Slow to import.

    systems = {str(system): system is platform.os for system in OS} | {"unix": platform.os is not OS.WINDOWS}
    machines = {name: name == platform.machine for name in ("x86_64", "arm64", "ppc64le", "s390x")}
    machines |= {"aarch64": platform.subdir == "linux-aarch64", "x86": platform.machine.startswith("x86")}
    subdirs = {f"{system}64": platform.subdir == f"{system}-64" for system in OS}
    environment = jinja2.sandbox.SandboxedEnvironment(undefined=jinja2.StrictUndefined)
    try:
        return bool(environment.compile_expression(selector, undefined_to_none=False)(systems | machines | subdirs))
    except (jinja2.TemplateError, TypeError) as error:
        raise error_at(location, f"the selector [{selector}] does not name a platform: {error}") from None
