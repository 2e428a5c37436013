"""ELF -> Binary, read as the dynamic loader reads it: through the program headers."""

from libclash.knowledge import cuda, systems
from libclash.model.platforms import OS
from libclash.packages.binaries import fat_binaries, instructions, local_types, partners, strings
from libclash.packages.binaries.elf_dynamic import Dynamic
from libclash.packages.binaries.elf_layout import PF_W, PF_X, PT_DYNAMIC, PT_GNU_STACK, PT_INTERP, Elf, ElfSection, Tag
from libclash.packages.binaries.model import (
    Alignment,
    Binary,
    Dependency,
    MalformedError,
    Names,
    Partners,
    ProcessorUse,
    Role,
    has_module_init,
)
from libclash.packages.binaries.window import Window

_ET_EXEC = 2
_ET_DYN = 3
_DF_SYMBOLIC = 0x2
_DF_1_PIE = 0x8000000
_ANY_PAGE_SIZE = 1 << 30
_LINUX_ABIS = (0, 3)
_OTHER_SYSTEMS = (b".note.openbsd", b".note.netbsd", b".note.android", b".SUNW_")
"""These leave the ABI field at 0, as Linux does, and only their sections tell."""


def parse(window: Window) -> Binary | None:
    """Return None for what the Linux loader never loads: objects, debug files, static programs, other ABIs."""
    elf = Elf(window)
    if elf.type not in (_ET_EXEC, _ET_DYN) or elf.abi not in _LINUX_ABIS:
        return None
    if not elf.loads:
        raise MalformedError("it has no loadable segment")
    dynamic_segment = elf.segment(PT_DYNAMIC)
    if dynamic_segment is None or not dynamic_segment.file_size:
        return None
    for segment in elf.loads:
        window.require(segment.offset, segment.file_size, "a segment")
    sections = elf.sections()
    if any(section.name.startswith(_OTHER_SYSTEMS) for section in sections):
        return None
    return _describe(elf, sections)


def _describe(elf: Elf, sections: list[ElfSection]) -> Binary:
    dynamic = Dynamic(elf)
    symbols = dynamic.symbols(sections)
    is_extension = has_module_init(symbols.exports)
    constants = _constants(elf, sections)
    found = strings.scan(elf.window, constants, extension=is_extension)
    gpu_sections = [(section.offset, section.size) for section in sections if section.name == b".nv_fatbin"]
    holds_runtime = cuda.RUNTIME in found.runtime_markers
    return Binary(
        OS.LINUX,
        elf.machine,
        _role(elf, dynamic, is_extension=is_extension),
        dynamic.text(Tag.SONAME),
        tuple(Dependency(name, versions=dynamic.needed_versions.get(name, ())) for name in dynamic.needed()),
        rpaths=dynamic.paths(Tag.RPATH) or (),
        runpaths=dynamic.paths(Tag.RUNPATH),
        exports=Names(symbols.exports),
        export_traits=bytes(symbols.export_traits),
        data_sizes=bytes(symbols.data_sizes),
        small_values=symbols.small_values,
        unversioned=Names(symbols.unversioned),
        imports=Names(symbols.imports),
        lazy_imports=Names(symbols.lazy_imports),
        weak_imports=Names(symbols.weak_imports),
        symbolic=dynamic.has(Tag.SYMBOLIC) or dynamic.has_flag(Tag.FLAGS, _DF_SYMBOLIC),
        versions=dynamic.defined_versions,
        runtime_markers=found.runtime_markers,
        is_extension=is_extension,
        python_modules=found.python_modules,
        partners=_partners(elf, sections, constants),
        cuda=fat_binaries.read(elf.window, gpu_sections, _code(elf, sections), holds_runtime=holds_runtime),
        processor=_processor(elf, sections, constants, symbols.imports, dynamic),
        opened_by_name=fat_binaries.parts_opened(elf.window, dynamic.text(Tag.SONAME), constants),
        alignment=_alignment(elf),
        executable_stack=_has_executable_stack(elf),
        static_tls=dynamic.static_tls(),
        descriptor_tls=dynamic.descriptor_tls(),
    )


def _partners(elf: Elf, sections: list[ElfSection], constants: partners.Ranges) -> Partners:
    code = [(load.offset, load.file_size) for load in elf.loads if load.flags & PF_X]
    found = partners.read(elf.window, elf.machine, partners.Sections(constants, [], code))
    if found.type_registry is None:
        return found
    local = local_types.in_code(elf, found.type_registry.key)
    found = local_types.without(found, local)
    for section in sections:
        if section.name == b".strtab":
            found = local_types.without(found, local_types.in_symbols(elf.window, section.offset, section.size))
    return found


def _code(elf: Elf, sections: list[ElfSection]) -> partners.Ranges:
    """Older linkers put the constants into the executable segment too, so the section is the better guide."""
    text = [(section.offset, section.size) for section in sections if section.name == b".text"]
    return text or [(load.offset, load.file_size) for load in elf.loads if load.flags & PF_X]


def _processor(
    elf: Elf, sections: list[ElfSection], constants: partners.Ranges, imports: list[str], dynamic: Dynamic
) -> ProcessorUse | None:
    code = _code(elf, sections)
    if elf.machine != "x86_64" or not code:
        return None
    others = (name for name in dynamic.needed() if not systems.GLIBC.fullmatch(name))
    may_guard = dynamic.has(Tag.SONAME) or not all(map(systems.CXX_RUNTIME.fullmatch, others))
    largest = max(code, key=lambda part: part[1])
    return instructions.read(elf, largest, constants, imports, may_guard=may_guard)


def _role(elf: Elf, dynamic: Dynamic, *, is_extension: bool) -> Role:
    if elf.type == _ET_EXEC or dynamic.has_flag(Tag.FLAGS_1, _DF_1_PIE):
        return Role.PROGRAM
    # Older linkers do not flag a program, and some libraries can be run too.
    if elf.segment(PT_INTERP) and not dynamic.text(Tag.SONAME) and not is_extension:
        return Role.PROGRAM
    return Role.LIBRARY


def _constants(elf: Elf, sections: list[ElfSection]) -> list[tuple[int, int]]:
    """Return the offset and size of each part that holds constant strings."""
    read_only_data = [(section.offset, section.size) for section in sections if section.name == b".rodata"]
    return read_only_data or [(load.offset, load.file_size) for load in elf.loads if not load.flags & PF_W]


def _alignment(elf: Elf) -> Alignment:
    distances = [abs(load.address - load.offset) for load in elf.loads]
    # The lowest set bit is the largest power of two that divides a number.
    actual = min(distance & -distance or _ANY_PAGE_SIZE for distance in distances)
    is_as_declared = all((load.address - load.offset) % (load.alignment or 1) == 0 for load in elf.loads)
    return Alignment(min(actual, _ANY_PAGE_SIZE), min(load.alignment for load in elf.loads), is_as_declared)


def _has_executable_stack(elf: Elf) -> bool:
    header = elf.segment(PT_GNU_STACK)
    if header is None:
        return elf.machine in ("x86", "x86_64")
    return bool(header.flags & PF_X)
