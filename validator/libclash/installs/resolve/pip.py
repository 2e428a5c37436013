"""Resolving pip requirements for any platform and Python, with uv, on top of what is installed already."""

import re
import zipfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import tomli
import tomli_w
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from libclash.installs.resolve import credentials, download, inert_python, systems, uv_settings, wheel_choice
from libclash.installs.resolve.locked import (
    NO_BINARY,
    ONLY_SDIST,
    Locked,
    WheelLock,
    unknown_requirements,
)
from libclash.installs.resolve.sandbox import Sandbox, sandbox
from libclash.installs.resolve.uv_command import explain_failure, failure_kind
from libclash.model.install_set import PackageRef, Target
from libclash.model.terms import Terms
from libclash.packages.archives.facts import sha256_of
from libclash.support import progress
from libclash.support.errors import FetchError, UnsolvableError, UsageError

_HIGHEST_BUILD_TAG = "999999"
_MISSING_LIST = re.compile(r"Failed to read `--find-links` URL: (\S+).*\((?:404|410) ", re.DOTALL)


class Installed(NamedTuple):
    """A distribution that is there before the resolution."""

    version: str
    requires: Sequence[str] = ()
    """As in its metadata, with markers."""


def spec_name(text: str) -> str:
    try:
        return canonicalize_name(Requirement(text).name)
    except InvalidRequirement as error:
        raise UsageError(f"'{text}' is not a pip requirement: {str(error).splitlines()[0]}") from error


def resolve(
    specs: Sequence[str],
    target: Target,
    terms: Terms,
    *,
    installed: Mapping[str, Installed] = {},
    upgraded: Collection[str] = (),
    excluded: Collection[str] = (),
) -> tuple[Locked, set[str]]:
    """Return what an installer would add or replace, and the installed distributions that it would use as they are.

    What is `installed` stays if it meets the requirements, unless it is to be `upgraded` to the newest release.
    The `excluded` packages count as present, whatever is required of them.
    """
    installed = {name: each for name, each in installed.items() if is_version(each.version)}
    preferred = {name: each.version for name, each in installed.items() if name not in upgraded}
    with (
        sandbox(terms.indexes, inert_python.describe(target, terms.virtual_packages)) as box,
        progress.task(f"Resolving {', '.join(specs[:4])} for {target.platform}"),
    ):
        _write_stand_ins(box.folder / "installed", installed, target, terms)
        question = _Question(box, specs, target, terms, set(excluded), preferred)
        locked = question.answer([])
        only_wheels: list[str] = []
        for entry in locked.unbuilt if terms.indexes.prefers_wheels else ():
            try:
                locked = question.answer([*only_wheels, entry.name])
                only_wheels.append(entry.name)
            except UnsolvableError:
                continue
    kept = {
        wheel.name
        for wheel in locked.files
        if wheel.name in installed.keys() - locked.unmovable
        and Version(wheel.version) == Version(installed[wheel.name].version)
    }
    locked.files = {wheel: None for wheel in locked.files if wheel.name not in kept}
    return locked, kept


def is_version(text: str) -> bool:
    try:
        Version(text)
    except InvalidVersion:
        return False
    return True


def _write_stand_ins(folder: Path, installed: Mapping[str, Installed], target: Target, terms: Terms) -> None:
    """Show uv each installed distribution as a wheel that has only its metadata, and beats every other wheel."""
    folder.mkdir()
    ranks = wheel_choice.tag_ranks(target, systems.os_version(target.platform, terms.virtual_packages))
    best_tag = next(iter(ranks)) if target.python.is_cpython else "py3-none-any"
    for name, each in installed.items():
        title = f"{name.replace('-', '_')}-{Version(each.version)}"
        lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {each.version}"]
        lines += [f"Requires-Dist: {spec}" for spec in each.requires]
        with zipfile.ZipFile(folder / f"{title}-{_HIGHEST_BUILD_TAG}-{best_tag}.whl", "w") as wheel:
            wheel.writestr(f"{title}.dist-info/METADATA", "\n".join(lines) + "\n")


class _Question:
    """One `uv pip compile`."""

    def __init__(
        self,
        box: Sandbox,
        specs: Sequence[str],
        target: Target,
        terms: Terms,
        excluded: set[str],
        preferred: Mapping[str, str],
    ) -> None:
        self._box = box
        self._specs = specs
        self._target = target
        self._terms = terms
        self._excluded = excluded
        self._preferred = preferred
        self._find_links = list(terms.indexes.find_links)
        self._project = terms.indexes.folder or Path.cwd()
        # uv looks into these for every package, and they are no indexes to tie one to.
        lists = uv_settings.find_links(self._project)
        self._ties = {name: url for name, url in terms.indexes.by_package.items() if url.rstrip("/") not in lists}

    def answer(self, only_wheels: Sequence[str]) -> Locked:
        box, terms = self._box, self._terms
        output = self._write_preferences()
        arguments = ["pip", "compile", *self._write_requirements(only_wheels), "--excludes", self._write_excluded()]
        if terms.pip_constraints:
            arguments += ["--constraints", box.write("constraints.txt", terms.pip_constraints)]
        if terms.pip_overrides:
            arguments += ["--overrides", box.write("overrides.txt", terms.pip_overrides)]
        if terms.conda_rules.strategy != "highest":
            arguments += ["--resolution", terms.conda_rules.strategy]  # pixi's holds for wheels too.
        # Each of these overrides a setting, which could write the user's file or leave packages out.
        arguments += ["--output-file", output, "--format=pylock.toml", "--no-universal", "--deps"]
        done = box.ask_without_builds(arguments, lambda name, _: self._exclude(name))
        if done.returncode and self._drop_missing_list(done.stderr):
            return self.answer(only_wheels)
        if done.returncode:
            raise self._error(explain_failure(done), failure_kind(done))
        lock = WheelLock(tomli.loads(Path(output).read_text("utf-8")), "uv's answer", box.folder, box.copy.original)
        self._keep_listed_hashes(lock)
        locked = lock.select(self._target, terms.virtual_packages)
        from_source = " ".join(line for line in terms.indexes.binary_options if line.startswith("--no-binary"))
        for number, entry in enumerate(locked.unbuilt):
            if entry.why.startswith(ONLY_SDIST) and {entry.name, ":all:"} & set(from_source.replace(",", " ").split()):
                locked.unbuilt[number] = replace(entry, why=NO_BINARY)
        locked.unbuilt += [*box.left_out.values(), *map(unknown_requirements, sorted(box.incomplete))]
        return locked

    def _drop_missing_list(self, error: str) -> bool:
        """pip passes over a `--find-links` page that is gone. Return whether uv failed for one."""
        missing = _MISSING_LIST.search(error)
        if not missing:
            return False
        page = credentials.without_login(missing[1]).rstrip("/")
        for url in self._find_links:
            if credentials.without_login(url).rstrip("/") == page:
                self._find_links.remove(url)
                return True
        return False

    def _error(self, reason: str, kind: type[FetchError]) -> FetchError:
        """It names no platform, so that a reason which holds for all is given once."""
        wanted = ", ".join(self._specs[:4]) + (f" and {len(self._specs) - 4} more" if len(self._specs) > 4 else "")
        return kind(f"cannot resolve {wanted}: {reason}")

    def _exclude(self, name: str) -> None:
        self._excluded.add(name)
        self._write_excluded()

    def _write_excluded(self) -> str:
        return self._box.write("excludes.txt", sorted(self._excluded))

    def _write_preferences(self) -> str:
        """uv keeps the versions that it finds in its output file, if they are from the package's own index."""
        packages = [
            {"name": name, "version": version} | ({"index": self._ties[name]} if name in self._ties else {})
            for name, version in self._preferred.items()
        ]
        text = tomli_w.dumps({"lock-version": "1.0", "created-by": "libclash", "packages": packages})
        return self._box.write("pylock.toml", [text])

    def _write_requirements(self, only_wheels: Sequence[str]) -> list[str]:
        indexes = self._terms.indexes
        specs = list(map(self._box.in_the_copy, self._specs))
        options = [f"--find-links {url}" for url in ((self._box.folder / "installed").as_uri(), *self._find_links)]
        options += ["--no-index"] * indexes.no_index + indexes.binary_options
        options += [f"--only-binary {name}" for name in only_wheels]
        if not self._ties:
            return [self._box.write("requirements.in", [*options, *specs])]
        # Only a project can tie a package to an index.
        urls = dict.fromkeys(self._ties.values())
        names = {url: indexes.names.get(url) or f"index-{number}" for number, url in enumerate(urls)}
        flat = {index.url.rstrip("/") for index in uv_settings.uv_indexes(self._project) if index.is_flat}
        with_url = {spec_name(spec) for spec in specs if Requirement(spec).url}
        settings = {
            "sources": {name: {"index": names[url]} for name, url in self._ties.items() if name not in with_url},
            "index": [
                {"name": name, "url": url, "explicit": True, "format": "flat" if url.rstrip("/") in flat else "simple"}
                for url, name in names.items()
            ],
        }
        project = {"project": {"name": "your-project", "version": "0", "dependencies": specs}, "tool": {"uv": settings}}
        (self._box.folder / "project").mkdir(exist_ok=True)
        project_file = self._box.write("project/pyproject.toml", [tomli_w.dumps(project)])
        return [project_file, self._box.write("requirements.in", options)]

    def _keep_listed_hashes(self, lock: WheelLock) -> None:
        """Of a package with `--hash` options, pip takes only a file that has one of them."""
        system = self._terms.virtual_packages
        for package, wheels in zip(lock.tables.packages, lock.wheels, strict=True):
            hashes = self._terms.hashes.get(package.name)
            fitting = [wheel for wheel in wheels if hashes and wheel_choice.best_wheel([wheel], self._target, system)]
            if not hashes or not fitting or any(f"-{_HIGHEST_BUILD_TAG}-" in wheel.file_name for wheel in fitting):
                continue
            wheels[:] = [wheel for wheel in fitting if _sha256_of(wheel) in hashes]
            if not wheels and not (package.sdist and package.sdist.hashes.get("sha256") in hashes):
                raise self._error(f"{fitting[0].file_name} has none of the hashes listed for it", UnsolvableError)


def _sha256_of(wheel: PackageRef) -> str:
    return wheel.sha256 or sha256_of(download.download_one(wheel))
