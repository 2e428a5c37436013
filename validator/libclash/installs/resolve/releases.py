"""The releases that an index or a channel has of one package."""

import functools
import hashlib
import threading
import urllib.parse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html.parser import HTMLParser
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from libclash.installs.resolve import credentials, network, uv_settings
from libclash.installs.resolve.sandbox import sandbox
from libclash.installs.resolve.uv_command import explain_failure
from libclash.installs.resolve.wheel_choice import best_wheel
from libclash.model.install_set import PackageKind, PackageRef, Target
from libclash.model.terms import CondaRules, Indexes
from libclash.packages.sources.conda import pythons_of
from libclash.packages.sources.python_metadata import marker_environment
from libclash.support import cache
from libclash.support.errors import FetchError
from libclash.support.threads import map_by_size


@dataclass(frozen=True)
class Release:
    ref: PackageRef
    is_yanked: bool = False
    is_prerelease: bool = False
    requires: tuple[str, ...] | None = None
    """conda's `depends` as the channel gives them, with its patches. A Python index does not list requirements."""


def conda_releases(
    name: str, target: Target, channels: Sequence[str] = (), rules: CondaRules | None = None
) -> list[Release]:
    """Return every build that suits the target, oldest first. A channel marks none as yanked: it takes them out."""
    from libclash.installs.resolve import conda  # Slow to import.

    releases = []
    for record in conda.records_of(name, channels, target.platform, rules or CondaRules()):
        depends = list(record.depends)
        pythons = pythons_of({"name": name, "version": record.version, "build": record.build, "depends": depends})
        if not pythons or any(python.admits(target.python) for python in pythons):
            ref = conda.ref_of(record)
            releases.append(Release(ref, is_prerelease=conda.is_prerelease(ref.version), requires=tuple(depends)))
    return releases


def pip_releases(name: str, target: Target, indexes: Indexes) -> list[Release]:
    """Return the wheel that an installer would take of each version that has one for the target, oldest first."""
    python = marker_environment(target)["python_full_version"]
    wheels: dict[Version, dict[PackageRef, bool]] = {}
    credentials.remember_settings(indexes)
    for link in _project_links(canonicalize_name(name), indexes, lambda: _places(indexes)):
        url, _, fragment = link.url.partition("#")
        try:
            project, version, _, _ = parse_wheel_filename(link.file_name)
        except InvalidWheelFilename:
            continue
        if project == canonicalize_name(name) and _admits(link.requires_python, python):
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


def urls_of_files(wheels: Sequence[PackageRef], indexes: Indexes) -> list[str | None]:
    """Return where the indexes keep these wheels. The answers are kept apart from the facts, which may be shared."""
    asking = threading.Lock()
    ask_once = functools.cache(lambda: _places(indexes))

    def places() -> tuple[list[str], list[str]]:
        with asking:
            return ask_once()

    def url_of(wheel: PackageRef) -> str | None:
        index = indexes.by_package.get(wheel.name, indexes.default)
        key = hashlib.sha256(f"{index} {wheel.file_name} {wheel.sha256}".encode()).hexdigest()
        kept = cache.directory("links") / key
        if kept.is_file() and (url := kept.read_text("utf-8")).endswith(".whl"):
            return url
        for link in _project_links(wheel.name, indexes, places):
            if link.file_name == wheel.file_name:
                url = link.url.partition("#")[0]
                if credentials.without_login(url) == url:  # A signed link is a secret, and it expires.
                    kept.write_text(url, "utf-8")
                return url
        return None

    credentials.remember_settings(indexes)
    return map_by_size(url_of, wheels, lambda _: 1)


def usual_index(indexes: Indexes) -> str:
    return _places(indexes)[0][-1]


def read_text(url: str) -> str:
    """Return a text file from the web, such as a list of constraints."""
    page = network.retrying(f"read {url}", lambda patience: _fetch_page(credentials.remember(url), patience))
    if page is None:
        raise FetchError(f"{url} does not exist")
    return page.text


def _admits(requires_python: str, python: str) -> bool:
    try:
        return python in SpecifierSet(requires_python)
    except InvalidSpecifier:
        return True


class _FileLink(NamedTuple):
    url: str
    requires_python: str
    is_yanked: bool

    @property
    def file_name(self) -> str:
        return urllib.parse.unquote(urllib.parse.urlsplit(self.url).path.rpartition("/")[2])


class _ProjectPage(HTMLParser):
    """A project's page in the simple repository API (PEP 503 and 592)."""

    def __init__(self, url: str, text: str) -> None:
        super().__init__()
        self._url = url
        self.text = text
        self.links: list[_FileLink] = []
        self.feed(text)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = dict(attrs)
        if tag == "a" and values.get("href"):
            url = urllib.parse.urljoin(self._url, values["href"])
            self.links.append(_FileLink(url, values.get("data-requires-python") or "", "data-yanked" in values))


def _project_links(name: str, indexes: Indexes, places: Callable[[], tuple[list[str], list[str]]]) -> list[_FileLink]:
    if name in indexes.by_package:
        own = indexes.by_package[name].rstrip("/")
        # A lock does not say whether its source is an index or a plain list of wheels.
        return _links_at(f"{own}/{name}/") or _links_at(own, may_be_closed=True)
    known_indexes, lists = places()
    links = [link for place in dict.fromkeys([*indexes.find_links, *lists]) for link in _links_at(place)]
    for index in () if indexes.no_index else known_indexes:
        # Some indexes, such as PyTorch's, answer 403 for a project that they do not have.
        listed = _links_at(f"{index.rstrip('/')}/{name}/", may_be_closed=index != known_indexes[-1])
        links += listed
        if listed and not indexes.merged:
            break
    return links


def _places(indexes: Indexes) -> tuple[list[str], list[str]]:
    """Return the indexes, with the default last, and the lists of wheels. uv is asked, so that its settings count."""
    with sandbox(indexes, {}) as box:
        arguments = ["--emit-index-url", "--emit-find-links", "--format=requirements.txt"]
        done = box.ask(["pip", "compile", box.write("nothing.in", []), *arguments, "-o", box.write("nothing.txt", [])])
    if done.returncode:
        raise FetchError(f"cannot tell which package index to use: {explain_failure(done)}")
    lines = box.copy.with_original_paths(done.stdout).splitlines()

    def values(option: str) -> list[str]:
        places = (line.removeprefix(option) for line in lines if line.startswith(option))
        return [uv_settings.as_url(place, indexes.folder or Path()) for place in places]

    return [*values("--extra-index-url "), *values("--index-url ")], values("--find-links ")


def _links_at(url: str, *, may_be_closed: bool = False) -> list[_FileLink]:
    url = credentials.remember(url)
    path = PackageRef(PackageKind.PIP, "", url).local_path
    if path is None:
        page = network.retrying("list releases", lambda patience: _fetch_page(url, patience, may_be_closed))
        return page.links if page else []
    path = path.resolve()
    page_file = path / "index.html" if path.is_dir() else path
    if page_file.is_file():
        return _ProjectPage(page_file.as_uri(), page_file.read_text("utf-8", "replace")).links
    return [_FileLink(wheel.as_uri(), "", is_yanked=False) for wheel in sorted(path.glob("*.whl"))]


def _fetch_page(url: str, patience: network.Patience, may_be_closed: bool = False) -> _ProjectPage | None:
    import requests  # Slow to import.

    with requests.Session() as session, network.get(session, url, {"Accept": "text/html"}, patience) as reply:
        if reply.status_code == 404 or (may_be_closed and reply.status_code == 403):
            return None
        if not reply.ok:
            raise FetchError(f"cannot list releases: {credentials.host_of(url)} answers {reply.status_code}")
        return _ProjectPage(credentials.without_login(reply.url), reply.text)
