"""What it means that a module below the top level raised on import: a failure, a warning, or a reason to skip it."""

import ast
import contextlib
import enum
import re
import sys
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from packaging.utils import canonicalize_name

from libclash.commands.smoke.raised import Raised
from libclash.engine.analysis import Analysis
from libclash.engine.imports.finder import ModuleKind
from libclash.engine.rules.scene import Scene
from libclash.knowledge import wants
from libclash.model import conda_specs
from libclash.model.platforms import OS
from libclash.packages.sources import python_metadata
from libclash.packages.sources.package import Form, Package

_MISSING_LIBRARY = re.compile(
    r"([^\s/:]+): cannot open shared object|Library not loaded: (?:\S*/)?(\S+)|Error loading shared library (\S+):"
    r"|(DLL) load failed|Could not find module '(?:[^']*\\)?([^'\\]+)'"
)
_PRINTED_LACK = re.compile(r"^ModuleNotFoundError: No module named '([\w.]+)'", re.MULTILINE)
_SPEAKS_OF_A_LIBRARY = re.compile(r"(shared|dynamic|native) librar|library not found|\blib[\w+-]+\.(so|dylib)\b")
_ASKS_TO_INSTALL = re.compile(r"install|optional|extra|requires|required|not available", re.IGNORECASE)
_FOR_AN_EXTRA = re.compile(r"""(?P<name>[\w.-]+)[^;]*;.*\bextra\s*==\s*["'](?P<extra>[^"']+)""")
_ILLEGAL_INSTRUCTION = ("SIGILL", "STATUS_ILLEGAL_INSTRUCTION")
_REFUSED_LEVEL = "CPU ISA level is lower than required"
_PATH = re.compile(r"\S*[/\\]\S*")
_LARGEST_SOURCE = 1 << 20


class Weight(enum.Enum):
    SKIPPED = enum.auto()
    UNDECLARED = enum.auto()
    """It wants a project that nothing declares."""
    DOUBTFUL = enum.auto()
    """It fails for a reason that may be meant."""
    FAILED = enum.auto()


class Weighed(NamedTuple):
    weight: Weight
    why: str = ""
    """For SKIPPED, what the module wants. For UNDECLARED, the module that it lacks."""


def weigh(module: str, raised: Raised, package: Package, scene: Scene) -> Weighed:
    error = raised.origin
    if error.is_a("SystemExit"):
        return Weighed(Weight.SKIPPED, "to be run as a script")
    library = missing_library(error.message)
    wanted = _machine_wanted(module, raised, library, scene.prefix.layout.platform.os)
    if wanted:
        return Weighed(Weight.SKIPPED, wanted)
    provider = owner_of(error.module, scene)
    if error.is_a("ModuleNotFoundError") and error.module and not provider:
        return _of_absent_project(module, error, package, scene)
    lacks_own_part = error.is_a("ModuleNotFoundError") and provider is package
    if (library or lacks_own_part) and (error is not raised or _is_only_tried(module, package)):
        return Weighed(Weight.SKIPPED, f"the optional {library or error.module}")
    if error.is_a("NameError") and any(_sources_with(f"{module.rpartition('.')[2]}.py", package)):
        return Weighed(Weight.SKIPPED, "to be run by another module, which names its file")
    if error.is_deliberate:
        return _of_refusal(error, package, scene)
    is_circular = "partially initialized module" in error.message
    if is_circular and "._" in module:
        return Weighed(Weight.SKIPPED, "to be imported by another module first")
    if is_circular or (provider and provider not in with_requirements(package, scene)):
        return Weighed(Weight.DOUBTFUL)
    return Weighed(Weight.FAILED)


def wants_a_newer_processor(module: str, signal: str | None, error: str) -> bool:
    """Whether a build that is named for an instruction set has met a processor without it."""
    is_too_new = signal in _ILLEGAL_INSTRUCTION or _REFUSED_LEVEL in error
    return is_too_new and wants.PROCESSOR_WORDS.search(module) is not None


def unbuilt_requirement(raised: Raised | None, output: str, analysis: Analysis) -> str | None:
    """Return the requirement for lack of which an import failed, if it is one that has no wheel."""
    if raised is None:
        return None
    # An extension prints why its own import has failed, and then raises an error that does not say.
    absent = [raised.origin.module] if raised.origin.is_a("ModuleNotFoundError") else _PRINTED_LACK.findall(output)[-1:]
    install_set = analysis.assembly.install_set
    left_out = {item.what.removeprefix("the requirement ") for item in install_set.skipped} | install_set.terms.unbuilt
    wanted = _letters(_distribution_of(absent[0])) if absent else ""
    return next((name for name in sorted(left_out) if wanted and wanted in _letters(name) and " " not in name), None)


def _distribution_of(module: str) -> str:
    top = module.partition(".")[0].lower()
    return wants.DISTRIBUTIONS.get(top, top)


def missing_library(message: str) -> str | None:
    found = _MISSING_LIBRARY.search(message)
    return next(filter(None, found.groups())) if found else None


def owner_of(module: str, scene: Scene) -> Package | None:
    """Return the package that holds a module, or the nearest package above it. A namespace package has no owner."""
    while module:
        found = scene.modules.finder.find(module)
        if found:
            return None if found.kind is ModuleKind.NAMESPACE else scene.prefix.owners.get(found.path)
        module = module.rpartition(".")[0]
    return None


def with_requirements(package: Package, scene: Scene) -> list[Package]:
    """Return a package, and then all that it requires, the nearest first."""
    by_name = {name: other for other in scene.prefix.packages for name in other.distributions}
    by_name |= {canonicalize_name(other.name): other for other in scene.prefix.packages}
    found = [package]
    for user in found:
        required = dict.fromkeys(by_name[name] for name in user.requirement_names if name in by_name)
        found += [other for other in required if other not in found]
    return found


def _machine_wanted(module: str, raised: Raised, library: str | None, system: OS) -> str | None:
    """Go by the module's name, by the name that it lacks, and by its own words."""
    if library and wants.GPU_LIBRARIES.match(library):
        return "a GPU"
    if library and wants.DESKTOP_LIBRARIES.match(library):
        return "a display"
    error = raised.origin
    # Many modules are called `display`, and few of them need one.
    texts = [(module.partition(".")[2] or module).replace("display", "")]
    if raised.is_deliberate or error.is_a("KeyError", "RuntimeError"):
        texts.append(_PATH.sub("", raised.message))
    if error.is_a("ModuleNotFoundError"):
        texts.append(error.module)
    elif error.module.partition(".")[0] in sys.stdlib_module_names:
        texts.append(_PATH.sub("", error.message))
    else:
        # A name such as `winreg` counts, and one such as `win_type` does not.
        texts += re.findall(r"(?:import name|no attribute) '([A-Za-z0-9]+)'", error.message)
    elsewhere = [words for other, words in wants.SYSTEM_WORDS.items() if other is not system]
    if system is OS.WINDOWS:
        elsewhere.append(wants.UNIX_WORDS)
    kinds = {"another platform": elsewhere, "a GPU": [wants.GPU_WORDS], "a display": [wants.DISPLAY_WORDS]}
    words = [word for text in texts for word in re.findall(r"[A-Za-z0-9]+", text)]
    return next((kind for kind, known in kinds.items() if any(p.fullmatch(w) for p in known for w in words)), None)


def _of_absent_project(module: str, error: Raised, package: Package, scene: Scene) -> Weighed:
    """The import may be the package's own, or that of an optional part of one of its requirements."""
    askers = dict.fromkeys([package, *filter(None, map(scene.prefix.owners.get, error.files))])
    spelling = _letters(_distribution_of(error.module))
    if spelling == "pytest":
        return Weighed(Weight.SKIPPED, "pytest")
    declaring = [asker for asker in askers if spelling in map(_letters, asker.requirement_names)]
    if declaring:
        is_there = any(_letters(other.name) == spelling for other in scene.prefix.packages)
        if is_there or declaring[0].form is Form.INSTALLED:
            return Weighed(Weight.FAILED)
        return Weighed(Weight.SKIPPED, f"{error.module}, which could not be installed")
    for asker in askers:
        for extra, name in _optional_requirements(asker):
            is_alike = spelling in _letters(name) or _letters(name) in _letters(error.module)
            if is_alike or _letters(extra) == _letters(module.rpartition(".")[2]):
                return Weighed(Weight.SKIPPED, f"the extra {asker.name}[{extra}]" if extra else f"the optional {name}")
    return Weighed(Weight.UNDECLARED, error.module)


def _letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def _optional_requirements(package: Package) -> Iterator[tuple[str, str]]:
    """Yield each extra with a project that it brings. For conda's `constrains`, the extra is empty."""
    for path, member in package.files.items():
        if path.endswith(".dist-info/METADATA"):
            for line in python_metadata.metadata(package.store.read(member)).get("requires_dist", ()):
                found = _FOR_AN_EXTRA.match(line)
                if found:
                    yield found["extra"], found["name"]
    yield from (("", conda_specs.name_in(spec)) for spec in package.constrains)


def _of_refusal(error: Raised, package: Package, scene: Scene) -> Weighed:
    """Weigh an exception that somebody wrote a `raise` for."""
    required = with_requirements(package, scene)[1:]
    files_of_requirements = [file for file in error.files if scene.prefix.owners.get(file) in required]
    entered = scene.modules.finder.name_of(files_of_requirements[0]) if files_of_requirements else None
    is_top_level_of_requirement = entered is not None and "." not in entered
    is_rejected_call = error.is_a("TypeError") and error.files[-1:] == tuple(files_of_requirements[-1:])
    named_with_version = re.findall(r"([A-Za-z][\w-]*) ?(?:version )?[<>=!~]* ?\d", error.message)
    rejects_a_version = any(
        _letters(name) == _letters(other.name)
        for name in named_with_version
        for other in required
        if other.name != "python"
    )
    if (
        is_top_level_of_requirement
        or is_rejected_call
        or rejects_a_version
        or _SPEAKS_OF_A_LIBRARY.search(error.message)
    ):
        return Weighed(Weight.FAILED)
    if error.is_a("ImportError") and _ASKS_TO_INSTALL.search(error.message):
        return Weighed(Weight.SKIPPED, "an optional package")
    return Weighed(Weight.DOUBTFUL)


def _is_only_tried(extension: str, package: Package) -> bool:
    """Whether the package imports an extension, but only within `try`, and so can do without it."""
    name = extension.rpartition(".")[2]
    imports: set[ast.AST] = set()
    tried: set[ast.AST] = set()
    for tree in _sources_with(name, package):
        for node in ast.walk(tree):
            if isinstance(node, ast.Try) and node.handlers:
                tried.update(inner for statement in node.body for inner in ast.walk(statement))
            elif isinstance(node, ast.Import | ast.ImportFrom):
                dotted = [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]
                if name in ".".join(dotted).split("."):
                    imports.add(node)
    return bool(imports) and imports <= tried


def _sources_with(word: str, package: Package) -> Iterator[ast.Module]:
    for path, member in package.files.items():
        is_for_users = not {"test", "tests"}.intersection(path.split("/"))
        if path.endswith(".py") and is_for_users and package.store.facts(member).size <= _LARGEST_SOURCE:
            source = package.store.python_source(member)
            if word.encode() in source:
                with (
                    contextlib.suppress(SyntaxError, ValueError, RecursionError),
                    warnings.catch_warnings(action="ignore"),
                ):
                    yield ast.parse(source)
