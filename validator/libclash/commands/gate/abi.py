"""ABI breaks: what a conda release takes out of its libraries, although the last release's run_exports admit it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from libclash.engine.analysis import Analysis
from libclash.engine.rules.scene import Scene, listing
from libclash.knowledge import systems
from libclash.model import conda_specs
from libclash.model.platforms import OS, leading_version
from libclash.model.results import Finding, Severity
from libclash.packages.binaries.model import Binary, Trait
from libclash.packages.sources import conda_libraries
from libclash.packages.sources.package import Form, Package
from libclash.packages.sources.prefix import Prefix
from libclash.support import paths
from libclash.support.demangle import demangle

RULE = "abi-break"
_MOST_LINES = 20
_FROM_THE_LINKER = frozenset({"_init", "_fini", "_edata", "_end", "_etext", "__bss_start", "__bss_start__", "__end__"})
_INTERNAL = re.compile(r"(\b|_)(details?|internal)\w*::|^_[^(]*$")
"""A namespace that is not for users, or a C name with a leading underscore."""


@dataclass(frozen=True)
class Removal:
    """What a library of the last release offered, and the new release does not."""

    path: str
    name: str
    is_gone: bool = False
    """No file answers to the library's name any more."""
    versions: tuple[str, ...] = ()
    symbols: tuple[str, ...] = ()

    @property
    def is_internal(self) -> bool:
        return not self.is_gone and not self.versions and all(map(_is_internal, self.symbols))


def findings(now: Sequence[Analysis], before: Sequence[Analysis]) -> list[Finding]:
    """Compare each conda package at the gate with its last release for the same platform."""
    found: dict[tuple[str, str], Finding] = {}
    for scene, package in _released(now):
        for old_scene, old in _released(before):
            is_same_build = old.sha256 == package.sha256
            is_same_platform = old_scene.prefix.layout.platform == scene.prefix.layout.platform
            if old.name == package.name and is_same_platform and not is_same_build:
                for finding in _compare(scene, package, old_scene.prefix, old, _pins_on(old, before)):
                    found.setdefault((finding.id, finding.group), finding)
    return list(found.values())


def has_promises(analyses: Sequence[Analysis]) -> bool:
    """Whether the release holds a library with run_exports, which `findings` would compare."""
    return any(
        package.run_exports and conda_libraries.public_libraries(package, scene.prefix)
        for scene, package in _released(analyses)
    )


def _released(analyses: Sequence[Analysis]) -> Iterator[tuple[Scene, Package]]:
    for analysis in analyses:
        for package in analysis.scene.prefix.packages:
            if package.judged and package.form is Form.CONDA:
                yield analysis.scene, package


def _pins_on(old: Package, before: Sequence[Analysis]) -> list[str]:
    """Return the pins that the last release gave out for a package. They may be a sibling's, as zlib pins libzlib."""
    siblings = [package for _, package in _released(before) if package.version == old.version]
    for exporters in ([old], siblings):
        specs = [spec for package in exporters for spec in package.exported_specs or ()]
        pins = [spec for spec in dict.fromkeys(specs) if conda_specs.name_in(spec) == old.name]
        if pins:
            return pins
    return []


def _compare(scene: Scene, new: Package, old_prefix: Prefix, old: Package, pins: list[str]) -> Iterator[Finding]:
    if not all(conda_specs.admits(pin, new.version, new.build) for pin in pins):
        return
    for path, binary in conda_libraries.public_libraries(old, old_prefix).items():
        removal = removal_from(path, binary, scene.prefix)
        if removal is None:
            continue
        severity = Severity.WARNING if removal.is_internal else Severity.ERROR
        admission = f"The run_exports of {old.name} {old.version}, `{'`, `'.join(pins)}`, admit this release"
        if not pins:
            severity = Severity.NOTE
            admission = f"{old.name} {old.version} has no run_exports, so other packages' pins may admit this release"
        lines = [
            f"{new} removes {_summary(removal)}.",
            f"{admission}. Those built against it that use what is gone will fail to load.",
            *_details(removal),
        ]
        yield scene.judge(
            RULE,
            severity,
            [new.name, removal.name.partition(".")[0]],
            message="\n".join(lines),
            remedy=_remedy(new, old),
            files=[path],
            owners=[new],
            symbols=removal.symbols,
        ).finding


def removal_from(path: str, old: Binary, prefix: Prefix) -> Removal | None:
    """Return what a file that was linked to `old` could miss in `prefix`, or None if nothing."""
    name = conda_libraries.link_name(path, old)
    successors = _answering(name, prefix)
    if not successors:
        return Removal(path, name, is_gone=True)
    offered = frozenset[str]().union(*(binary.exports.set for binary in successors))
    versions = old.versions - successors[0].versions - {name}
    gone = _promised_symbols(old) - offered
    # A symbol with a default version stands twice among the exports. Users ask for it with the version.
    versioned = {symbol.partition("@")[0] for symbol in gone if "@" in symbol}
    symbols = [symbol for symbol in gone - versioned if symbol.partition("@")[0] not in old.versions]
    if old.os is OS.WINDOWS:
        symbols = [symbol for symbol in symbols if not _is_template_instance(symbol)]
    if not versions and not symbols:
        return None
    return Removal(path, name, versions=tuple(sorted(versions)), symbols=tuple(sorted(symbols)))


def _answering(name: str, prefix: Prefix) -> list[Binary]:
    """Return the library of this name, and then those that answer for it: a symbol may move into one of them."""
    found: list[Binary] = []
    pending = [name]
    for wanted in pending:
        real = prefix.file(paths.join(prefix.layout.library_folder, paths.base_name(wanted)))
        binary = prefix.binary(real) if real else None
        if binary and binary not in found:
            found.append(binary)
            pending += [needed.name for needed in binary.dependencies if needed.reexported or binary.os is OS.LINUX]
    return found


def _promised_symbols(binary: Binary) -> set[str]:
    """Leave out the weak C++ symbols: whoever uses a template or an inline function has its own copy."""
    weak = {symbol for symbol in binary.exports_with(Trait.WEAK | Trait.UNIQUE) if symbol.startswith("_Z")}
    own = binary.exports.set - weak - _FROM_THE_LINKER
    return {symbol for symbol in own if not symbol.startswith("#") and not systems.STANDARD_CXX.match(symbol)}


def _is_template_instance(symbol: str) -> bool:
    """A DLL does not mark its weak symbols, so the name must tell."""
    return bool(re.search(r">(::[^<>]*)?$", _without_parameters(symbol).replace("operator->", "")))


def _without_parameters(symbol: str) -> str:
    return demangle(symbol).partition("(")[0].strip()


def _is_internal(symbol: str) -> bool:
    return bool(_INTERNAL.search(_without_parameters(symbol)))


def _summary(removal: Removal) -> str:
    if removal.is_gone:
        return f"the library {removal.name}"
    parts = []
    if removal.versions:
        parts.append(f"the symbol versions {listing(removal.versions)}")
    if removal.symbols:
        kind = "internal" if all(map(_is_internal, removal.symbols)) else "exported"
        count = len(removal.symbols)
        parts.append(f"{count} {kind} symbols" if count > 1 else f"an {kind} symbol")
    return f"{' and '.join(parts)} from {removal.name}"


def _details(removal: Removal) -> list[str]:
    # A constructor has several symbols that read the same.
    names = list(dict.fromkeys(map(demangle, sorted(removal.symbols, key=_is_internal))))
    lines = [f"  {name}" for name in names[:_MOST_LINES]]
    if names[_MOST_LINES:]:
        lines.append(f"  and {len(names) - _MOST_LINES} more")
    if removal.is_internal:
        lines.append("Inline code in the headers may call them.")
    return lines


def _remedy(new: Package, old: Package) -> str:
    if leading_version(new.version) <= leading_version(old.version):
        return "Restore what is gone. No pin can tell this build from the last, since the version has not risen."
    return (
        f"Restore what is gone. Or, before the upload, have a repodata patch hold the packages built against "
        f"{old.name} {old.version} to `{new.name} <{new.version}a0`, and tighten the recipe's run_exports."
    )
