"""The releases that an index or a channel has of one package."""

import tempfile
import urllib.parse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html.parser import HTMLParser
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from libclash.errors import FetchError
from libclash.install_set import PackageKind, PackageRef, Target
from libclash.redaction import redact
from libclash.resolve import credentials, network
from libclash.resolve.uv_command import explain_failure, run_uv
from libclash.resolve.wheel_choice import best_wheel
from libclash.sources.conda import pythons_of
from libclash.sources.python_metadata import marker_environment


@dataclass(frozen=True)
class Release:
    ref: PackageRef
    is_yanked: bool = False
    is_prerelease: bool = False
    requires: tuple[str, ...] | None = None
    """conda's `depends` as the channel gives them, with its patches. A Python index does not list requirements."""


def conda_releases(name: str, target: Target, channels: Sequence[str] = ()) -> list[Release]:
    """Return every build that suits the target, oldest first. A channel marks none as yanked: it takes them out."""
    from libclash.resolve import conda  # Slow to import.

    releases = []
    for record in conda.records_of(name, channels, target.platform):
        depends = list(record.depends)
        pythons = pythons_of({"name": name, "version": record.version, "build": record.build, "depends": depends})
        if not pythons or any(python.admits(target.python) for python in pythons):
            ref = conda.ref_of(record)
            releases.append(Release(ref, is_prerelease=conda.is_prerelease(ref.version), requires=tuple(depends)))
    return releases


def pip_releases(name: str, target: Target, index_url: str | None = None) -> list[Release]:
    """Return the wheel that an installer would take of each version that has one for the target, oldest first."""
    python = marker_environment(target)["python_full_version"]
    wheels: dict[Version, dict[PackageRef, bool]] = {}
    for link in _project_links(canonicalize_name(name), index_url):
        url, _, fragment = link.url.partition("#")
        file_name = urllib.parse.unquote(urllib.parse.urlsplit(url).path.rpartition("/")[2])
        try:
            project, version, _, _ = parse_wheel_filename(file_name)
        except InvalidWheelFilename:
            continue
        if _admits(link.requires_python, python):
            hashes = dict(urllib.parse.parse_qsl(fragment))
            ref = PackageRef(
                PackageKind.PIP, project, url, str(version), sha256=hashes.get("sha256"), md5=hashes.get("md5")
            )
            wheels.setdefault(version, {})[ref] = link.is_yanked
    releases = []
    for version, is_yanked in sorted(wheels.items()):
        offered = [ref for ref in is_yanked if not is_yanked[ref]]
        best = best_wheel(offered, target) or best_wheel(is_yanked, target)
        if best:
            releases.append(Release(best, is_yanked[best], version.is_prerelease))
    return releases


def _admits(requires_python: str, python: str) -> bool:
    try:
        return python in SpecifierSet(requires_python)
    except InvalidSpecifier:
        return True


class _FileLink(NamedTuple):
    url: str
    requires_python: str
    is_yanked: bool


class _ProjectPage(HTMLParser):
    """A project's page in the simple repository API (PEP 503 and 592)."""

    def __init__(self, url: str, text: str) -> None:
        super().__init__()
        self._url = url
        self.links: list[_FileLink] = []
        self.feed(text)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = dict(attrs)
        if tag == "a" and values.get("href"):
            url = urllib.parse.urljoin(self._url, values["href"])
            self.links.append(_FileLink(url, values.get("data-requires-python") or "", "data-yanked" in values))


def _project_links(name: str, index_url: str | None) -> list[_FileLink]:
    """As uv does, take the first index that has the project."""
    for index in _indexes(index_url):
        page = _read_page(f"{credentials.remember(index).rstrip('/')}/{name}/")
        if page and page.links:
            return page.links
    return []


def _indexes(index_url: str | None) -> Iterator[str]:
    """Ask uv, so that its settings count here as they do in a solve. Its default index comes last."""
    with tempfile.TemporaryDirectory() as folder:
        nothing = Path(folder, "requirements.in")
        nothing.touch()
        listed = Path(folder, "requirements.txt")
        done = run_uv(["pip", "compile", str(nothing), "--emit-index-url", "--output-file", str(listed)], index_url)
    if done.returncode:
        raise FetchError(f"cannot tell which package index to use: {explain_failure(done)}")
    for option in ("--extra-index-url ", "--index-url "):
        yield from (line.removeprefix(option) for line in done.stdout.splitlines() if line.startswith(option))


def _read_page(url: str) -> _ProjectPage | None:
    folder = PackageRef(PackageKind.PIP, "", url).local_path
    if folder is not None:
        page = folder.resolve() / "index.html"
        return _ProjectPage(page.as_uri(), page.read_text("utf-8", "replace")) if page.is_file() else None
    return network.retrying("list releases", lambda patience: _fetch_page(url, patience))


def _fetch_page(url: str, patience: network.Patience) -> _ProjectPage | None:
    import requests  # Slow to import.

    with requests.Session() as session, network.get(session, url, {"Accept": "text/html"}, patience) as reply:
        if reply.status_code == 404:
            return None
        if not reply.ok:
            raise FetchError(f"cannot list releases: {credentials.host_of(url)} answers {reply.status_code}")
        return _ProjectPage(redact(reply.url), reply.text)
