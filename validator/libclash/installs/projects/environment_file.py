"""`environment.yml`, with its `pip:` list and conda-lock's `platforms` and selectors."""

import re
from typing import Any

import msgspec

from libclash.installs.projects import condarc
from libclash.installs.projects.document import Document, error_at
from libclash.installs.projects.model import Manifest, Needs, conda_need
from libclash.installs.projects.requirements_file import RequirementLines
from libclash.installs.resolve import credentials
from libclash.model.platforms import OS, Platform
from libclash.model.request import Request
from libclash.model.results import Location, OtherChoice
from libclash.model.terms import Tool
from libclash.support.errors import TargetError

_SELECTOR = re.compile(r"#\s*\[([^\]]+)\]\s*$")
DEFAULT_CHANNEL = "conda-forge"
_EXPORTED = re.compile(r"[^\s=<>]+==?[^\s=*,]+(=\S+)?")
_MAMBA_SELECTOR = re.compile(r"sel\((.*)\)")


class _File(msgspec.Struct):
    dependencies: list[str | dict[str, str | list[str]]] | str
    channels: list[str] | str = ""
    platforms: list[str] | str = ""


def _listed(value: list[Any] | str) -> list[Any]:
    """A key with nothing under it reads as a string."""
    return [each for each in (value if isinstance(value, list) else [value]) if each not in condarc.NULLS]


class EnvironmentFile(Manifest):
    tool = Tool.CONDA

    def __init__(self, document: Document, request: Request) -> None:
        super().__init__(document, request)
        self.refuse_choices()
        self._named_platforms = _listed(document.shaped(document.yaml, _File).platforms)
        self.name_platforms(self._named_platforms)
        self._settings = condarc.read()
        # `conda env export` writes name=version=build, or name=version with --no-builds.
        specs = [
            entry for entry in _listed(document.shaped(document.yaml, _File).dependencies) if isinstance(entry, str)
        ]
        self.is_frozen = not self.platforms and bool(specs) and all(map(_EXPORTED.fullmatch, specs))

    def needs(self, platform: Platform) -> Needs:
        document = self._selected(platform)
        file = document.shaped(document.yaml, _File)
        settings = self._settings
        channels = _listed(file.channels)
        channels = channels if "nodefaults" in channels else [*channels, *settings.channels]
        needs = Needs(channels=settings.locations(channels or [DEFAULT_CHANNEL], document.folder))
        needs.conda_rules = settings.rules
        needs.conda_constraints += settings.pinned_packages
        pip_lines = RequirementLines(needs, document, self.request)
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
                        needs.conda.append(conda_need(self._with_its_channel(text, needs), location))
        listed = {need.name for need in needs.conda}
        usual = (conda_need(spec, document.at(1)) for spec in settings.create_default_packages)
        needs.conda += [need for need in usual if need.name not in listed]
        needs.unchecked += self._left_out_by_selectors(document)
        return needs

    def _with_its_channel(self, spec: str, needs: Needs) -> str:
        """The channel in `defaults::numpy` is looked up in .condarc, as those under `channels` are."""
        from libclash.installs.resolve import conda  # Slow to import.

        name = conda.channel_in(spec)
        locations = self._settings.locations([name], self.document.folder) if name else ()
        if not locations:
            return spec
        if len(locations) > 1 and spec.startswith(f"{name}::"):
            # The solver ties a package to one channel only.
            needs.channels = tuple(dict.fromkeys([*needs.channels, *locations]))
            needs.unchecked.append(self.not_modelled(f"{name}::"))
            return spec.removeprefix(f"{name}::")
        before, _, after = spec.partition(name) if "::" in spec else spec.rpartition(name)
        return before + credentials.remember(locations[0]) + after

    def _left_out_by_selectors(self, selected: Document) -> list[OtherChoice]:
        """List them, unless the file shows that it is for conda-lock."""
        if self._named_platforms or (self.document.folder / "conda-lock.yml").is_file():
            return []
        why = "its selector leaves it out, as conda-lock would. For conda and mamba that is a comment"
        lines = enumerate(zip(self.document.lines, selected.lines, strict=True), 1)
        return [OtherChoice(f"line {number} of {self.path}", why) for number, (line, kept) in lines if line != kept]

    def _selected(self, platform: Platform) -> Document:
        """Return the file with the lines for other platforms left blank, so that the rest keep their numbers."""
        lines = []
        for number, line in enumerate(self.document.lines, 1):
            selector = None if line.lstrip().startswith("#") else _SELECTOR.search(line)
            try:
                is_kept = selector is None or _holds(selector[1], platform, self.document.at(number))
            except TargetError:
                # For conda it is a comment. Only conda-lock, which `platforms` is for, reads selectors.
                if self._named_platforms:
                    raise
                is_kept = True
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
