"""Packages that are large in one way, at any size. Tests check their verdicts, and a benchmark their cost."""

import struct

from helpers import native, packages, stacks
from helpers.repair import INIT, MAC_CORE, unzip

# For each shape of generated source: its start, a line that is repeated, and its end.
SOURCES = {
    "table": ("TABLE = {\n", '"k%07d": (1, 2.5, "v"),\n', "}\n"),
    "constants": ("", "K%07d = (1, 2.5, 'v')\n", ""),
    "function": ("def fill(t):\n", "    t[%07d] = (1, 2.5)\n", "fill({})\n"),
    "string": ('DATA = b"\\\n', "\\x00\\x01DLL\\x02\\x03%07d\\\n", '"\n'),
}


def with_generated_source(folder, shape, size):
    """A wheel whose __init__.py has `size` bytes of one shape, and after them imports the extension."""
    start, line, end = SOURCES[shape]
    source = start + "".join(line % number for number in range(size // len(line % 0))) + end + INIT
    core, _ = stacks.out_of_reach(folder)
    return stacks.wheel_of(folder, "one", core, {"one/__init__.py": source})


def with_chain(folder, length, system="linux"):
    """A wheel whose extension starts a chain of libraries. The last asks for one that is missing."""
    source = "int g(void) { return 1; } int PyInit__core(void) { return 1; }"
    if system == "linux":
        suffix, core_name, tag = "so", stacks.CORE, stacks.TAG
        last = native.elf(folder / "last", source, soname="libBBBBB.so")
        link = native.elf(folder / "link", source, soname="libAAAAA.so", needs=[last], rpath="$ORIGIN")
    else:
        suffix, core_name, tag = "dylib", MAC_CORE, "cp311-cp311-macosx_11_0_x86_64"
        last = native.macho(folder / "last", source, name="@rpath/libBBBBB.dylib", arch="x86_64")
        options = {"needs": [last], "rpaths": ["@loader_path"], "arch": "x86_64"}
        link = native.macho(folder / "link", source, name="@rpath/libAAAAA.dylib", **options)
    template = link.read_bytes()

    def numbered(own, following):
        return template.replace(b"AAAAA", own).replace(b"BBBBB", b"%05d" % following)

    files = {f"one/lib{number:05}.{suffix}": numbered(b"%05d" % number, number + 1) for number in range(length)}
    files |= {"one/__init__.py": INIT, f"one/{core_name}": numbered(b"_core", 0)}
    return packages.wheel(folder, "one", files, tag)


def with_refusals(folder, count, padding=0):
    """Wheels that each need one repair, of which every tenth is refused."""
    mendable = stacks.executable_stack(folder, padding=padding)
    refused = stacks.executable_stack(folder, needed=True, padding=padding)
    cores = [mendable if number % 10 else refused for number in range(count)]
    return [stacks.wheel_of(folder / "wheels", f"p{number}", core) for number, core in enumerate(cores)]


def installed(wheels, site):
    for wheel in wheels:
        unzip(wheel, site)
    return site


def with_damaged_elf(folder, claimed_offset):
    """A wheel that only LIEF can mend, with a section that claims to lie far past the end of its file."""
    core, library = stacks.out_of_reach(folder)
    data = bytearray(core.read_bytes())
    (sections_at,) = struct.unpack_from("<Q", data, 40)
    struct.pack_into("<Q", data, sections_at + 64 + 24, claimed_offset)
    return stacks.wheel_of(folder, "damaged", bytes(data), {"damaged.libs/libl.so": library})
