"""A target before it is placed (Source), where it is placed (Layout), and after (Package)."""

import abc
import enum
import fnmatch
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from libclash.model import conda_specs
from libclash.model.install_set import PackageKind, PackageRef, Target
from libclash.model.platforms import OS, Platform, Version
from libclash.model.pythons import Interpreter, PythonRange
from libclash.packages.binaries.model import Native
from libclash.packages.sources.store import Store
from libclash.support import paths

Promises = Mapping[Platform, Version | None]
"""The platforms that a target is for, each with the oldest macOS, glibc or musl that it claims to run on."""


@dataclass(frozen=True)
class Layout:
    platform: Platform
    python: Interpreter
    site_packages: str
    conda: bool = False
    root: Path | None = None
    """The folder on disk, for an installed environment."""

    @classmethod
    def usual(cls, platform: Platform, python: Interpreter, *, conda: bool) -> "Layout":
        """Return the layout of a new environment."""
        library = "Lib" if platform.os is OS.WINDOWS else f"lib/{python.program_name}"
        return cls(platform, python, f"{library}/site-packages", conda)

    @property
    def target(self) -> Target:
        return Target(self.platform, self.python)

    @property
    def group(self) -> str:
        return self.target.group

    @property
    def library_folder(self) -> str:
        return "Library/bin" if self.platform.os is OS.WINDOWS else "lib"

    @property
    def script_folder(self) -> str:
        return "Scripts" if self.platform.os is OS.WINDOWS else "bin"


class Form(enum.Enum):
    WHEEL = enum.auto()
    CONDA = enum.auto()
    INSTALLED = enum.auto()
    BUILDING = enum.auto()
    """The files of a build prefix that conda-meta does not list."""
    LOOSE = enum.auto()
    """A jar, a zip, a tarball, a plain directory or one binary."""


@dataclass(frozen=True)
class Allowances:
    """The links that a recipe tells its builder not to complain of."""

    libraries: tuple[str, ...] = ()
    """Patterns from `missing_dso_whitelist` or `missing_dso_allowlist`."""
    files: tuple[str, ...] = ()
    """Patterns from `overlinking_ignore_patterns`: the package's own files, whatever they link to."""

    def cover(self, file: str, request: str, answer: str | None = None) -> bool:
        """Whether `file` may ask for `request`. `answer` is the path in the prefix that answers, if one does."""
        name = paths.base_name(request)
        # The builders match against the request, its `$RPATH` form, or the file that they found.
        spellings = [request, name, f"$RPATH/{name}", f"lib/{name}", answer or name]
        patterns = [pattern.lower().replace("**/", "*") for pattern in self.libraries]
        if any(fnmatch.filter(map(str.lower, spellings), pattern) for pattern in patterns):
            return True
        return any(fnmatch.fnmatchcase(file, pattern) for pattern in self.files)


@dataclass(frozen=True, eq=False)
class Package:
    name: str
    version: str
    installer: str
    """`conda`, `pip`, `uv` and so on; empty where no installer knows the files."""
    form: Form
    store: Store
    files: dict[str, str]
    """Path in the prefix -> name in the store."""
    links: dict[str, str] = field(default_factory=dict)
    recorded: dict[str, bytes | None] | None = None
    """Path in the prefix -> the SHA-256 that RECORD, paths.json or conda-meta gives, if it gives one."""
    manifest: str = ""
    """The name of that record, for messages."""
    build: str = ""
    sha256: str | None = None
    """Of the package file, where that is known."""
    relocated: frozenset[str] = frozenset()
    """The files in which the installer has replaced conda's prefix placeholder."""
    placeholders: Mapping[str, str] = field(default_factory=dict)
    """For a conda package file: the path of each binary -> the text in it that the installer replaces by the prefix."""
    requires: tuple[str, ...] = ()
    """conda's `depends`, or the pip requirements that apply to this platform and Python."""
    future_requires: tuple[str, ...] | None = None
    """For a package that is being built, the `depends` that it will get. None where its recipe is not known."""
    recipe_error: str | None = None
    """Why the recipe of a package that is being built cannot be read."""
    allowances: Allowances | None = None
    """For a package that is being built. `conda_recipe.allowances_of` reads those of a package file."""
    constrains: tuple[str, ...] = ()
    """conda specs that must hold if their package is installed."""
    run_exports: Mapping[str, tuple[str, ...]] | None = None
    """The specs that packages built against it inherit, by kind (`weak`, `strong`, ...). None where it is unknown."""
    promises: Promises = field(default_factory=dict)
    pythons: tuple[PythonRange, ...] = ()
    """The Pythons that it claims to work with. Empty for any."""
    is_abi3: bool = False
    """It is a wheel that claims to use only Python's stable ABI."""
    needs_one_python: bool = False
    """Its Requires-Python admits this version of Python and no later one, whatever its tag says."""
    other_hashes: Mapping[str, tuple[str, bytes]] = field(default_factory=dict)
    """Path in the prefix -> the algorithm and digest, where RECORD gives another than SHA-256."""
    import_root: str | None = None
    """For a loose tree of Python modules, its entry in sys.path."""
    judged: bool = True
    """False for what is only context: a fetched dependency, or the host environment of a build."""

    def __str__(self) -> str:
        title = f"{self.name} {self.version}".strip()
        return f"{title} ({self.installer})" if self.installer else title

    @property
    def origin(self) -> Path:
        return self.store.path

    @functools.cached_property
    def fingerprint(self) -> str:
        """Changes whenever its files do."""
        files = self.store.fingerprint_of(self.files.values())
        return f"{files} {self.name} {self.version} {sorted(self.links.items())}"

    @property
    def is_conda(self) -> bool:
        return self.installer == "conda"

    @property
    def exported_specs(self) -> tuple[str, ...] | None:
        """The specs of `run_exports`, of every kind. None where they are unknown."""
        if self.run_exports is None:
            return None
        return tuple(spec for specs in self.run_exports.values() for spec in specs)

    @functools.cached_property
    def requirement_names(self) -> list[str]:
        """The names in `requires`, without conda's virtual packages."""
        names = map(conda_specs.name_in, self.requires)  # A pip requirement starts with its name too.
        return [canonicalize_name(name) for name in names if name and not name.startswith("__")]

    @functools.cached_property
    def distributions(self) -> dict[str, str]:
        """The Python distributions in it, with their versions. A conda package's own name may differ from them."""
        versions: dict[str, str] = {}
        for path in self.files:
            if path.endswith(".dist-info/METADATA"):
                name, version = dist_info_title(paths.parent(path))
                versions[name] = version
        return versions

    @functools.cached_property
    def _natives_by_folder(self) -> dict[str, list[tuple[str, Native]]]:
        return {}

    def namesakes_among(self, modules: list[str]) -> list[str]:
        """Return the modules that are named as the package is: `a_b` and `a.b` for `a-b`."""
        return [name for name in modules if canonicalize_name(name) == canonicalize_name(self.name)]

    def natives(self, within: str = "") -> Iterator[tuple[str, Native]]:
        """Yield its native files below a folder, with their paths in the prefix."""
        if within not in self._natives_by_folder:
            found = []
            for path, name in self.files.items():
                native = self.store.facts(name).native if paths.is_within(path, within) else None
                if native:
                    found.append((path, native))
            self._natives_by_folder[within] = found
        return iter(self._natives_by_folder[within])


def dist_info_title(folder: str) -> tuple[str, str]:
    """Return the name and the version that a .dist-info folder is called after."""
    name, _, version = paths.base_name(folder).removesuffix(".dist-info").rpartition("-")
    return canonicalize_name(name), version


class Source(abc.ABC):
    """One target, read but not yet placed."""

    ref: PackageRef
    path: Path
    """A fetched package may not be there yet: `ArchiveStore.file` makes sure."""
    promises: Promises
    """Empty when it suits any platform."""
    pythons: tuple[PythonRange, ...] = ()
    """Empty when it suits any Python."""
    conda: bool = False

    @property
    def name(self) -> str:
        return self.ref.name

    @property
    def fingerprint(self) -> str | None:
        """Changes whenever any of its files does. None if that cannot be promised."""
        return None

    @property
    def is_environment(self) -> bool:
        return self.ref.kind in (PackageKind.ENVIRONMENT, PackageKind.BUILD_PREFIX)

    @property
    def is_empty(self) -> bool:
        """Whether it holds neither a package nor a binary."""
        return False

    @property
    def only_python(self) -> Interpreter | None:
        """The one Python that it is built for, if there is only one."""
        if len(self.pythons) == 1 and not self.pythons[0].later_versions:
            return self.pythons[0].oldest
        return None

    def suits_platform(self, platform: Platform) -> bool:
        return not self.promises or platform in self.promises

    def suits_python(self, python: Interpreter) -> bool:
        return not self.pythons or any(admitted.admits(python) for admitted in self.pythons)

    def layout(self, target: Target) -> Layout | None:
        """Return the layout that it sets for everything installed with it, as an environment does."""
        return None

    @abc.abstractmethod
    def packages(self, layout: Layout) -> list[Package]:
        """Return its packages, with each file in its installed place. An environment holds many."""

    @functools.cached_property
    def _placements(self) -> dict[tuple[Layout, bool], list[Package]]:
        return {}

    def placed(self, layout: Layout, *, named: bool = True) -> list[Package]:
        """Return `packages`, made once for all the sets that hold this source. Only named ones are judged."""
        if (layout, named) not in self._placements:
            packages = self.packages(layout)
            self._placements[layout, named] = packages if named else [replace(each, judged=False) for each in packages]
        return self._placements[layout, named]
