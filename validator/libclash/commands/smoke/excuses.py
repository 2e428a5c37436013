"""What it means that a module below the top level raised on import: a failure, a warning, or a reason to skip it."""

import enum
import re
from collections.abc import Iterator
from typing import NamedTuple

from packaging.utils import canonicalize_name

from libclash.commands.smoke import machine_wants, own_use
from libclash.commands.smoke.own_use import Guard
from libclash.commands.smoke.raised import Raised
from libclash.engine.analysis import Analysis
from libclash.engine.imports.finder import ModuleKind
from libclash.engine.rules.scene import Scene
from libclash.knowledge import wants
from libclash.model import conda_specs
from libclash.packages.sources import python_metadata
from libclash.packages.sources.package import Form, Package

_MISSING_LIBRARY = re.compile(
    r"([^\s/:]+): cannot open shared object|Library not loaded: (?:\S*/)?(\S+)|Error loading shared library (\S+):"
    r"|(DLL) load failed|Could not find module '(?:[^']*\\)?([^'\\]+)'"
)
_PRINTED_LACK = re.compile(r"^ModuleNotFoundError: No module named '([\w.]+)'", re.MULTILINE)
_SPEAKS_OF_A_LIBRARY = re.compile(r"(shared|dynamic|native) librar|library not found|\blib[\w+-]+\.(so|dylib)\b")
_ASKS_TO_INSTALL = re.compile(r"install|optional|extra|requires|required|not available", re.IGNORECASE)
_SPEAKS_OF_AGE = re.compile(r"\b(newer|older|too old|too new|upgrade|downgrade)\b", re.IGNORECASE)
_SPEAKS_OF_A_CHOICE = re.compile(r"support|optional|enabled?\b|built with|compiled with|not available", re.IGNORECASE)
_UNDER_A_MARKER = re.compile(r"""(?P<name>[\w.-]+)[^;]*;(?:.*\bextra\s*==\s*["'](?P<extra>[^"']+))?""")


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
    wanted = machine_wants.of_error(module, raised, library, scene.prefix.layout.platform.os)
    if wanted:
        return Weighed(Weight.SKIPPED, wanted)
    provider = owner_of(error.module, scene)
    if error.is_a("ModuleNotFoundError") and error.module and not provider:
        return _of_absent_project(module, error.module, error, package, scene)
    for absent in _absent_behind(error, package, scene):
        weighed = _of_absent_project(module, absent, error, package, scene)
        if weighed.weight is Weight.SKIPPED:
            return weighed
    lacks_own_part = error.is_a("ModuleNotFoundError") and provider is package
    lacking = library or (error.module if lacks_own_part else None)
    if why := _why_it_is_optional(module, error, lacking, package):
        return Weighed(Weight.SKIPPED, why)
    if lacking and error is not raised:
        # The module has put the lack into its own words. An extension that lacks a library is judged in its own turn.
        is_meant = library or _SPEAKS_OF_A_CHOICE.search(raised.message)
        return Weighed(Weight.SKIPPED, f"the optional {lacking}") if is_meant else Weighed(Weight.DOUBTFUL)
    if error.is_deliberate:
        return _of_refusal(error, package, scene)
    is_circular = "partially initialized module" in error.message
    if is_circular and "._" in module:
        return Weighed(Weight.SKIPPED, "to be imported by another module first")
    is_anothers = provider is not None and provider not in with_requirements(package, scene)
    if is_circular or is_anothers or (not library and _lacks_something_of_its_user(error, scene)):
        return Weighed(Weight.DOUBTFUL)
    return Weighed(Weight.FAILED)


def _absent_behind(error: Raised, package: Package, scene: Scene) -> list[str]:
    """Return the absent projects of which an error may be the late effect, the likeliest first.

    A module has caught the ImportError, and then uses the name that it has left unbound or set to None.
    """
    owners = scene.prefix.owners
    sought = [(absent, asker) for absent, asker in reversed(error.sought) if not owner_of(absent, scene)]
    if error.is_a("ImportError") and not error.module and not error.is_deliberate:
        return [absent for absent, asker in sought[:1] if not asker]  # An extension's own words for it.
    if error.is_a("AttributeError", "TypeError") and "NoneType" in error.message:
        return [absent for absent, asker in sought if owners.get(asker) is package]
    lacking = scene.modules.finder.find(error.module) if error.is_a("ImportError") and error.module else None
    files = error.files[-1:] if error.is_a("NameError") else [lacking.path] if lacking else []
    return [absent for absent, asker in sought if asker in files and owners.get(asker) is package]


def _why_it_is_optional(module: str, error: Raised, lacking: str | None, package: Package) -> str | None:
    """Return what a module wants that its own package does not import plainly."""
    guards = own_use.guards_of(module, package)
    if lacking and guards == {Guard.TRY}:
        return f"the optional {lacking}"
    if guards == {Guard.TARGET}:
        return "another platform or Python"
    if error.is_a("NameError") and own_use.names_the_file_of(module, package):
        return "to be run by another module, which names its file"
    return None


def _lacks_something_of_its_user(error: Raised, scene: Scene) -> bool:
    """Whether it wants a variable, an argument, input, or a file or a program that no package holds."""
    if error.is_a("KeyError"):
        return error.message.isupper()
    if error.is_a("IndexError"):
        innermost = [file for file in error.files[-1:] if file in scene.prefix.owners and file.endswith(".py")]
        return any(b"argv[" in scene.prefix.python_source(file) for file in innermost)
    return error.is_a("EOFError") or (error.is_a("OSError") and "site-packages" not in error.message)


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


def _of_absent_project(module: str, absent: str, error: Raised, package: Package, scene: Scene) -> Weighed:
    """The import may be the package's own, or that of an optional part of one of its requirements."""
    askers = dict.fromkeys([package, *filter(None, map(scene.prefix.owners.get, error.files))])
    spelling = _letters(_distribution_of(absent))
    if spelling == "pytest":
        return Weighed(Weight.SKIPPED, "pytest")
    declaring = [asker for asker in askers if spelling in map(_letters, asker.requirement_names)]
    if declaring:
        is_there = any(_letters(other.name) == spelling for other in scene.prefix.packages)
        if is_there or declaring[0].form is Form.INSTALLED:
            return Weighed(Weight.FAILED)
        return Weighed(Weight.SKIPPED, f"{absent}, which could not be installed")
    # Of `google.protobuf`, the error names only `google`.
    in_full = next((name for name, _ in reversed(error.sought) if name.startswith(f"{absent}.")), absent)
    for asker in askers:
        for extra, name in _optional_requirements(asker):
            is_alike = spelling in _letters(name) or _letters(name) in _letters(in_full)
            if is_alike or _letters(extra) == _letters(module.rpartition(".")[2]):
                return Weighed(Weight.SKIPPED, f"the extra {asker.name}[{extra}]" if extra else f"the optional {name}")
    if _stops_a_requirement(error, package, scene):
        return Weighed(Weight.FAILED)
    return Weighed(Weight.UNDECLARED, absent)


def _stops_a_requirement(error: Raised, package: Package, scene: Scene) -> bool:
    """Whether it was raised while the top level of one of a package's requirements was being imported."""
    required = with_requirements(package, scene)[1:]
    files = [file for file in error.starting if scene.prefix.owners.get(file) in required]
    entered = scene.modules.finder.name_of(files[0]) if files else None
    return entered is not None and "." not in entered


def _letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def _optional_requirements(package: Package) -> Iterator[tuple[str, str]]:
    """Yield each extra with a project that it brings. It is empty for another marker, and for conda's `constrains`."""
    for path, member in package.files.items():
        if path.endswith(".dist-info/METADATA"):
            for line in python_metadata.metadata(package.store.read(member)).get("requires_dist", ()):
                found = _UNDER_A_MARKER.match(line)
                if found:
                    yield found["extra"] or "", found["name"]
    yield from (("", conda_specs.name_in(spec)) for spec in package.constrains)


def _of_refusal(error: Raised, package: Package, scene: Scene) -> Weighed:
    """Weigh an exception that somebody wrote a `raise` for."""
    if extra := re.search(rf"{re.escape(package.name)}\[[\w,-]+\]", error.message, re.IGNORECASE):
        return Weighed(Weight.SKIPPED, f"the extra {extra[0]}")
    required = with_requirements(package, scene)[1:]
    files_of_requirements = [file for file in error.files if scene.prefix.owners.get(file) in required]
    is_rejected_call = error.is_a("TypeError") and error.files[-1:] == tuple(files_of_requirements[-1:])
    named_with_version = re.findall(r"([A-Za-z][\w-]*) ?(?:version )?[<>=!~]* ?\d", error.message)
    if _SPEAKS_OF_AGE.search(error.message):
        named_with_version = re.findall(r"[A-Za-z][\w-]*", error.message)
    rejects_a_version = any(
        _letters(name) == _letters(other.name)
        for name in named_with_version
        for other in required
        if other.name != "python"
    )
    lacks_a_library = _SPEAKS_OF_A_LIBRARY.search(error.message)
    if _stops_a_requirement(error, package, scene) or is_rejected_call or rejects_a_version or lacks_a_library:
        return Weighed(Weight.FAILED)
    if error.is_a("ImportError") and _ASKS_TO_INSTALL.search(error.message):
        return Weighed(Weight.SKIPPED, "an optional package")
    return Weighed(Weight.DOUBTFUL)
