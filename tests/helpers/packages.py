"""Building packages in code."""

import base64
import hashlib
import io
import json
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

SPIN_SOURCE = """
#include <Python.h>
static PyObject *work(PyObject *self, PyObject *none) {
    double sum = 0;
    #pragma omp parallel for reduction(+ : sum) num_threads(2)
    for (int i = 0; i < 100000; i++) sum += i;
    return PyFloat_FromDouble(sum);
}
static PyMethodDef methods[] = {{"work", work, METH_NOARGS, 0}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_spin", 0, -1, methods};
PyMODINIT_FUNC PyInit__spin(void) { return PyModule_Create(&module); }
"""
SPIN_WORK = "a = numpy.ones((600, 600)); a @ a; assert spin.work() == 4999950000"


def _bytes(content):
    return (
        content.read_bytes() if isinstance(content, Path) else content.encode() if isinstance(content, str) else content
    )


def wheel(folder, name, files, tag="cp311-cp311-linux_x86_64", version="1.0", requires=()):
    """`files` maps a member's name to text, bytes or a Path."""
    info = f"{name}-{version}.dist-info"
    members = {member: _bytes(content) for member, content in files.items()}
    metadata = [
        f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        *(f"Requires-Dist: {r}\n" for r in requires),
    ]
    members[f"{info}/METADATA"] = "".join(metadata).encode()
    members[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: test\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    digests = {member: base64.urlsafe_b64encode(hashlib.sha256(data).digest()) for member, data in members.items()}
    rows = [f'"{member}",sha256={digests[member].decode().rstrip("=")},{len(members[member])}\n' for member in members]
    members[f"{info}/RECORD"] = "".join([*rows, f"{info}/RECORD,,\n"]).encode()
    return zip_file(folder / f"{name}-{version}-{tag}.whl", members)


def zip_file(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in files.items():
            archive.writestr(member, _bytes(content))
    return path


def tarball(path, files, links=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:" + path.suffix.lstrip(".")) as archive:
        for member, content in files.items():
            entry = tarfile.TarInfo(member)
            entry.size, entry.mode = len(data := _bytes(content)), 0o755
            archive.addfile(entry, io.BytesIO(data))
        for member, target in (links or {}).items():
            entry = tarfile.TarInfo(member)
            entry.type, entry.linkname = tarfile.SYMTYPE, target
            archive.addfile(entry)
    return path


def conda_package(folder, name, files, subdir="linux-64", links=None, depends=(), version="1.0"):
    members = {member: _bytes(content) for member, content in files.items()}
    entries = [
        {
            "_path": member,
            "path_type": "hardlink",
            "sha256": hashlib.sha256(data).hexdigest(),
            "size_in_bytes": len(data),
        }
        for member, data in members.items()
    ]
    entries += [{"_path": member, "path_type": "softlink"} for member in links or {}]
    index = {"name": name, "version": version, "build": "0", "build_number": 0, "subdir": subdir, "depends": [*depends]}
    info = {
        "info/index.json": json.dumps(index),
        "info/paths.json": json.dumps({"paths": entries, "paths_version": 1}),
        "info/files": "".join(entry["_path"] + "\n" for entry in entries),
    }
    return tarball(folder / f"{name}-{version}-0.tar.bz2", info | members, links)


def openmp_wheel(folder, prefix):
    """Bundle the prefix's libomp as auditwheel would: under a hashed SONAME."""
    runtime, extension = folder / "libomp-0a1b2c3d.so", folder / "_spin.cpython-311-x86_64-linux-gnu.so"
    rename = "import lief, sys; b = lief.parse(sys.argv[1]); "
    rename += "b[lief.ELF.DynamicEntry.TAG.SONAME].name = sys.argv[3]; b.write(sys.argv[2])"
    subprocess.run([sys.executable, "-c", rename, prefix / "lib/libomp.so", runtime, runtime.name], check=True)
    (folder / "spin.c").write_text(SPIN_SOURCE)
    subprocess.run(
        ["cc", "-c", "-fPIC", "-fopenmp", f"-I{prefix}/include/python3.11", "spin.c"], cwd=folder, check=True
    )
    rpath = "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../spin.libs"
    subprocess.run(["cc", "-shared", "spin.o", runtime, rpath, "-o", extension], cwd=folder, check=True)
    files = {"spin/__init__.py": "from ._spin import work\n", f"spin/{extension.name}": extension}
    return wheel(folder, "spin", files | {f"spin.libs/{runtime.name}": runtime})
