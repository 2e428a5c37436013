"""`requirements.txt`, and the `pip:` list of an `environment.yml`.

uv refuses or ignores several of pip's options, and must fetch or build an entry that has no name. So the lines are
read here, as pip reads them, and uv resolves what they ask for.
"""

import argparse
import contextlib
import os
import re
import shlex
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from packaging.markers import InvalidMarker, Marker
from packaging.utils import canonicalize_name

from libclash.installs.projects import direct_references
from libclash.installs.projects.document import Document, error_at
from libclash.installs.projects.model import Manifest, Needs, PipNeed, parse_requirement
from libclash.installs.projects.pyproject import Pyproject, StandardTables
from libclash.installs.resolve import releases, uv_settings
from libclash.installs.resolve.locked import Unbuilt, is_wheel, local_path
from libclash.model.platforms import Platform
from libclash.model.pythons import Interpreter, parse_python
from libclash.model.request import Request
from libclash.model.results import Location, OtherChoice, Skipped
from libclash.model.terms import Tool
from libclash.support.errors import TargetError
from libclash.support.redaction import expand_variables

_COMMENT = re.compile(r"(^|\s)#.*")
_FIRST_OPTION = re.compile(r"(^|\s)--?[A-Za-z]")
_COMPILED_FOR = re.compile(r"^#.*(?:pip-compile with [Pp]ython |uv pip compile .*--python-version[ =])(3\.\d+)", re.M)
_NAMES_IN_SETUP = {
    "setup.py": re.compile(r"""\bsetup\(\s*name\s*=\s*["']([\w.-]+)["']\s*[,)]"""),
    "setup.cfg": re.compile(r"^\[metadata\]\n(?:(?!\[).*\n)*?name\s*=\s*([\w.-]+)\s*$", re.MULTILINE),
}
_DEEPEST_INCLUDE = 100
_SETTINGS_OF_PIP = (
    *("extra-index-url", "find-links", "trusted-host", "no-binary", "only-binary", "constraint", "requirement"),
    *("all-releases", "only-final", "uploaded-prior-to"),
)
_SWITCHES_OF_PIP = ("no-index", "pre", "prefer-binary")
_PATHS_OF_PIP = ("find-links", "constraint", "requirement")


class _Options(argparse.ArgumentParser):
    """The options of pip's "Requirements File Format"."""

    def __init__(self) -> None:
        super().__init__(add_help=False)
        self.add_argument("-e", "--editable", nargs="+")
        self.add_argument("-i", "--index-url", "--pypi-url")
        self.add_argument("--uploaded-prior-to")
        for repeated in (
            *("-r --requirement", "-c --constraint", "-f --find-links", "--extra-index-url", "--hash"),
            *("--trusted-host", "--no-binary", "--only-binary", "--all-releases", "--only-final"),
            # These do not change which files are taken.
            *("--use-feature", "-C --config-settings", "--global-option"),
        ):
            self.add_argument(*repeated.split(), action="append", default=[])
        for switch in (
            "--no-index",
            "--pre",
            "--prefer-binary",
            "--require-hashes",
            "--no-require-hashes",
            "--no-deps",
        ):
            self.add_argument(switch, action="store_true")

    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


class RequirementsFile(Manifest):
    tool = Tool.PIP

    def __init__(self, document: Document, request: Request) -> None:
        super().__init__(document, request)
        self.refuse_choices()
        self._needs = Needs()
        RequirementLines(self._needs, document, request).read(document)
        specifiers = [need.requirement.specifier for need in self._needs.pip if not need.requirement.url]
        self.is_frozen = bool(specifiers) and all(re.fullmatch(r"===?[^*,]+", str(each)) for each in specifiers)

    def python_on(self, platform: Platform) -> Interpreter | None:
        stated = _COMPILED_FOR.search(self.document.text)
        return parse_python(stated[1]) if stated and "--universal" not in self.document.text else None

    def needs(self, platform: Platform) -> Needs:
        return self._needs


class InstalledByPip(Pyproject):
    """A project that shows no sign of another tool. pip's own settings count for it."""

    def needs(self, platform: Platform) -> Needs:
        needs = super().needs(platform)
        RequirementLines(needs, self.document, self.request)
        return needs


class RequirementLines:
    """Adds what lines ask for to `needs`, after what pip's own settings say."""

    def __init__(self, needs: Needs, document: Document, request: Request) -> None:
        self._needs = needs
        needs.indexes.merged = True
        needs.indexes.folder = document.folder
        self._options = _Options()
        self._seen: set[tuple[str, bool]] = set()
        self._depth = 0
        self._web_file = ""
        """The URL of the file that is being read, if it is on the web."""
        # With a default index of uv's own, the user installs with uv, which reads none of pip's settings.
        self._is_for_uv = uv_settings.has_own_default(document.folder)
        if not request.index_url and not self._is_for_uv:
            self._add_settings(document.at(1))

    def _add_settings(self, location: Location) -> None:
        """Add what pip.conf and the PIP_ variables say."""
        for key in _SETTINGS_OF_PIP:
            for value in uv_settings.pip_values(key):
                # A path in a setting starts at the working directory.
                is_path = key in _PATHS_OF_PIP and os.path.exists(value)
                self.add(f"--{key} {shlex.quote(os.path.abspath(value) if is_path else value)}", location)
        for key in filter(uv_settings.pip_switch, _SWITCHES_OF_PIP):
            self.add(f"--{key}", location)
        if uv_settings.pip_switch("no-deps"):
            self._needs.unchecked.append(OtherChoice("pip's setting `no-deps`", "the dependencies were judged too"))

    def read(self, document: Document, *, as_constraints: bool = False) -> None:
        identity = (os.path.realpath(document.path), as_constraints)
        if identity not in self._seen:
            self._seen.add(identity)
            for line, location in _logical_lines(document):
                self.add(line, location, as_constraints=as_constraints)

    def add(self, line: str, location: Location, *, as_constraints: bool = False) -> None:
        line = expand_variables(line)
        first_option = _FIRST_OPTION.search(line)
        split = first_option.start() if first_option else len(line)
        text = line[:split].strip()
        # A `;` within a word may be part of a password.
        words, marker, *_ = *re.split(r"\s;|;\s", line[split:], maxsplit=1), ""
        try:
            # A backslash is part of a Windows path here, and no escape.
            options = self._options.parse_args(shlex.split(words.replace("\\", "/")))
        except ValueError as error:
            raise error_at(location, str(error)) from None
        if options.editable:
            self._add_reference(f"{' '.join(options.editable)} ;{marker}", location)
        elif not text:
            self._add_options(options, location)
        elif direct_references.is_bare(text) and as_constraints:
            url = direct_references.as_url(text, _folder_of(location))
            if is_wheel(url):
                self._needs.constraints.append(f"{direct_references.name_in(url)} @ {url}")
        elif direct_references.is_bare(text):
            self._add_reference(text, location, options.hash)
        elif as_constraints:
            self._needs.constraints.append(str(parse_requirement(text, location)))
        else:
            need = PipNeed(parse_requirement(text, location), location, _sha256s(options.hash))
            direct_references.add_requirement(self._needs, need, _folder_of(location))

    def _add_options(self, options: argparse.Namespace, location: Location) -> None:
        indexes = self._needs.indexes
        folder = _folder_of(location)
        if options.index_url:
            indexes.default = direct_references.as_url(options.index_url, folder)
            if not self._is_for_uv:
                indexes.extra = []  # For pip it takes the place of every index that was named before.
        for url in options.extra_index_url:
            # Of two equal wheels, pip takes that of the later index, and uv that of the earlier.
            indexes.extra.insert(len(indexes.extra) if self._is_for_uv else 0, direct_references.as_url(url, folder))
        places = (direct_references.as_url(place, folder) for place in options.find_links)
        # pip passes over a folder that is not there, and uv would fail.
        indexes.find_links += [url for url in places if not _is_missing(url)]
        indexes.no_index |= options.no_index
        self._add_release_options(options)
        indexes.prefers_wheels |= options.prefer_binary
        indexes.exclude_newer = options.uploaded_prior_to or indexes.exclude_newer
        indexes.trusted_hosts += options.trusted_host
        for option, lists in (("--no-binary", options.no_binary), ("--only-binary", options.only_binary)):
            for name in filter(None, ",".join(lists).split(",")):
                indexes.binary_options = _with_binary_option(indexes.binary_options, option, name)
        # pip follows only the first include of a line.
        for name in (options.requirement or options.constraint)[:1]:
            self._depth += 1
            if self._depth > _DEEPEST_INCLUDE:
                raise error_at(location, f"the includes are nested more than {_DEEPEST_INCLUDE} deep")
            self._include(name, location, as_constraints=not options.requirement)
            self._depth -= 1

    def _add_release_options(self, options: argparse.Namespace) -> None:
        """Pre-releases are admitted for all packages or for none. An exception for some is listed."""
        indexes, unchecked = self._needs.indexes, self._needs.unchecked
        indexes.prereleases |= options.pre or ":all:" in options.all_releases
        if ":all:" in options.only_final:
            indexes.prereleases = False
        for names in sorted(set(options.all_releases) - {":all:", ":none:"}):
            unchecked.append(Skipped(f"the pre-releases of {names}", "only --pre admits them here"))
        for names in sorted(set(options.only_final) - {":all:", ":none:"}) if indexes.prereleases else ():
            unchecked.append(Skipped(f"the final releases of {names}", "--pre admits every pre-release here"))

    def _include(self, name: str, location: Location, *, as_constraints: bool) -> None:
        including = self._web_file
        if including:
            name = urllib.parse.urljoin(including, name)
        if not name.startswith(("http://", "https://")):
            self.read(_included(name, location), as_constraints=as_constraints)
        elif (name, as_constraints) not in self._seen:
            self._seen.add((name, as_constraints))
            self._web_file = name
            for line, _ in _logical_lines(Document(Path(location.file), releases.read_text(name))):
                self.add(line, location, as_constraints=as_constraints)
            self._web_file = including

    def _add_reference(self, text: str, location: Location, hashes: list[str] | None = None) -> None:
        """Add a path or a URL that has no name before it."""
        reference, condition, *_ = *re.split(r"\s;|;\s" if "://" in text else ";", text, maxsplit=1), ""
        try:
            marker = Marker(condition) if condition.strip() else None
        except InvalidMarker:
            raise error_at(location, f"'{condition.strip()}' is not a marker") from None
        reference, extras = direct_references.without_extras(reference.strip())
        url = direct_references.as_url(reference, _folder_of(location))
        name = direct_references.name_in(url) if is_wheel(url) else _project_name(url)
        if name:
            requirement = parse_requirement(f"{name}[{','.join(extras)}] @ {url}", location)
            requirement.marker = marker
            need = PipNeed(requirement, location, _sha256s(hashes or []))
            direct_references.add_requirement(self._needs, need, _folder_of(location))
        else:
            name = direct_references.name_in(reference) or _name_in_setup(url) or reference
            self._needs.unbuilt.append(Unbuilt(name, direct_references.why_unbuilt(url), marker))


def _with_binary_option(lines: list[str], option: str, name: str) -> list[str]:
    """For pip a later option wins: `:none:` takes back the earlier ones of its kind, and `:all:` those of both."""
    if name == ":none:":
        return [line for line in lines if not line.startswith(option)]
    kept = [] if name == ":all:" else [line for line in lines if line.split()[-1] != name]
    return [*kept, f"{option} {name}"]


def _is_missing(url: str) -> bool:
    path = local_path(url)
    return path is not None and not os.path.exists(path)


def _project_name(url: str) -> str | None:
    folder = local_path(url)
    if folder is None or not os.path.isfile(folder / "pyproject.toml"):
        return None
    document = Document(folder / "pyproject.toml")
    with contextlib.suppress(KeyError, TypeError):
        return StandardTables(document).name or str(document.toml["tool"]["poetry"]["name"])
    return None


def _name_in_setup(url: str) -> str | None:
    """Return the name that setuptools' files spell out, so that no namesake from an index is judged in its place."""
    folder = local_path(url)
    for file_name, pattern in _NAMES_IN_SETUP.items():
        if (
            folder
            and os.path.isfile(folder / file_name)
            and (name := pattern.search(Document(folder / file_name).text))
        ):
            return canonicalize_name(name[1])
    return None


def _folder_of(location: Location) -> Path:
    return Path(location.file).absolute().parent


def _sha256s(hashes: list[str]) -> frozenset[str]:
    return frozenset(entry.removeprefix("sha256:").lower() for entry in hashes if entry.startswith("sha256:"))


def _included(name: str, location: Location) -> Document:
    path = local_path(name) if name.startswith("file:/") else Path(location.file).parent / name.removeprefix("file:")
    short = Path(os.path.normpath(path or name))
    try:
        # After a link, `..` leads elsewhere than it seems to.
        return Document(short if os.path.realpath(short) == os.path.realpath(path or name) else path or short)
    except (TargetError, ValueError) as error:
        raise error_at(location, str(error)) from None


def _logical_lines(document: Document) -> Iterator[tuple[str, Location]]:
    """Yield each line without its comment, joined with those that continue it."""
    parts: list[str] = []
    for number, line in enumerate([*document.lines, ""], 1):
        text = _COMMENT.sub("", line).rstrip()
        parts.append(text.removesuffix("\\"))
        if not text.endswith("\\"):
            joined = "".join(parts).strip()
            if joined:
                yield joined, document.at(number + 1 - len(parts))
            parts = []
