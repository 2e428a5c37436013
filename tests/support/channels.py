"""Local conda channels."""

import hashlib
import importlib.metadata
import json
import tarfile

from support import packages


def publish(channel, name, version, files, depends=(), *, run_exports=None, links=None, subdir="linux-64", **more):
    """Add a package to a channel, and return its file. `more` goes into its index."""
    files = dict(files)
    if run_exports is not None:
        files["info/run_exports.json"] = json.dumps({"weak": run_exports})
    payload = {path: content for path, content in files.items() if not path.startswith("info/")}
    path = packages.conda_package(channel / subdir, name, payload, subdir, links, depends, version)
    with tarfile.open(path) as archive:
        members = {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}
    record = json.loads(members["info/index.json"]) | more
    packages.tarball(path, members | files | {"info/index.json": json.dumps(record)}, links)
    record |= {"sha256": hashlib.sha256(path.read_bytes()).hexdigest(), "size": path.stat().st_size}
    for folder in (channel / subdir, channel / "noarch"):
        folder.mkdir(exist_ok=True)
        index = folder / "repodata.json"
        listed = json.loads(index.read_text())["packages"] if index.exists() else {}
        if folder.name == subdir:
            listed[path.name] = record
        index.write_text(json.dumps({"info": {"subdir": folder.name}, "packages": listed}))
    return path


def with_abi3info(channel):
    """conda-forge has abi3info, but a partial mirror of it may not. So offer the copy that is installed here."""
    installed = importlib.metadata.distribution("abi3info")
    files = {f"site-packages/{file}": file.read_binary() for file in installed.files if file.suffix != ".pyc"}
    publish(channel, "abi3info", installed.version, files, ["python >=3.10"], subdir="noarch", noarch="python")
    return channel
