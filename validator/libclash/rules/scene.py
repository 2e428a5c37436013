"""What rules look at, and what they return."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from packaging.utils import canonicalize_name

from libclash import paths
from libclash.binaries.model import Binary, Native
from libclash.imports.modules import Modules
from libclash.knowledge import runtimes
from libclash.loaders.process import Image, Phase, Process
from libclash.loaders.system import System
from libclash.request import Imports, Request
from libclash.results import Finding, Location, Severity, Verdict
from libclash.sources.package import Form, Package
from libclash.sources.prefix import Prefix

Effects = Mapping[Imports, Verdict]


@dataclass(frozen=True)
class Judgement:
    finding: Finding
    effects: Effects = field(default_factory=dict)
    """How it moves the verdict of each order."""


@dataclass
class Scene:
    request: Request
    prefix: Prefix
    system: System
    modules: Modules
    processes: list[Process]
    natives: dict[str, Native]
    """The native files of the judged packages."""

    @functools.cached_property
    def binaries(self) -> dict[str, Binary]:
        """The judged files and all others of the prefix that some process loads, each as this platform's slice."""
        judged = {path: binary for path in self.natives if (binary := self.prefix.binary(path))}
        images = (image for process in self.processes for image in (*process.images, *process.dropped))
        return judged | {image.path: image.binary for image in images if image.inside and image.binary}

    @functools.cached_property
    def present(self) -> frozenset[str]:
        """The names of the packages and of the Python distributions in them."""
        return frozenset(
            canonicalize_name(name) for one in self.prefix.packages for name in (one.name, *one.distributions)
        )

    def are_alternatives(self, first: Image, second: Image) -> bool:
        """Whether two files look like builds of one module, say for different processors, of which one is imported."""
        short, long = sorted((runtimes.stem(first.path), runtimes.stem(second.path)), key=len)
        alike = paths.parent(first.path) == paths.parent(second.path) and short.lstrip("_").partition("_")[0] in long
        return alike and second.cause.target == second.path and second.cause.phase is not Phase.IMPORT

    def judged_binaries(self) -> Iterator[tuple[Package, dict[str, Binary]]]:
        return self.by_owner({path: one for path, one in self.binaries.items() if self.prefix.owners[path].judged})

    def by_owner(self, binaries: Mapping[str, Binary]) -> Iterator[tuple[Package, dict[str, Binary]]]:
        grouped: dict[Package, dict[str, Binary]] = {}
        for path, binary in binaries.items():
            grouped.setdefault(self.prefix.owners[path], {})[path] = binary
        return iter(grouped.items())

    def owner_name(self, path: str) -> str:
        owner = self.prefix.owners.get(path)
        return owner.name if owner else "system"

    def judge(
        self,
        rule: str,
        severity: Severity,
        key: Iterable[str],
        *,
        message: str,
        remedy: str,
        files: Iterable[str],
        effects: Effects | None = None,
        location: Location | None = None,
        owners: Iterable[Package] = (),
        mendable: bool = False,
    ) -> Judgement:
        """`key` makes the id, so it holds no version, hash or Python tag."""
        involved = tuple(dict.fromkeys(files))
        packages = [*owners, *filter(None, map(self.prefix.owners.get, involved))]
        names = tuple(dict.fromkeys(package.name for package in packages))
        if mendable and any(package.form is not Form.LOOSE for package in packages):
            remedy = f"{remedy} To mend it: {self._fix_command()}"
        identity = ":".join([rule, *key])
        finding = Finding(
            identity, rule, severity, message, self.prefix.layout.group, involved, names, remedy, location
        )
        return Judgement(finding, effects or {})

    def _fix_command(self) -> str:
        installed = self.prefix.layout.root and not any(target.is_file() for target in self.request.targets)
        ending = "" if self.request.building else "--in-place" if installed and not self.request.pip else "-o fixed"
        return " ".join(filter(None, ["libclash fix", self.request.arguments(), ending]))

    def chain(self, image: Image) -> str:
        """How an image came to be loaded, as `import a -> a/_core.so -> libx.so`."""
        files = [self.prefix.short(one.path) if one.inside else one.path for one in image.ancestry() if one.path]
        modules = list(image.cause.modules[:1])
        return " -> ".join([*(f"import {name}" for name in modules), *reversed(files)])


def listing(names: Iterable[str], most: int = 4) -> str:
    items = list(dict.fromkeys(names))
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def spell(imports: Imports) -> str:
    return "`" + "; ".join(f"import {name}" for name in imports) + "`" if imports else "loading them together"
