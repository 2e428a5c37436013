"""Small root folders and images, made of this machine's own libraries."""

import gzip
import hashlib
import io
import json
import shutil
import subprocess
import tarfile
from pathlib import Path

LIB = "usr/lib/x86_64-linux-gnu"
C_LIBRARY = ("libc.so.6", "libm.so.6", "ld-linux-x86-64.so.2")


def host_library(name):
    found = subprocess.run(["cc", f"-print-file-name={name}"], capture_output=True, text=True, check=True)
    return Path(found.stdout.strip()).resolve(strict=True)


def root(folder, *libraries, os_release="ID=debian\nVERSION_ID=12\n"):
    """A Debian-like root with the C library. A library is a Path, or the name of one of this machine's."""
    (folder / LIB).mkdir(parents=True)
    (folder / "lib").symlink_to("usr/lib")
    (folder / "lib64").symlink_to(LIB)
    (folder / "etc").mkdir()
    (folder / "etc/os-release").write_text(os_release)
    for library in (*C_LIBRARY, *libraries):
        source = library if isinstance(library, Path) else host_library(library)
        shutil.copy(source, folder / LIB / Path(library).name)
    return folder


def layer(files=(), links=(), hard_links=(), folder=None):
    """The bytes of a tar file."""
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:
        if folder:
            archive.add(folder, ".")
        for name, content in dict(files).items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
        for kind, entries in ((tarfile.SYMTYPE, links), (tarfile.LNKTYPE, hard_links)):
            for name, target in dict(entries).items():
                member = tarfile.TarInfo(name)
                member.type, member.linkname = kind, target
                archive.addfile(member)
    return data.getvalue()


def _config(variables):
    return json.dumps({"os": "linux", "architecture": "amd64", "config": {"Env": list(variables)}}).encode()


def saved(path, *layers, variables=()):
    """An image as `docker save` wrote it before Docker 25."""
    files = {f"{number}/layer.tar": data for number, data in enumerate(layers)}
    manifest = json.dumps([{"Config": "config.json", "Layers": list(files)}]).encode()
    path.write_bytes(layer(files | {"config.json": _config(variables), "manifest.json": manifest}))
    return path


def oci_files(*layers, variables=()):
    """The files of an OCI layout with a nested index, an attestation and a platform that was not pulled."""
    files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def blob(content, architecture=None):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        digest = hashlib.sha256(data).hexdigest()
        files[f"blobs/sha256/{digest}"] = data
        return {"digest": f"sha256:{digest}"} | ({"platform": {"architecture": architecture}} if architecture else {})

    image = {"config": blob(_config(variables)), "layers": [blob(gzip.compress(data, 1)) for data in layers]}
    manifests = [
        {"digest": "sha256:" + 64 * "0", "platform": {"architecture": "arm64"}},
        blob({"config": blob(b"{}"), "layers": [blob(b"an attestation")]}, "unknown"),
        blob(image, "amd64"),
    ]
    files["index.json"] = json.dumps({"manifests": [blob({"manifests": manifests})]}).encode()
    return files
