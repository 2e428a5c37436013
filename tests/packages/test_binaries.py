"""Our readers against LIEF on real wheels, and against damaged files."""

import io
import zipfile

import lief
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import real
from helpers.native import elf, fat, macho, pe
from libclash.packages import binaries
from libclash.packages.binaries.model import Signature

lief.logging.disable()


def parse(data):
    return binaries.parse(io.BytesIO(data), len(data))


def members(file_name, tmp_path):
    """Yield our reading of each binary in a wheel, with a copy of it on disk."""
    with zipfile.ZipFile(real.wheel(file_name)) as archive:
        for name in archive.namelist():
            if binaries.looks_native(data := archive.read(name)):
                (tmp_path / "binary").write_bytes(data)
                yield parse(data).slices[0], str(tmp_path / "binary")


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_elf_agrees_with_lief(machine, tmp_path):
    count = 0
    for ours, path in members(f"pillow-11.2.1-cp311-cp311-manylinux_2_28_{machine}.whl", tmp_path):
        theirs, count = lief.ELF.parse(path), count + 1
        symbols = [one for one in theirs.dynamic_symbols if one.name and one.binding.name != "LOCAL"]
        assert [dependency.name for dependency in ours.dependencies] == theirs.libraries
        assert {name.partition("@")[0] for name in ours.exports.set} == {one.name for one in symbols if one.shndx}
        required = {one.name for one in symbols if not one.shndx and one.binding.name != "WEAK"}
        assert {name.partition("@")[0] for name in ours.imports.set} == required
        versions = {
            one.name: {aux.name for aux in one.get_auxiliary_symbols()} for one in theirs.symbols_version_requirement
        }
        assert {one.name: set(one.versions) for one in ours.dependencies if one.versions} == versions
    assert count > 15


def test_macho_agrees_with_lief(tmp_path):
    count = 0
    for ours, path in members("pillow-11.2.1-cp311-cp311-macosx_11_0_arm64.whl", tmp_path):
        parsed, count = lief.MachO.parse(path), count + 1
        theirs = parsed.at(0)
        libraries = [library.name for library in theirs.libraries if library.command.name != "ID_DYLIB"]
        assert [dependency.name for dependency in ours.dependencies] == libraries
        trie = theirs.dyld_exports_trie or theirs.dyld_info
        assert ours.exports.set == {export.symbol.name.removeprefix("_") for export in trie.exports}
        imported = ours.imports.set.union(*(dependency.symbols.set for dependency in ours.dependencies))
        assert imported <= {symbol.name.removeprefix("_") for symbol in theirs.imported_symbols}
        assert imported
        assert ours.signature is Signature.AD_HOC
    assert count > 15


@pytest.mark.parametrize("platform", ["win_amd64", "win_arm64", "win32"])
def test_pe_agrees_with_lief(platform, tmp_path):
    count = 0
    for ours, path in members(f"pillow-11.2.1-cp311-cp311-{platform}.whl", tmp_path):
        theirs, count = lief.PE.parse(path), count + 1
        imports = [(one.name, {entry.name or f"#{entry.ordinal}" for entry in one.entries}) for one in theirs.imports]
        assert [(one.name, one.symbols.set) for one in ours.dependencies if not one.weak] == imports
        assert {name for name in ours.exports.set if name[0] != "#"} == {
            one.name for one in theirs.get_export().entries
        }
    assert count > 4


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("samples"), "int f(void); __thread int t; int g(void) { return f(); }"
    thin = macho(folder / "a", "int f(void); __attribute__((weak)) int g(void) { return f() + g(); }", rpaths=["/x"])
    dll = pe(folder / "a.dll", "EXPORT int f(void) { return 1; }")
    files = [elf(folder / "e", source + "int puts(); int h(void) { return puts(); }", soname="e"), thin]
    files += [
        fat(folder / "f", thin),
        pe(folder / "b.dll", "int f(void); EXPORT int g(void) { return f(); }", needs=[dll]),
    ]
    return [path.read_bytes() for path in files]


@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_a_damaged_binary_is_described_or_called_corrupt(samples, data):
    damaged = bytearray(data.draw(st.sampled_from(samples)))
    occupied = [at for at in range(8, len(damaged), 4) if any(damaged[at : at + 4])]
    values = st.sampled_from([b"\xff" * 4, bytes(4), b"\xff\xff\xff\x7f"]) | st.binary(min_size=1, max_size=4)
    for at, value in data.draw(st.lists(st.tuples(st.sampled_from(occupied), values), min_size=1, max_size=6)):
        damaged[at : at + len(value)] = value
    native = parse(bytes(damaged))
    assert native is None or bool(native.error) != bool(native.slices)
