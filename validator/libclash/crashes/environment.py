"""The reporter's platform and packages, as far as the paste shows them."""

import re
from collections.abc import Iterable

from packaging.utils import canonicalize_name

from libclash.crashes.libraries import PROJECTS

# Names and versions are held to characters that are safe in a shell command.
_NAME = r"[A-Za-z][\w.-]{0,60}+"
_VERSION = r"\d[\w.+]{0,40}+"
_LISTED = re.compile(
    rf"\n[ \t-]{{0,8}}+(?P<name>{_NAME})(?:==(?P<frozen>{_VERSION})(?=\s)|=(?P<exported>{_VERSION})=(?P<of>\w+)"
    rf"|[ \t]++(?P<version>{_VERSION})(?:[ \t]++(?P<build>\w++)(?:[ \t]++(?P<channel>[\w/:.-]++))?)?[ \t]*+(?=\n))",
    re.ASCII,
)
_IMPORTED = re.compile(r"-packages[/\\]+([A-Za-z]\w{0,60})", re.ASCII)
_EXTENSIONS = re.compile(r"Extension modules: (.*)")
_PYTHON = re.compile(r"(?:python|Python ?|cpython-|\.cp)(3)\.?(\d\d|[89])\b")
_MACOS = re.compile(r"\.dylib|/Users/|darwin|macOS")
_WINDOWS = re.compile(r"\.dll|:\\|WinError|DLL load")
_ARM = re.compile(r"need 'arm64|\(arm64\)|ARM-64|aarch64|arm64(?!'\)?,)|/opt/homebrew|0x0*1[89][0-9a-f]{7}\b")
_INTEL = re.compile(r"need 'x86_64|\(x86_64\)|X86-64|x86_64-linux|amd64")
_TOOLING = frozenset({"pytest", "pluggy", "pip", "setuptools", "ipython", "ipykernel", "python", "click"})
_OPENMP_USERS = ("numpy", "scipy", "torch", "pytorch", "scikit-learn", "xgboost", "lightgbm", "faiss-cpu", "faiss")
_MOST_PACKAGES = 8
_HEAD_AND_TAIL = 500_000


def sample(text: str) -> str:
    """The ends of a huge log, which is where it says what ran."""
    return text if len(text) <= 2 * _HEAD_AND_TAIL else f"{text[:_HEAD_AND_TAIL]}\n{text[-_HEAD_AND_TAIL:]}"


def listed_packages(text: str) -> dict[str, str]:
    """The option that selects each package of a `pip list`, `pip freeze` or `conda list`."""
    options: dict[str, str] = {}
    for found in _LISTED.finditer(f"\n{text}\n"):
        name = canonicalize_name(found["name"])
        version = found["frozen"] or found["exported"] or found["version"]
        build = found["build"] or found["of"]
        if "." not in version:
            continue
        if build and not build.startswith("pypi"):
            options[name] = f"--conda {found['name']}={version}"
        else:
            options.setdefault(name, f"--pip {name}=={version.partition('+')[0]}")
    return options


def selection(text: str, clues: Iterable[str], *, openmp: bool) -> str:
    """The options that rebuild the part of the reporter's environment that matters, or nothing."""
    listed = listed_packages(text)
    involved = [name for clue in (*clues, text) for name in _named_in(clue, whole=clue is text)]
    involved += _OPENMP_USERS if openmp else ()
    chosen = [listed[name] for name in dict.fromkeys(involved) if name in listed and name not in _TOOLING]
    if not chosen:
        return ""
    options = chosen[:_MOST_PACKAGES]
    if platform := _platform(text):
        options.append(f"--platform {platform}")
    if python := _PYTHON.search(text):
        options.append(f"--python {python[1]}.{python[2]}")
    return " ".join(options)


def package_of(path: str) -> str | None:
    found = _IMPORTED.search(path)
    return found[1] if found else None


def _named_in(text: str, *, whole: bool) -> list[str]:
    folders = _IMPORTED.findall(text)
    folders += [module.strip().partition(".")[0] for line in _EXTENSIONS.findall(text) for module in line.split(",")]
    folders = list(dict.fromkeys(folders))
    signs = " ".join(f"/{folder}/" for folder in folders) if whole else text
    names: list[str] = [name for project in PROJECTS if re.search(project.signs, signs) for name in project.packages]
    return [*map(canonicalize_name, folders), *names]


def _platform(text: str) -> str | None:
    if _MACOS.search(text):
        return "osx-64" if _INTEL.search(text) else "osx-arm64" if _ARM.search(text) else None
    if _WINDOWS.search(text):
        return "win-64"
    return "linux-aarch64" if "aarch64" in text else "linux-64" if _INTEL.search(text) else None
