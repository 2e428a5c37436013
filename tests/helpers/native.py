"""Compiling small real binaries for Linux, macOS and Windows. Each function returns the path that it wrote."""

import subprocess
import sys

import pytest

from helpers.real import tool


def _compile(compiler, path, source, language="c"):
    path.parent.mkdir(parents=True, exist_ok=True)
    obj = path.with_name(path.name + ".o")
    subprocess.run([*compiler, "-w", "-c", "-x", language, "-", "-o", obj], input=source, text=True, check=True)
    return obj


def _link(command, obj):
    subprocess.run([*map(str, command), obj], check=True)
    obj.unlink()


def elf(path, source="", *flags, needs=(), soname=None, rpath=None, runpath=None, compiler=("cc",)):
    """A shared library for this machine, or for the compiler's. `needs` are the files to link to."""
    if sys.platform != "linux" and compiler[0] == "cc":
        pytest.skip("this host's compiler does not make ELF files")
    command = [*compiler, "-shared", "-o", path, "-Wl,--no-as-needed", *needs, *flags]
    command += [f"-Wl,-soname,{soname}"] if soname else []
    command += [f"-Wl,--disable-new-dtags,-rpath,{rpath}"] if rpath else []
    command += [f"-Wl,--enable-new-dtags,-rpath,{runpath}"] if runpath else []
    _link(command, _compile([*compiler, "-fPIC"], path, source))
    return path


def macho(
    path,
    source="",
    *flags,
    needs=(),
    name=None,
    rpaths=(),
    arch="arm64",
    minos="11.0",
    sdk="14.0",
    language="c",
    bundle=False,
):
    """A dylib with 4 KiB of header padding. arm64 is signed ad hoc; undefined symbols become flat lookups."""
    command = [tool("ld64.lld"), "-arch", arch, "-platform_version", "macos", minos, sdk, "-o", path]
    command += ["-undefined", "dynamic_lookup", "-headerpad", "1000"]
    command += ["-bundle"] if bundle else ["-dylib", "-install_name", name or f"@rpath/{path.name}"]
    command += [word for rpath in rpaths for word in ("-rpath", rpath)]
    compiler = [tool("clang"), "-target", f"{arch}-apple-macos{minos}", "-fno-stack-protector"]
    _link([*command, *needs, *flags], _compile(compiler, path, source, language))
    return path


def fat(path, *slices):
    """Join thin Mach-O files."""
    header, body, offset = b"\xca\xfe\xba\xbe" + len(slices).to_bytes(4, "big"), b"", 1 << 14
    for data in (one.read_bytes() for one in slices):
        cpu, subtype = (int.from_bytes(data[at : at + 4], "little") for at in (4, 8))
        header += b"".join(value.to_bytes(4, "big") for value in (cpu, subtype, offset + len(body), len(data), 14))
        body += bytes(-len(body) % (1 << 14)) + data + bytes(-len(data) % (1 << 14))
    path.write_bytes(header.ljust(offset, b"\0") + body)
    return path


def pe(path, source="", *flags, needs=(), arch="x86_64"):
    """A DLL without a C runtime. Mark exports with EXPORT; `needs` are DLLs that this function made."""
    compiler = [tool("clang"), "-target", f"{arch}-pc-windows-msvc", "-DEXPORT=__declspec(dllexport)"]
    command = [tool("lld-link"), "/dll", "/noentry", "/nodefaultlib", f"/out:{path}", f"/implib:{path}.lib"]
    _link([*command, *(f"{dll}.lib" for dll in needs), *flags], _compile(compiler, path, source))
    return path
