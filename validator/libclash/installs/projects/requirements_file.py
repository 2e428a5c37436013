"""`requirements.txt`, and the `pip:` list of an `environment.yml`.

uv is not given these files as they are: it builds an editable entry, or one under `--no-binary`, whatever it is told.
So their lines are sorted here, and `packaging` parses each requirement.
"""

import argparse
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from packaging.markers import InvalidMarker, Marker

from libclash.installs.projects import direct_references
from libclash.installs.projects.document import Document, error_at
from libclash.installs.projects.model import Manifest, Needs, PipNeed, parse_requirement
from libclash.installs.projects.pyproject import add_requirement, add_source_tree
from libclash.installs.resolve import releases
from libclash.model.platforms import Platform
from libclash.model.request import Request
from libclash.model.results import Location
from libclash.model.terms import Tool
from libclash.support.errors import TargetError
from libclash.support.redaction import expand_variables, redact

_COMMENT = re.compile(r"(^|\s)#.*")
_FIRST_OPTION = re.compile(r"(^|\s)--?[A-Za-z]")


class _Options(argparse.ArgumentParser):
    """The options of pip's "Requirements File Format"."""

    def __init__(self) -> None:
        super().__init__(add_help=False)
        self.add_argument("-r", "--requirement")
        self.add_argument("-c", "--constraint")
        self.add_argument("-e", "--editable", nargs="+")
        self.add_argument("-i", "--index-url")
        for repeated in (["--extra-index-url"], ["-f", "--find-links"], ["--hash"]):
            self.add_argument(*repeated, action="append", default=[])
        for switch in ("--no-index", "--pre", "--prefer-binary", "--require-hashes", "--no-deps"):
            self.add_argument(switch, action="store_true")
        for ignored in ("--no-binary", "--only-binary", "--trusted-host", "--use-feature", "--config-settings"):
            self.add_argument(ignored)
        self.add_argument("--global-option")

    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


class RequirementsFile(Manifest):
    tool = Tool.PIP

    def __init__(self, document: Document, request: Request) -> None:
        super().__init__(document, request)
        self.refuse_choices()
        self._needs = Needs()
        RequirementLines(self._needs).read(document)

    def needs(self, platform: Platform) -> Needs:
        return self._needs


class RequirementLines:
    """Adds what lines ask for to `needs`."""

    def __init__(self, needs: Needs) -> None:
        self._needs = needs
        self._needs.indexes.merged = True
        self._options = _Options()
        self._seen: set[tuple[str, bool]] = set()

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
        self._add_options(options, location)
        if options.editable:
            self._add_reference(f"{' '.join(options.editable)} ;{marker}", location)
        elif as_constraints and text and not direct_references.is_bare(text):
            constraint = parse_requirement(text, location)
            if not constraint.url:
                self._needs.constraints.append(str(constraint))
        elif direct_references.is_bare(text):
            self._add_reference(text, location, options.hash)
        elif text:
            need = PipNeed(parse_requirement(text, location), location, _sha256s(options.hash))
            add_requirement(self._needs, need, _folder_of(location))

    def _add_options(self, options: argparse.Namespace, location: Location) -> None:
        indexes = self._needs.indexes
        folder = _folder_of(location)
        if options.index_url:
            indexes.default = direct_references.as_url(options.index_url, folder)
        indexes.extra += [direct_references.as_url(url, folder) for url in options.extra_index_url]
        indexes.find_links += [direct_references.as_url(url, folder) for url in options.find_links]
        indexes.no_index |= options.no_index
        indexes.prereleases |= options.pre
        if options.requirement:
            self._include(options.requirement, location, as_constraints=False)
        if options.constraint:
            self._include(options.constraint, location, as_constraints=True)

    def _include(self, name: str, location: Location, *, as_constraints: bool) -> None:
        if not name.startswith(("http://", "https://")):
            self.read(_included(name, location), as_constraints=as_constraints)
        elif (name, as_constraints) not in self._seen:
            self._seen.add((name, as_constraints))
            for line, _ in _logical_lines(Document(Path(location.file), releases.read_text(name))):
                self.add(line, location, as_constraints=as_constraints)

    def _add_reference(self, text: str, location: Location, hashes: list[str] | None = None) -> None:
        """Add a path or a URL that has no name before it."""
        reference, condition, *_ = *re.split(r"\s;|;\s" if "://" in text else ";", text, maxsplit=1), ""
        try:
            marker = Marker(condition) if condition.strip() else None
        except InvalidMarker:
            raise error_at(location, f"'{condition.strip()}' is not a marker") from None
        reference, extras = direct_references.without_extras(reference.strip())
        url = direct_references.as_url(reference, _folder_of(location))
        name = direct_references.name_in(url)
        if direct_references.is_wheel(url):
            requirement = parse_requirement(f"{name}[{','.join(extras)}] @ {url}", location)
            requirement.marker = marker
            self._needs.pip.append(PipNeed(requirement, location, _sha256s(hashes or [])))
        else:
            add_source_tree(self._needs, name or redact(reference), url, extras, marker)


def _folder_of(location: Location) -> Path:
    return Path(location.file).absolute().parent


def _sha256s(hashes: list[str]) -> frozenset[str]:
    return frozenset(entry.removeprefix("sha256:").lower() for entry in hashes if entry.startswith("sha256:"))


def _included(name: str, location: Location) -> Document:
    path = Path(os.path.normpath(Path(location.file).parent / name.removeprefix("file:")))
    try:
        return Document(path)
    except TargetError as error:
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
