"""The reporter's platform and packages, as far as the paste shows them."""

import enum
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from libclash.commands.triage.libraries import PROJECTS

# Names, versions and paths are held to characters that are safe in a shell command.
_NAME = r"[A-Za-z][\w.-]{0,60}+"
_VERSION = r"(?:\d!)?\d[\w.+]{0,40}+"
_LISTED = re.compile(
    rf"\n[ \t-]{{0,8}}+(?:\[(?:pip3?|conda)\] )?(?P<name>{_NAME})"
    rf"(?:==(?P<frozen>{_VERSION})(?=\s)|=(?P<exported>{_VERSION})=(?P<of>\w+)"
    rf"|[ \t]++(?P<version>{_VERSION})(?:[ \t]++(?P<build>\w++)(?:[ \t]++(?P<channel>[\w/:.-]++))?)?"
    r"(?:[ \t]++<pip>)?[ \t]*+(?=\n))",
    re.ASCII,
)
_IMPORTED = re.compile(r"-packages[/\\]+([A-Za-z]\w{0,60})", re.ASCII)
_TOP_LEVEL = re.compile(r"-packages[/\\]+(\w{1,60})", re.ASCII)
_IMPORT = re.compile(r"\bfrom ([\w.]+) import \S+|\bimport ([\w.]+(?:, ?[\w.]+)*)", re.ASCII)
_PREFIX = re.compile(
    r"""[\s"'(]((?:[A-Za-z]:)?(?:/[\w.@+-]+){1,12}?)/[Ll]ib/(?:python3[\d.]+t?/)?site-packages""", re.ASCII
)
_IS_ENVIRONMENT = re.compile(r"env|conda|forge|mamba", re.IGNORECASE)
_CONDA = re.compile(
    r"(?:ana|mini)conda|/conda/|\.conda\b|miniforge|mamba|\.pixi|conda (?:install|create|list|env)|conda-forge",
    re.IGNORECASE,
)
_EXTENSIONS = re.compile(r"Extension modules: (.*)")
_PYTHON = re.compile(r"(?:python|Python ?|cpython-|\.cp)(3)\.?(\d\d|[89])\b")
_ARM = re.compile(r"need 'arm64|\(arm64\)|ARM-64|aarch64|arm64(?!'\)?,)|/opt/homebrew|0x0*1[89][0-9a-f]{7}\b")
_INTEL = re.compile(r"need 'x86_64|\(x86_64\)|X86-64|x86_64-linux|amd64")
_BUILDS_WITHOUT_DIGITS = ("mkl", "openblas", "blis", "cpu", "cuda", "openmpi", "mpich")
_HASHED_BUILD = re.compile(r"h[0-9a-f]{7}_")
_TOOLING = frozenset({"pytest", "pluggy", "pip", "setuptools", "ipython", "ipykernel", "python", "click"})
_OPENMP_USERS = ("numpy", "scipy", "torch", "pytorch", "scikit-learn", "xgboost", "lightgbm", "faiss-cpu", "faiss")
_MOST_PACKAGES = 8
_HEAD_AND_TAIL = 100_000


class ReportedSystem(enum.Enum):
    MACOS = enum.auto()
    WINDOWS = enum.auto()
    LINUX = enum.auto()


_SYSTEM_SIGNS = {
    ReportedSystem.MACOS: r"\.dylib|(?<!:)/Users/|darwin|Darwin|(?i:mac ?os)|EXC_[BC]|\(lldb\)|fault: 11|trap: 6"
    r"|\n(?:appnope|libcxx)\b",
    ReportedSystem.WINDOWS: r"\.dll|[A-Z]:\\|WinError|DLL load|Windows|0x[cC]0000005|\n(?:pywin32|ucrt)\b",
    ReportedSystem.LINUX: r"\.so\b|/home/|/usr/lib|[Ll]inux|Ubuntu|core dumped|\(gdb\)|\nlibgcc\b",
}
_DISTRIBUTION_SIGNS = {
    "apk": r"(?i:alpine)|Error loading shared library|Error relocating",
    "apt": r"(?i:ubuntu|debian|raspb)|dist-packages|/lib/\w+-linux-gnu|apt-get|-slim",
    "dnf": r"(?i:fedora|centos|rhel|red hat|rocky|almalinux|amazon linux)|\b(?:dnf|yum) ",
}


@dataclass(frozen=True)
class ListedPackage:
    """A line of `pip list`, `pip freeze` or `conda list`."""

    name: str
    version: str
    from_conda: bool
    build: str = ""
    """conda's build string, or the local part of a wheel's version."""

    def option(self, *, pinned: bool = True) -> str:
        """Return the option of `libclash check` that selects the package."""
        flag, equals = ("--conda", "=") if self.from_conda else ("--pip", "==")
        spec = f"{self.name}{equals}{self.version}" if pinned else self.name
        return f"{flag} {shlex.quote(spec)}"


class Reporter:
    """What a report shows of the machine that it came from."""

    def __init__(self, text: str, evidence: str) -> None:
        if len(text) > 2 * _HEAD_AND_TAIL:  # A log says what ran at its ends.
            text = f"{text[:_HEAD_AND_TAIL]}\n{text[-_HEAD_AND_TAIL:]}"
        self._text = text
        self._evidence = evidence
        self.system = _system(evidence) or _system(text)
        self.listed = _listed_packages(text)
        self.uses_conda = bool(_CONDA.search(text)) or any(package.from_conda for package in self.listed.values())

    def system_installers(self) -> list[str]:
        """Return the system package managers that the reporter may have."""
        if self.system is ReportedSystem.WINDOWS:
            return []
        if self.system is ReportedSystem.MACOS:
            return ["brew"]
        for installer, signs in _DISTRIBUTION_SIGNS.items():
            if re.search(signs, self._text):
                return [installer]
        if self.system is ReportedSystem.LINUX:
            return ["apt", "dnf"]
        return ["apt", "dnf", "brew"]

    def involved(self, *, openmp: bool) -> list[ListedPackage]:
        """Return the listed packages that the failure touches, those of its evidence first."""
        names = [*_imported(self._evidence), *_owners(self._evidence)]
        folders = _imported(self._text)
        names += [*folders, *_owners(" ".join(f"/{folder}/" for folder in folders))]
        if openmp:
            names += _OPENMP_USERS
        chosen = [self.listed[name] for name in dict.fromkeys(names) if name in self.listed and name not in _TOOLING]
        return chosen[:_MOST_PACKAGES]

    def target_options(self) -> list[str]:
        """Return `--platform` and `--python`, where they are known."""
        options = []
        platform = self.platform()
        if platform:
            options.append(f"--platform {platform}")
        python = self.python()
        if python:
            options.append(f"--python {python}")
        return options

    def python(self) -> str | None:
        listed = self.listed.get("python")
        found = _PYTHON.search(f"python{listed.version}" if listed else self._text)
        return f"{found[1]}.{found[2]}" if found else None

    def prefix(self) -> str | None:
        """Return the folder of the environment that failed, if the report shows one."""
        for text in (self._evidence, self._text):
            found = _PREFIX.search(text.replace("\\\\", "/").replace("\\", "/"))
            if found and _IS_ENVIRONMENT.search(found[1]) and "..." not in found[1]:
                return found[1]
        return None

    def platform(self) -> str | None:
        if self.system is ReportedSystem.WINDOWS:
            return "win-64"
        is_intel = _INTEL.search(self._text)
        if self.system is ReportedSystem.MACOS:
            if is_intel:
                return "osx-64"
            return "osx-arm64" if _ARM.search(self._text) else None
        if "aarch64" in self._text:
            return "linux-aarch64"
        return "linux-64" if is_intel else None


def last_package(text: str) -> str | None:
    """Return the top-level folder of the last path in the text that lies in site-packages."""
    return next(reversed(_IMPORTED.findall(text)), None)


def folders_in(text: str) -> list[str]:
    """Return the top-level name of each path in the text that lies in site-packages."""
    return _TOP_LEVEL.findall(text)


def imports_in(text: str) -> list[str]:
    """Return the top-level modules of the import statements in the text."""
    statements = (first or second for first, second in _IMPORT.findall(text))
    return [module.strip().partition(".")[0] for modules in statements for module in modules.split(",")]


def _system(text: str) -> ReportedSystem | None:
    return next((system for system, signs in _SYSTEM_SIGNS.items() if re.search(signs, text)), None)


def _listed_packages(text: str) -> dict[str, ListedPackage]:
    packages: dict[str, ListedPackage] = {}
    for found in _LISTED.finditer(f"\n{text}\n"):
        name = canonicalize_name(found["name"])
        version = found["frozen"] or found["exported"] or found["version"]
        build = found["build"] or found["of"]
        is_a_sentence = build and build.isalpha() and build not in _BUILDS_WITHOUT_DIGITS
        if is_a_sentence or ("." not in version and not _HASHED_BUILD.search(build or "")):
            continue
        if build and not build.startswith("pypi"):
            packages[name] = ListedPackage(found["name"], version, from_conda=True, build=build)
        else:
            public, _, local = version.partition("+")
            packages.setdefault(name, ListedPackage(name, public, from_conda=False, build=local))
    return packages


def _imported(text: str) -> list[str]:
    folders = _IMPORTED.findall(text)
    folders += [module.strip().partition(".")[0] for line in _EXTENSIONS.findall(text) for module in line.split(",")]
    return list(map(canonicalize_name, dict.fromkeys(folders)))


def _owners(text: str) -> Iterable[str]:
    return (name for project in PROJECTS if re.search(project.signs, text) for name in project.packages)
