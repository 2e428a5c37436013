"""A `pylock.toml` of the user's."""

from packaging.utils import canonicalize_name

from libclash.installs.projects.document import Document
from libclash.installs.projects.model import Lock
from libclash.installs.resolve.locked import Locked, WheelLock
from libclash.model.install_set import PackageRef, Target
from libclash.model.platforms import Platform, leading_version
from libclash.model.pythons import Interpreter
from libclash.model.request import Request
from libclash.model.terms import Tool
from libclash.packages.sources import wheel_tags

_NEWEST_FORMAT = 1


class Pylock(Lock):
    tool = Tool.PIP
    manifest_names = ("pyproject.toml", "requirements.in", "requirements.txt")

    def __init__(self, document: Document, request: Request) -> None:
        super().__init__(document, request)
        self.refuse_choices(extras=False, groups=False)
        if leading_version(str(document.toml.get("lock-version")))[:1] > (_NEWEST_FORMAT,):
            raise document.too_new(document.toml["lock-version"], _NEWEST_FORMAT)
        self._lock = WheelLock(document.toml, str(self.path), document.folder)
        tables = self._lock.tables
        lines = document.package_tables("packages")
        self._locations = [next(lines) for _ in tables.packages]
        usual = tables.default_groups or ()
        groups = self.chosen_groups([*(tables.dependency_groups or ()), *usual], usual)
        self._choices = {
            "extras": frozenset(map(canonicalize_name, self.chosen_extras(tables.extras or ()))),
            "dependency_groups": frozenset(groups),
        }
        self.environments = tuple(tables.environments or ())
        self.is_frozen = not self.environments
        self.require_python(str(tables.requires_python or ""))
        self._python: Interpreter | None = None
        self._learn_from_the_wheels()

    def _learn_from_the_wheels(self) -> None:
        """`pip lock` and `uv pip compile` lock for the machine that they run on, and do not say which that was."""
        tags = {wheel_tags.of_file_name(wheel.file_name) for wheels in self._lock.wheels for wheel in wheels}
        platforms = [set(promises) for promises in map(wheel_tags.promises_of, tags) if promises]
        has_markers = self.environments or any(package.marker for package in self._lock.tables.packages)
        if platforms and not has_markers:
            self.platforms = tuple(sorted(set.intersection(*platforms)))
        ranges = (admitted for wheel in tags for admitted in wheel_tags.pythons_of(wheel))
        pythons = {admitted.oldest for admitted in ranges if not admitted.later_versions}
        if len(pythons) == 1:
            self._python = pythons.pop()

    def python_on(self, platform: Platform) -> Interpreter | None:
        return self._python

    def locked(self, target: Target) -> Locked:
        locked = self._lock.select(target, self.system(target), self._choices, locations=self._locations)
        for wheel in locked.files:
            if wheel.name not in locked.indexes and wheel.name not in locked.unmovable:
                _note_origin(wheel, locked)
        return locked


def _note_origin(wheel: PackageRef, locked: Locked) -> None:
    """`uv pip compile` and `pip lock` name no index. The place of a file may show where the other releases are."""
    folder = wheel.address.rpartition("/")[0]
    index, _, last = folder.rpartition("/")
    if wheel.local_path and folder not in locked.folders:
        locked.folders.append(folder)
    elif wheel.is_remote and last == wheel.name and index.count("/") >= 2:
        locked.indexes[wheel.name] = index
