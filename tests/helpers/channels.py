"""Local conda channels."""

import hashlib
import importlib.metadata
import json
import tarfile

from helpers import native, packages
from helpers.command import report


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
    if "build" in more:
        path = path.rename(path.with_name(f"{name}-{version}-{more['build']}.tar.bz2"))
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


class Shapes:
    """A linux-64 channel with releases of a library, `shape`, and packages that link to the last one made."""

    def __init__(self, folder):
        self.folder = folder
        self.channel = folder / "channel"
        self.arguments = ("--channel", self.channel)
        self.library = None

    def publish(self, *arguments, **options):
        return publish(self.channel, *arguments, **options)

    def shape(self, version, *functions, soname="libshape.so.1", source="", flags=(), files=(), **options):
        source += "".join(f"int {name}() {{}}" for name in functions)
        self.library = native.elf(self.folder / version / soname, source, *flags, soname=soname)
        options.setdefault("run_exports", ["shape >=1.0,<2.0a0"])
        return self.publish("shape", version, {f"lib/{soname}": self.library, **dict(files)}, **options)

    def user(self, name, calls, *depends, path=None, needs=(), files=(), **options):
        source = "".join(f"int {call}(); int use_{call}() {{ return {call}(); }}" for call in calls.split())
        path = path or f"lib/lib{name}.so.1"
        rpath = "$ORIGIN" + "/.." * (path.count("/") - 1)
        library = native.elf(self.folder / name / "user.so", source, needs=needs or [self.library], rpath=rpath)
        return self.publish(name, "1", {path: library, **dict(files)}, depends, **options)

    def check(self, *arguments):
        """Return the findings by id."""
        return by_id(report("check", *arguments, "--deps", *self.arguments))


def by_id(document):
    return {finding["id"]: finding for finding in document["findings"]}


def severities(findings):
    return {identity: finding["severity"] for identity, finding in findings.items()}
