"""A repair as data."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from libclash.engine.loaders.process import Failure
from libclash.engine.rules.scene import Scene
from libclash.model.results import Finding
from libclash.packages.sources.package import Form, Package


class RefusedError(Exception):
    """The repair would not be safe. The message says why."""


@dataclass(frozen=True)
class Action:
    """What is done to one file. Actions hold only relative routes, so they mean the same in every group."""

    wording = ""


@dataclass(frozen=True)
class Remove(Action):
    wording = "remove {path}"


@dataclass(frozen=True)
class LinkTo(Action):
    wording = "replace {path} with a link to {target}"
    target: str


@dataclass(frozen=True)
class Redirect(Action):
    wording = "in {path}, ask for {new} instead of {old}"
    old: str
    new: str


@dataclass(frozen=True)
class Renumber(Action):
    wording = "in {path}, give the ordinals imported from {request} the numbers that their names have in the new DLL"
    request: str
    ordinals: tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class AddRpath(Action):
    wording = "in {path}, add the rpath {rpath}"
    rpath: str


@dataclass(frozen=True)
class DropRepeatedRpaths(Action):
    wording = "in {path}, keep the first of each repeated rpath"


@dataclass(frozen=True)
class Sign(Action):
    wording = "sign {path} ad hoc"


@dataclass(frozen=True)
class RunpathToRpath(Action):
    wording = "in {path}, turn DT_RUNPATH into DT_RPATH"


@dataclass(frozen=True)
class ClearExecutableStack(Action):
    wording = "in {path}, stop asking for an executable stack"


@dataclass(frozen=True)
class InsertDllDirectoryCall(Action):
    wording = "in {path}, call os.add_dll_directory for {route}"
    route: str


@dataclass(frozen=True)
class DropLine(Action):
    wording = "in {path}, drop the line {line}"
    line: str


@dataclass(frozen=True)
class Require(Action):
    """The package is no longer self-contained."""

    wording = "record that {package} needs {name} {version}"
    name: str
    version: str
    from_conda: bool


@dataclass(frozen=True)
class RenewRecord(Action):
    wording = "write the record of {package} again from its files"


def member_name(package: Package, path: str) -> str:
    """Return the name that a file or a link has in its package's archive or folder."""
    if path in package.files:
        return package.files[path]
    if package.form is Form.LOOSE:
        return path.partition("/")[2]
    return path


@dataclass(frozen=True)
class Step:
    package: Package
    path: str
    """A path in the prefix. Empty for an action on the whole package."""
    action: Action

    @property
    def member(self) -> str:
        return member_name(self.package, self.path)

    def __str__(self) -> str:
        return self.action.wording.format(path=self.path, package=self.package.name, **vars(self.action))


@dataclass(frozen=True)
class Plan:
    steps: tuple[Step, ...]
    proof: str
    """Why the steps are safe."""


@dataclass(frozen=True)
class Problem:
    """A finding, with what a planner may look at and change."""

    finding: Finding
    scene: Scene
    may_change: Callable[[Package], bool]
    failures: tuple[Failure, ...] = ()
    """The failed loads behind the finding."""
    keep: tuple[str, ...] = ()
    """The names of the packages whose copy of a library must stay."""

    def own_files(self) -> Iterator[tuple[Package, str]]:
        """Yield the files of the finding that may be changed, each with its package."""
        for path in self.finding.files:
            owner = self.scene.prefix.owners.get(path)
            if owner and path in owner.files and self.may_change(owner):
                yield owner, path


Planner = Callable[[Problem], list[Plan]]
"""Returns plans to try, best first: none if the finding has no safe mend in what may be changed. May refuse."""
