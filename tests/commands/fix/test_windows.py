"""PE repairs, read back by LLVM's tools and LIEF. No PE code runs."""

import re
import struct

import lief
import pytest

from helpers import native, packages
from helpers.command import findings
from helpers.repair import (
    INIT,
    NEWER,
    RUNTIME,
    WINDOWS_CORE,
    WINDOWS_TAG,
    llvm,
    report,
    run_python,
    statuses,
    unzip,
    user,
    windows_wheel,
)
from libclash.commands.fix import python_code


def imports(path):
    return re.findall(r"(?:Name|Symbol): (\S+)", llvm("readobj", "--coff-imports", "--coff-exports", path))


def with_checksum(data):
    at = struct.unpack_from("<I", data, 60)[0] + 24 + 64
    return data[:at] + b"\1" + data[at + 1 :]


@pytest.mark.parametrize("dll", ["libomp140.x86_64.dll", "omp.dll"], ids=["shorter name", "longer name"])
def test_wheels_share_one_dll(dll, tmp_path):
    old = windows_wheel(
        tmp_path, "old", dll, init='"""Doc."""\nfrom __future__ import annotations\n' + INIT, change=with_checksum
    )
    new = windows_wheel(tmp_path, "new", "libiomp5md.dll", RUNTIME + NEWER)
    document = report("fix", old, new, "-o", tmp_path / "out", exits=0)
    assert (statuses(document), findings(document)) == ([("duplicate-runtime", "done")], [])
    (mended,) = document["artifacts"]
    site = unzip(mended, tmp_path / "site")
    core = site / "old" / WINDOWS_CORE
    assert not (site / "old" / dll).exists()
    assert imports(core) == ["libiomp5md.dll", *imports(tmp_path / "old" / WINDOWS_CORE)[1:]]
    image = lief.PE.parse(str(core))
    assert image.optional_header.checksum == image.compute_checksum() != 0
    (site / "old/_core.py").touch()
    shown = run_python("import os; os.add_dll_directory = print; import old; print(old.__doc__)", cwd=site)
    assert shown.stdout.split() == [str(site / "new"), "Doc."]


@pytest.mark.parametrize("named", [True, False])
def test_an_ordinal_is_matched_by_its_name(named, tmp_path):
    runtime = RUNTIME + "int hidden(void) { return 1; }"
    exports = "__kmpc_fork_call @40 NONAME" if named else "hidden @41 NONAME"
    # The import library goes by ordinal, whether or not the DLL also gives the name.
    (tmp_path / "omp.def").write_text(f"LIBRARY libomp.dll\nEXPORTS\n{exports}\n")
    library = native.pe(
        tmp_path / "libomp.dll",
        runtime.replace("EXPORT int", "int"),
        "/export:__kmpc_fork_call,@40",
        "/export:hidden,@41,NONAME",
    )
    llvm("dlltool", "-m", "i386:x86-64", "-d", tmp_path / "omp.def", "-l", f"{library}.lib")
    core = native.pe(tmp_path / WINDOWS_CORE, user(exports.split()[0]), needs=[library])
    files = {"old/__init__.py": INIT, f"old/{WINDOWS_CORE}": core, "old/libomp.dll": library}
    old = packages.wheel(tmp_path, "old", files, WINDOWS_TAG)
    new = windows_wheel(
        tmp_path, "new", "libiomp5md.dll", RUNTIME.replace("EXPORT int", "int"), flags=["/export:__kmpc_fork_call,@77"]
    )
    document = report("fix", old, unzip(new, tmp_path / "env"), "-o", tmp_path / "out", exits=0 if named else 1)
    if named:
        mended = unzip(document["artifacts"][0], tmp_path / "site") / "old" / WINDOWS_CORE
        assert re.findall(r"Symbol: +\((\d+)\)", llvm("readobj", "--coff-imports", mended)) == ["77"]
    else:
        assert "the ordinal 41" in document["repairs"][0]["why"]


def test_a_conda_prefix_needs_no_python_change(tmp_path):
    library = native.pe(tmp_path / "libomp.dll", RUNTIME)
    core = native.pe(tmp_path / WINDOWS_CORE, user(), needs=[library])
    files = {"Lib/site-packages/blas/__init__.py": INIT, f"Lib/site-packages/blas/{WINDOWS_CORE}": core}
    provider = packages.conda_package(tmp_path, "llvm-openmp", {"Library/bin/libomp.dll": library}, "win-64")
    blas = packages.conda_package(tmp_path, "blas", files, "win-64", depends=["llvm-openmp"])
    wheel = windows_wheel(tmp_path, "one", "libiomp5md.dll")
    document = report("fix", wheel, provider, blas, "-o", tmp_path / "out", exits=0)
    assert (statuses(document), findings(document)) == ([("duplicate-runtime", "done")], [])
    assert (unzip(document["artifacts"][0], tmp_path / "site") / "one/__init__.py").read_text() == INIT


def with_certificate(data):
    data = bytearray(data)
    struct.pack_into("<II", data, struct.unpack_from("<I", data, 60)[0] + 24 + 112 + 4 * 8, len(data), 16)
    return bytes(data) + struct.pack("<IHH", 16, 0x200, 2) + b"not real"


def test_a_certificate_goes_only_with_consent(tmp_path):
    old = windows_wheel(tmp_path, "old", "libomp.dll", change=with_certificate)
    new = windows_wheel(tmp_path, "new", "libiomp5md.dll", RUNTIME + NEWER, change=with_certificate)
    assert "--drop-certificates" in report("fix", old, new, "-o", tmp_path / "out", exits=1)["repairs"][0]["why"]
    (mended,) = report("fix", old, new, "--drop-certificates", "-o", tmp_path / "out", exits=0)["artifacts"]
    core = unzip(mended, tmp_path / "site") / "old" / WINDOWS_CORE
    assert "CertificateTableSize: 0x0" in llvm("readobj", "--file-headers", core)
    assert b"not real" not in core.read_bytes()


def test_a_dll_in_a_folder_that_nothing_adds_is_reached(tmp_path):
    library = native.pe(tmp_path / "z9.dll", "EXPORT int z(void) { return 1; }")
    core = native.pe(tmp_path / WINDOWS_CORE, user("z"), needs=[library])
    files = {"one/__init__.py": INIT, f"one/{WINDOWS_CORE}": core, "one.libs/z9.dll": library}
    document = report("fix", packages.wheel(tmp_path, "one", files, WINDOWS_TAG), "-o", tmp_path / "out", exits=0)
    assert (statuses(document), findings(document)) == ([("missing-library", "done")], [])


@pytest.mark.parametrize(
    "source",
    [
        b"",
        b'"""Doc."""',
        b"\xef\xbb\xbfx = 1\r\n",
        b"# coding: latin-1\nx = '\xe9'\n",
        b"@staticmethod\ndef x(): pass\n",
    ],
)
def test_the_added_call_keeps_a_module_as_it_was(source, monkeypatch):
    added, before, after = [], {}, {"__file__": "/site/one/__init__.py"}
    monkeypatch.setattr("os.add_dll_directory", added.append, raising=False)
    exec(source, before)
    exec(python_code.adding_dll_directory(source, "../one.libs"), after)
    assert added == ["/site/one.libs"]
    assert {key: type(value) for key, value in after.items()} == {k: type(v) for k, v in before.items()} | {
        "__file__": str
    }


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("NAME = 'lib/libomp.dll'\ndef f():\n    ctypes.WinDLL(NAME)\n", 1),
        ("def where():\n    return 'libomp.dll'\ndef f():\n    CDLL(where())\n", 2),
        ("def flags():\n    return exists('libomp.dll')\ndef f(path):\n    CDLL(path)\n", None),
        ("def f(path):\n    'Needs libomp.dll to work.'\n    CDLL(path)\n", None),
    ],
)
def test_code_that_opens_a_library_is_told_from_code_that_mentions_it(source, line):
    assert python_code.line_that_opens(source.encode(), "libomp.dll") == line
