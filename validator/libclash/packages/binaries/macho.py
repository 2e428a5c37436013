"""Mach-O slices -> Binary."""

from collections.abc import Iterator
from typing import NamedTuple

from libclash.model.platforms import OS, Version
from libclash.packages.binaries import local_types, macho_flaws, macho_symbols, partners, signature, strings
from libclash.packages.binaries.macho_layout import DYLIB_COMMANDS, LC, THIN_MAGIC, Command, MachO, slices
from libclash.packages.binaries.model import (
    PLATFORM_MACOS,
    Binary,
    Dependency,
    MalformedError,
    Names,
    Partners,
    Role,
    has_module_init,
)
from libclash.packages.binaries.window import Window

_MH_EXECUTE = 2
_MH_DYLIB = 6
_MH_BUNDLE = 8
_ROLES = {_MH_EXECUTE: Role.PROGRAM, _MH_DYLIB: Role.LIBRARY, _MH_BUNDLE: Role.LIBRARY}
_MH_WEAK_DEFINES = 0x8000
_DYLIB_USE_START = 28, 0x1A741800
"""The name's offset and the marker of a dylib command in the form of macOS 15, which has its kind in flags."""
_DYLIB_USE_WEAK_LINK = 0x1
_DYLIB_USE_REEXPORT = 0x2
_POINTER_TARGET = (1 << 36) - 1
"""Chained fixups keep other fields in a pointer's high bits."""


class _Build(NamedTuple):
    platform: int
    minimum_os: Version | None
    sdk: Version | None


def parse(window: Window) -> Iterator[Binary]:
    """Yield each slice that dyld could load: no objects, static archives or debug files."""
    for part in slices(window):
        if part.read(0, 4) not in THIN_MAGIC:
            continue
        macho = MachO(part)
        if macho.file_type in _ROLES:
            yield _describe(macho)


def _describe(macho: MachO) -> Binary:
    if not macho.segments:
        raise MalformedError("it has no segment")
    for segment in macho.segments:
        macho.window.require(segment.offset, segment.size, "a segment")
    symbols = macho_symbols.read(macho)
    dependencies = tuple(_dependencies(macho, symbols))
    is_extension = has_module_init(symbols.exports)
    sections = partners.Sections(_ranges(macho, b"__cstring"), _ranges(macho, b"__const"), _ranges(macho, b"__text"))
    found = strings.scan(
        macho.window,
        sections.strings,
        extension=is_extension,
        metal=any("Metal.framework" in dependency.name for dependency in dependencies),
    )
    identity = next(iter(macho.find(LC.ID_DYLIB)), None)
    build = _build(macho)
    return Binary(
        OS.MACOS,
        macho.machine,
        _ROLES[macho.file_type],
        identity.text() if identity else None,
        dependencies,
        rpaths=tuple(command.text() for command in macho.find(LC.RPATH)),
        exports=Names(symbols.exports),
        export_traits=bytes(symbols.export_traits),
        imports=Names(name for ordinal in macho_symbols.FLAT_ORDINALS for name in symbols.imports.get(ordinal, ())),
        lazy_imports=Names(symbols.lazy_imports),
        forwards={
            name: (dependencies[ordinal - 1].name, target)
            for name, (ordinal, target) in symbols.reexports.items()
            if 0 < ordinal <= len(dependencies)
        },
        runtime_markers=found.runtime_markers,
        is_extension=is_extension,
        python_modules=found.python_modules,
        partners=_partners(macho, sections),
        minimum_os=build.minimum_os,
        sdk=build.sdk,
        apple_platform=build.platform,
        is_bundle=macho.file_type == _MH_BUNDLE,
        flaws=frozenset(macho_flaws.find(macho)),
        answers_weak_lookups=bool(macho.flags & _MH_WEAK_DEFINES),
        flat_namespace=not macho.flags & macho_symbols.MH_TWOLEVEL,
        compatibility=_compatibility(identity) if identity else (),
        signature=signature.verify(macho),
        weak_lookups=Names(symbols.weak_lookups),
        objc_classes=tuple(_objc_classes(macho)),
        metallibs=found.metallibs,
    )


def _partners(macho: MachO, sections: partners.Sections) -> Partners:
    found = partners.read(macho.window, macho.machine, sections)
    symbol_table = macho.first("4I", LC.SYMTAB)
    if not symbol_table:
        return found
    _, _, names_at, names_size = symbol_table
    return local_types.without(found, local_types.in_symbols(macho.window, names_at, names_size))


def _ranges(macho: MachO, name: bytes) -> partners.Ranges:
    return [(section.offset, section.size) for section in macho.sections if section.name == name]


def _dependencies(macho: MachO, symbols: macho_symbols.Symbols) -> Iterator[Dependency]:
    for ordinal, command in enumerate(macho.find(*DYLIB_COMMANDS), 1):
        is_weak = command.kind in (LC.LOAD_WEAK_DYLIB, LC.LAZY_LOAD_DYLIB)
        is_reexported = command.kind == LC.REEXPORT_DYLIB
        if command.fields("II") == _DYLIB_USE_START:
            (flags,) = command.fields("16xI")
            is_reexported = bool(flags & _DYLIB_USE_REEXPORT)
            is_weak = bool(flags & _DYLIB_USE_WEAK_LINK) and not is_reexported
        yield Dependency(
            command.text(),
            Names(symbols.imports.get(ordinal, ())),
            weak=is_weak,
            reexported=is_reexported,
            compatibility=_compatibility(command),
        )


def _version(packed: int) -> Version:
    """Return the major and minor number of a version that is packed as xxxx.yy.zz."""
    return packed >> 16, packed >> 8 & 0xFF


def _compatibility(dylib_command: Command) -> Version:
    return _version(*dylib_command.fields("12xI"))


def _build(macho: MachO) -> _Build:
    """Return what the file was built for. Of several platforms, macOS has the lowest number and is the one taken."""
    builds = [command.fields("3I") for command in macho.find(LC.BUILD_VERSION)]
    builds += [(PLATFORM_MACOS, *command.fields("2I")) for command in macho.find(LC.VERSION_MIN_MACOSX)]
    if not builds:
        return _Build(PLATFORM_MACOS, None, None)
    platform, minimum_os, sdk = min(builds)
    return _Build(platform, _version(minimum_os), _version(sdk))


def _objc_classes(macho: MachO) -> Iterator[str]:
    """Follow the class list to each class's read-only data, and that to its name."""
    section = next((section for section in macho.sections if section.name == b"__objc_classlist"), None)
    if section is None or not macho.wide or _ROLES[macho.file_type] is Role.PROGRAM:
        return
    window = macho.window
    for (pointer,) in window.table("<Q", section.offset, min(section.size // 8, 1 << 16)):
        try:
            (data,) = window.unpack("<Q", macho.offset_of(pointer & _POINTER_TARGET) + 32)
            (name,) = window.unpack("<Q", macho.offset_of(data & _POINTER_TARGET & ~7) + 24)
            yield window.string(macho.offset_of(name & _POINTER_TARGET))[:1024]
        except MalformedError:
            continue  # A pointer that dyld binds has no target in the file.
