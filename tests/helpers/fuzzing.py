"""Each reader, given damaged input. It must give a result or a LibclashError. Nothing here uses the network."""

import contextlib
import gzip
import hashlib
import io
import json
import random
import shutil
import tarfile
import tempfile
import zipfile
from pathlib import Path
from unittest import mock

import msgspec

import libclash
from helpers import mutations, native, packages, roots, sample_projects, stacks
from helpers import reports as sample_reports
from helpers.repair import INIT, MAC_TAG, mac_files, unzip, windows_wheel
from libclash import reports
from libclash.commands.audit import entries
from libclash.commands.audit.folder import AuditFolder, EntryOutcome
from libclash.commands.gate import stored
from libclash.commands.hook import hints
from libclash.installs.projects import project_sets, uv_projects
from libclash.installs.resolve import conda, credentials, pip, releases, sets, uv_settings
from libclash.installs.resolve.locked import Locked
from libclash.installs.resolve.reader import PackageReader
from libclash.model.install_set import Target
from libclash.model.platforms import host_platform
from libclash.model.pythons import host_python
from libclash.model.request import Request
from libclash.model.results.audits import Audited, AuditStatus
from libclash.model.terms import Indexes
from libclash.packages.recipes import reading
from libclash.packages.recipes.folder import locate
from libclash.support.errors import FetchError
from libclash.support.zstandard import zstd

_CRASHES = Path(__file__).parents[1] / "commands/triage/cases"
_SITE = "lib/python3.11/site-packages"
_SOURCE = """\
import ctypes, os, sys
from importlib import import_module
HERE = os.path.dirname(__file__)
try:
    for name in ("l", "m"):
        ctypes.CDLL(os.path.join(HERE, "..", "one.libs", f"lib{name}.so"), mode=ctypes.RTLD_GLOBAL)
except OSError as error:
    if sys.platform == "win32" and sys.version_info >= (3, 8):
        raise ImportError("no library") from error
def load(name):
    return import_module("." + name, __name__)
_core = load("_core")
"""
_RECIPE = """\
build:
  missing_dso_whitelist:
    - "*/libm.so.*"
  overlinking_ignore_patterns: [lib/*.a]
  run_exports: [one >=1.0]
requirements:
  build:
    - libx11-cos7-x86_64 1.6
"""
_SETTINGS = {
    "uv.toml": b'no-binary-package = ["a"]\nindex-url = "https://a.invalid"\n[[index]]\nname = "b"\ndefault = true\n'
    b'url = "https://me:word@b.invalid/simple"\n[pip]\nextra-index-url = ["https://b.invalid"]\n',
    "pip.conf": b"[global]\nindex-url = https://me:word@b.invalid/simple\n",
    "logins.json": b'{"c.invalid": {"BasicHTTP": {"username": "me", "password": "word"}}, "*.d": {"CondaToken": "t"}}',
}
_PAGE = '<a href="../one-1.0-py3-none-any.whl#sha256=00" data-requires-python="&gt;=3.8" data-yanked>one</a>\n' * 2


def _members(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def _tar(members, links):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
        for name, (kind, target) in links.items():
            entry = tarfile.TarInfo(name)
            entry.type = kind
            entry.linkname = target
            archive.addfile(entry)
    return stream.getvalue()


def _with_true_checksums(tar):
    """Let damage to a header get past the header's checksum."""
    data = bytearray(tar)
    for start in range(0, len(data) - 511, 512):
        if data[start + 257 : start + 262] == b"ustar":
            data[start + 148 : start + 156] = b" " * 8
            data[start + 148 : start + 155] = b"%06o\0" % sum(data[start : start + 512])
    return bytes(data)


def _write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _render(report):
    for name in ("json", "markdown", "sarif"):
        reports.render(report, name)


def _check_and_fix(target, folder):
    report = libclash.check(target)
    _render(report)
    if report.findings:
        _render(libclash.fix(target, output=folder / "out"))


def _write_damaged(random, folder, texts):
    """Write files with damage to one of them, most often the first. Return the path of the first."""
    files = {name: text.encode() for name, text in texts.items()}
    first = next(iter(files))
    chosen = random.choice((first, random.choice(list(files))))
    _write_files(folder, files | {chosen: mutations.of_file(random, chosen, files[chosen])})
    return folder / first


def _empty_solution(specs, terms, group, preferred):
    return mock.Mock(refs=[], target=group.target)


def _read_project(random, folder, samples):
    """Read a project up to where it would be solved or fetched."""
    target = _write_damaged(random, folder, random.choice(samples))
    if not project_sets.kinds.kind_of(target):
        raise libclash.LibclashError("it is no project file any more")
    with (
        contextlib.chdir(folder),
        mock.patch.object(pip, "resolve", return_value=(Locked(), set())),
        mock.patch.object(conda, "records_for", return_value=[]),
        mock.patch.object(conda, "solve_with_python", _empty_solution),
        mock.patch.object(PackageReader, "open_all", return_value=[]),
        mock.patch.object(uv_projects.LockedByUv, "locked", return_value=Locked()),
        mock.patch.object(sets, "fetched", lambda install_set, _: install_set),
        mock.patch.object(releases, "urls_of_files", lambda wheels, _: [None] * len(wheels)),
        mock.patch.object(releases, "read_text", side_effect=FetchError("no network")),
    ):
        for pending in project_sets.pending_sets(Request((target,)), PackageReader()):
            pending.solve()


class Fuzzer:
    """Each method that starts with `read_` damages a healthy input and reads it."""

    def __init__(self, folder):
        library = native.elf(folder / "libl.so", "__thread int t; int g(void) { return t; }", soname="libl.so")
        source = "int g(void), puts(char *), PyLong_FromLong(int); int PyInit__core() { return g() + puts(0); }"
        core = native.elf(folder / "core", source, "-Wl,-z,execstack", needs=[library], rpath="$ORIGIN/../one.libs")
        self._linux = {"one/__init__.py": _SOURCE, f"one/{stacks.CORE}": core, "one.libs/libl.so": library}
        mac = mac_files(folder, "one", flags=("-fixup_chains", "-rpath", "/a", "-no_adhoc_codesign"))
        requires = ['two[x] >=1.0; python_version < "3.12"']
        wheels = [
            packages.wheel(folder, "one", self._linux, stacks.TAG, requires=requires),
            packages.wheel(folder, "one", mac, MAC_TAG),
            windows_wheel(folder, "one", "libomp.dll"),
        ]
        self._wheels = {wheel.name: _members(wheel) for wheel in wheels}
        self._payload = {f"{_SITE}/one/__init__.py": INIT.encode(), f"{_SITE}/one/{stacks.CORE}": core.read_bytes()}
        self._payload["lib/libl.so.1"] = library.read_bytes()
        self._mended = folder / "mended"
        libclash.fix(unzip(wheels[0], self._mended), in_place=True)

    @classmethod
    def readers(cls):
        return [name.removeprefix("read_") for name in vars(cls) if name.startswith("read_")]

    def run(self, reader, seed):
        """Return whether the damaged input was accepted."""
        no_network = mock.patch("socket.getaddrinfo", side_effect=AssertionError("a reader used the network"))
        with tempfile.TemporaryDirectory() as name, no_network:
            try:
                getattr(self, f"read_{reader}")(random.Random(seed), Path(name))
            except libclash.LibclashError:
                return False
        return True

    def _conda_info(self):
        listed = [
            {"_path": name, "path_type": "hardlink", "sha256": hashlib.sha256(data).hexdigest(), "size_in_bytes": 1}
            for name, data in self._payload.items()
        ]
        listed[-1] |= {"prefix_placeholder": "/opt/placeholder", "file_mode": "binary"}
        listed += [{"_path": "lib/libl.so", "path_type": "softlink"}, {"_path": "lib/copy", "path_type": "hardlink"}]
        index = {"name": "one", "version": "1.0", "build": "0", "subdir": "linux-64", "constrains": ["two <2"]}
        index["depends"] = ["python >=3.11,<3.12.0a0", "python_abi 3.11.* *_cp311", "__glibc >=2.17"]
        return {
            "info/index.json": json.dumps(index).encode(),
            "info/paths.json": json.dumps({"paths": listed, "paths_version": 1}).encode(),
            "info/run_exports.json": b'{"weak": ["one >=1.0,<2.0a0"]}',
            "info/has_prefix": b"/opt/placeholder binary lib/libl.so.1\n",
            "info/recipe/meta.yaml": _RECIPE.encode(),
        }

    def _read_conda(self, random, folder, layer):
        def damaged(data, at_layer):
            return mutations.of_bytes(random, data) if layer == at_layer else data

        info = self._conda_info()
        if layer == "metadata":
            info = mutations.of_one_member(random, info)
        links = {"lib/libl.so": (tarfile.SYMTYPE, "libl.so.1"), "lib/copy": (tarfile.LNKTYPE, "lib/libl.so.1")}
        payload = self._payload if layer != "tar" else dict.fromkeys(self._payload, b"")
        tars = {"info": _tar(info, {}), "pkg": _with_true_checksums(damaged(_tar(payload, links), "tar"))}
        stream = io.BytesIO()
        with zipfile.ZipFile(stream, "w") as outer:
            outer.writestr("metadata.json", '{"conda_pkg_format_version": 2}')
            for part, tar in tars.items():
                outer.writestr(f"{part}-one-1.0-0.tar.zst", damaged(zstd.compress(tar), f"zstd {part}"))
        content = stream.getvalue()
        directory_at = content.index(b"PK\x01\x02")
        content = damaged(content[:directory_at], "zip") + damaged(content[directory_at:], "zip directory")
        (folder / "one-1.0-0.conda").write_bytes(content)
        _check_and_fix(folder / "one-1.0-0.conda", folder)

    def read_conda_container(self, random, folder):
        self._read_conda(random, folder, random.choice(("zip", "zip directory", "zstd info", "zstd pkg", "tar", "tar")))

    def read_conda_metadata(self, random, folder):
        self._read_conda(random, folder, "metadata")

    def read_conda_prefix(self, random, folder):
        info = self._conda_info()
        record = json.loads(info["info/index.json"]) | {"paths_data": json.loads(info["info/paths.json"])}
        record |= {"files": list(self._payload), "run_exports": {"weak": ["one"]}, "sha256": "0" * 64}
        damaged = mutations.of_json(random, json.dumps(record)).encode()
        _write_files(folder, self._payload | {"conda-meta/one-1.0-0.json": damaged})
        _render(libclash.fix(folder, in_place=True))

    def _read_wheel(self, random, folder, is_chosen):
        name = random.choice(sorted(self._wheels))
        members = self._wheels[name]
        chosen = {member: data for member, data in members.items() if is_chosen(member, data)}
        _check_and_fix(packages.zip_file(folder / name, members | mutations.of_one_member(random, chosen)), folder)

    def read_binary(self, random, folder):
        self._read_wheel(random, folder, lambda _, data: b"\0" in data)

    def read_wheel_metadata(self, random, folder):
        self._read_wheel(random, folder, lambda member, _: ".dist-info/" in member)

    def read_python_source(self, random, folder):
        source = mutations.of_text(random, _SOURCE)
        _render(libclash.check(packages.wheel(folder, "one", self._linux | {"one/__init__.py": source}, stacks.TAG)))

    def read_zip(self, random, folder):
        name = random.choice(sorted(self._wheels))
        wheel = packages.zip_file(folder / name, self._wheels[name])
        content = wheel.read_bytes()
        start = random.choice((0, content.index(b"PK\x01\x02")))
        wheel.write_bytes(content[:start] + mutations.of_bytes(random, content[start:]))
        _check_and_fix(wheel, folder)

    def read_image(self, random, folder):
        part = random.choice(("settings", "layer", "manifest", "archive"))

        def damaged(data, at_part):
            return mutations.of_bytes(random, data) if part == at_part else data

        settings = {
            "etc/os-release": b'ID=ubuntu\nVERSION_ID="24.04"\n',
            "etc/ld.so.conf": b"include ld.so.c*\n/opt\n",
            "etc/ld.so.cache": b"glibc-ld.so.cache1.1\1" + bytes(51) + b"libl.so\0",
        }
        settings = mutations.of_one_member(random, settings) if part == "settings" else settings
        base = roots.layer(settings | {"usr/lib/libc.so.6": self._payload["lib/libl.so.1"]}, links={"lib": "usr/lib"})
        above = roots.layer({"lib/a": b"", "etc/.wh.b": b""}, links={"opt": "/lib"}, hard_links={"lib/b": "lib/a"})
        files = roots.oci_files(base, _with_true_checksums(damaged(above, "layer")))
        if part == "manifest":
            files["index.json"] = mutations.of_json(random, files["index.json"].decode()).encode()
        (folder / "image.tar").write_bytes(_with_true_checksums(damaged(roots.layer(files), "archive")))
        _render(libclash.check(packages.wheel(folder, "one", self._linux, stacks.TAG), system=folder / "image.tar"))

    def read_undo_record(self, random, folder):
        site = shutil.copytree(self._mended, folder / "site")
        record = site / ".libclash-undo/1/applied.json"
        record.write_bytes(mutations.of_file(random, record.name, record.read_bytes()))
        record.rename(record.with_stem(random.choice(("applied", "applying", "undoing"))))
        _render(libclash.fix(site, **{random.choice(("undo", "in_place")): True}))

    def read_stored_report(self, random, folder):
        content = reports.render(sample_reports.full(), "json").encode()
        (folder / "report.json").write_bytes(mutations.of_file(random, "report.json", content))
        reports.render(stored.read(folder / "report.json"), "markdown")

    def read_crash_report(self, random, folder):
        text = random.choice(sorted(_CRASHES.glob("*.txt"))).read_text(encoding="utf-8")
        content = mutations.of_text(random, text).encode(random.choice(("utf-8", "utf-8", "utf-16")))
        if random.random() < 0.2:
            content = gzip.compress(content, mtime=0)
        if content.strip(b"\0") and random.random() < 0.3:
            content = mutations.of_bytes(random, content)
        (folder / "crash.log").write_bytes(content)
        libclash.triage(folder / "crash.log")

    def read_audit_files(self, random, folder):
        outcome = EntryOutcome("key", Audited("group", "one", "1.0", AuditStatus.FAILED, "why"), "set")
        outcome.findings = sample_reports.full().findings
        files = {
            "results.json": msgspec.json.encode(outcome),
            "statuses.json": b'{"version": 1, "statuses": {"key": "failed"}}',
            "list.txt": b"# both kinds\n--conda zlib >=1.2,<2\n--pip one[x]==1.0; os_name == 'nt'\ntwo\n",
        }
        _write_files(folder, mutations.of_one_member(random, files))
        (folder / "results.json").rename(folder / "results.jsonl")
        list(entries._listed(folder / "list.txt", entries.PackageKind.PIP))
        audit = AuditFolder(folder)
        with audit.opened():
            audit.last_statuses()

    def read_index_settings(self, random, folder):
        _write_files(folder, mutations.of_one_member(random, _SETTINGS))
        names = {"UV_CONFIG_FILE": "uv.toml", "RATTLER_AUTH_FILE": "logins.json"}
        variables = {variable: str(folder / name) for variable, name in names.items()}
        with (
            mock.patch.dict("os.environ", variables, clear=True),
            mock.patch.object(uv_settings, "_pip_files", return_value=[folder / "pip.conf"]),
        ):
            uv_settings.uv_switch(folder, "no-binary", "UV_NO_BINARY")
            uv_settings.default_index(None)
            uv_settings.pip_values("index-url")
            for host in ("b.invalid", "c.invalid", "e.d"):
                credentials._access(f"https://{host}/file")

    def read_index_page(self, random, folder):
        _write_files(folder, {"one/index.html": mutations.of_text(random, _PAGE).encode()})
        indexes = Indexes(by_package={"one": folder.as_uri()})
        releases.pip_releases("one", Target(host_platform(), host_python()), indexes)

    def read_manifest(self, random, folder):
        _read_project(random, folder, sample_projects.MANIFESTS)

    def read_lock(self, random, folder):
        _read_project(random, folder, sample_projects.LOCKS)

    def read_recipe(self, random, folder):
        _write_damaged(random, folder, random.choice(sample_projects.RECIPES))
        # In its child process, a crash would pass for a recipe that cannot be rendered.
        list(hints.findings(reading._read_here(locate(folder), None).outputs))

    def read_facts_store(self, random, folder):
        """A damaged entry must be a miss, so the findings stay the same."""
        name = random.choice(sorted(self._wheels))
        wheel = packages.zip_file(folder / name, self._wheels[name])
        with mock.patch.dict("os.environ", LIBCLASH_CACHE=str(folder / "cache")):
            expected = libclash.check(wheel).findings
            for entry in sorted((folder / "cache/facts").iterdir()):
                entry.write_bytes(mutations.of_bytes(random, entry.read_bytes()))
            try:
                assert libclash.check(wheel).findings == expected
            except libclash.LibclashError as error:
                raise AssertionError("a damaged cache was an error") from error
