"""Small packages with a runtime in them, and ways to read a repair back."""

import csv
import hashlib
import io
import json
import os
import struct
import subprocess
import sys
import zipfile

from click.testing import CliRunner

from helpers import native, packages, real
from libclash.cli import main
from libclash.packages.sources.python_metadata import record_hash

RUNTIME = """
#ifndef EXPORT
#define EXPORT
#endif
EXPORT const char *marker(void) { return "__KMP_REGISTERED_LIB_%d"; }
EXPORT int __kmpc_fork_call(void) { return 7; }
"""
NEWER = "EXPORT int __kmpc_newer(void) { return 8; }\n"
_USER = """
#ifndef EXPORT
#define EXPORT
#endif
int SYMBOL(void);
EXPORT int PyInit__core(void) { return SYMBOL(); }
"""
MAC_TAG, WINDOWS_TAG = "cp311-cp311-macosx_11_0_arm64", "cp311-cp311-win_amd64"
MAC_CORE, WINDOWS_CORE = "_core.cpython-311-darwin.so", "_core.cp311-win_amd64.pyd"
INIT = "from . import _core\n"


def user(symbol="__kmpc_fork_call"):
    return _USER.replace("SYMBOL", symbol)


def mac_files(folder, name, runtime=RUNTIME, symbol="__kmpc_fork_call", flags=(), arch="arm64", runtime_flags=()):
    """A Python package whose extension asks for the libomp beside it."""
    where = folder / f"{name}-{arch}"
    library = native.macho(where / "libomp.dylib", runtime, *runtime_flags, name="@loader_path/libomp.dylib", arch=arch)
    core = native.macho(where / MAC_CORE, user(symbol), *flags, needs=[library], arch=arch)
    return {f"{name}/__init__.py": INIT, f"{name}/{MAC_CORE}": core, f"{name}/libomp.dylib": library}


def mac_wheel(folder, name, extra=(), **options):
    return packages.wheel(folder, name, mac_files(folder, name, **options) | dict(extra), MAC_TAG)


def mac_channel(folder, runtime=RUNTIME, **options):
    """llvm-openmp, and a conda package that uses it."""
    library = native.macho(folder / "conda" / "libomp.dylib", runtime, **options)
    core = native.macho(folder / "conda" / MAC_CORE, user(), needs=[library], rpaths=["@loader_path/../../.."])
    site = "lib/python3.11/site-packages/blas"
    blas = {f"{site}/__init__.py": INIT, f"{site}/{MAC_CORE}": core}
    return [
        packages.conda_package(folder, "llvm-openmp", {"lib/libomp.dylib": library}, "osx-arm64", version="18.1"),
        packages.conda_package(folder, "blas", blas, "osx-arm64", depends=["llvm-openmp"]),
    ]


def windows_wheel(folder, name, dll, runtime=RUNTIME, init=INIT, change=lambda data: data, flags=()):
    library = native.pe(folder / name / dll, runtime, *flags)
    core = native.pe(folder / name / WINDOWS_CORE, user(), needs=[library])
    files = {f"{name}/__init__.py": init, f"{name}/{WINDOWS_CORE}": change(core.read_bytes()), f"{name}/{dll}": library}
    return packages.wheel(folder, name, files, WINDOWS_TAG)


def write_files(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content.read_bytes())


def mac_prefix(root, channel):
    """Install conda packages for another platform, as far as libclash can see."""
    (root / "conda-meta").mkdir(parents=True)
    for package in channel:
        subprocess.run(["tar", "-xf", package, "-C", root], check=True)
        record, listing = (json.loads((root / "info" / name).read_text()) for name in ("index.json", "paths.json"))
        record |= {"files": [entry["_path"] for entry in listing["paths"]], "paths_data": listing}
        (root / "conda-meta" / package.name.replace(".tar.bz2", ".json")).write_text(json.dumps(record))
        for file in (root / "info").iterdir():
            file.unlink()
        (root / "info").rmdir()
    return root


def unzip(wheel, folder):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    return folder


def report(name, *arguments, exits, env=None):
    """Like command.report, without the cost of a new process."""
    command = main.get_command(None, name)
    done = CliRunner().invoke(command, [*map(str, arguments), "--format", "json"], env=env, catch_exceptions=False)
    assert done.exit_code in (0, 1), done.output
    document = json.loads(done.stdout)
    assert done.exit_code == exits, (document.get("repairs"), document["findings"])
    return document


def statuses(document):
    return [(repair["finding"].partition(":")[0], repair["status"]) for repair in document["repairs"]]


def snapshot(root):
    """Every byte, mode and link below a folder."""
    found = {}
    for path in (path for path in root.rglob("*") if "__pycache__" not in path.parts):
        content = (
            os.readlink(path) if path.is_symlink() else path.is_file() and hashlib.sha256(path.read_bytes()).digest()
        )
        found[path.relative_to(root).as_posix()] = content, path.lstat().st_mode
    return found


def assert_record_is_true(wheel):
    with zipfile.ZipFile(wheel) as archive:
        (record,) = (name for name in archive.namelist() if name.endswith(".dist-info/RECORD"))
        rows = {name: rest for name, *rest in csv.reader(io.StringIO(archive.read(record).decode()))}
        data = {name: archive.read(name) for name in archive.namelist() if name != record and name[-1] != "/"}
    true = {name: [record_hash(hashlib.sha256(one).digest()), str(len(one))] for name, one in data.items()}
    assert rows == true | {record: ["", ""]}


def llvm(tool, *arguments):
    done = subprocess.run([real.tool(f"llvm-{tool}"), *arguments], capture_output=True, text=True, check=True)
    assert not done.stderr
    return done.stdout


def binds_and_exports(path):
    tables = ("--bind", "--lazy-bind", "--weak-bind", "--rebase", "--exports-trie")
    return [
        line.split()
        for line in llvm("objdump", "--macho", "--arch=all", *tables, path).splitlines()
        if str(path) not in line
    ]


def signature_place(path, arch="arm64"):
    """The slice's bytes and the offset of its signature, as LLVM reads them."""
    thin = path
    if path.read_bytes().startswith(b"\xca\xfe"):
        llvm("lipo", path, "-thin", arch, "-output", thin := path.with_name(arch))
    words = llvm("objdump", "--macho", "--private-headers", thin).partition("LC_CODE_SIGNATURE")[2].split()
    data, start, size = thin.read_bytes(), int(words[3]), int(words[5])
    assert start + size == len(data)
    return data, start


def assert_page_hashes_are_valid(path, arch="arm64"):
    data, start = signature_place(path, arch)
    directory = start + struct.unpack_from(">I", data, start + 16)[0]
    magic, flags, hashes_at, pages, limit, page_bits = struct.unpack_from(">I8xII8xII3xB", data, directory)
    assert (magic, flags & 2, limit) == (0xFADE0C02, 2, start)
    page = 1 << page_bits
    expected = b"".join(hashlib.sha256(data[at : min(at + page, limit)]).digest() for at in range(0, limit, page))
    assert data[directory + hashes_at :][: 32 * pages] == expected


def run_python(code, python=sys.executable, **options):
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "OMP_NUM_THREADS": "2"}
    return subprocess.run([python, "-c", code], capture_output=True, text=True, env=environment, **options)
