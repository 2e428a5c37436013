"""The whole path from a package to a mended one, with nothing but Python, so that it runs on every host."""

import struct
import zipfile

import filelock
import pytest

import libclash
from helpers import packages
from helpers.command import findings, report, verdicts
from helpers.smoke import snapshot
from libclash.commands.fix.journal import LOCK_FILE
from libclash.support.errors import LibclashError

pytestmark = pytest.mark.quick
TAG = "py3-none-macosx_11_0_x86_64"
LOADS = "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), 'libtop.dylib'))\n"


def command(kind, fields, text=None):
    if text is not None:
        fields = struct.pack("<I", 12 + len(fields)) + fields + text.encode() + b"\0"
    fields += bytes(-len(fields) % 8)
    return struct.pack("<II", kind, 8 + len(fields)) + fields


def dylib(name, needs=(), rpaths=()):
    """The header of an x86-64 dylib from SDK 26, with no code."""
    commands = [
        command(0x19, struct.pack("<16s4Q4I", b"__TEXT", 0, 4096, 0, 4096, 5, 5, 0, 0)),
        command(0xD, bytes(12), f"@rpath/{name}"),
        command(0x1B, bytes(16)),
        command(0x32, struct.pack("<4I", 1, 11 << 16, 26 << 16, 0)),
        *(command(0xC, bytes(12), needed) for needed in (*needs, "/usr/lib/libSystem.B.dylib")),
        *(command(0x8000001C, b"", rpath) for rpath in rpaths),
    ]
    body = b"".join(commands)
    return (struct.pack("<8I", 0xFEEDFACF, 0x1000007, 3, 6, len(commands), len(body), 0x80, 0) + body).ljust(
        4096, b"\0"
    )


def package(folder, rpaths):
    files = {
        "pkg/__init__.py": LOADS,
        "pkg/libtop.dylib": dylib("libtop.dylib", ["@rpath/libx.dylib"], rpaths),
        "pkg/libs/libx.dylib": dylib("libx.dylib"),
    }
    return packages.wheel(folder / "a folder, ünï", "pkg", files, TAG)


@pytest.fixture
def installed(tmp_path):
    with zipfile.ZipFile(package(tmp_path, rpaths=[])) as archive:
        archive.extractall(tmp_path / "site")
    return tmp_path / "site"


def rules(target):
    return [finding.rule for finding in libclash.check(target).findings]


@pytest.mark.parametrize(
    ("rpaths", "rule"), [([], "missing-library"), (["@loader_path/libs"] * 2, "duplicate-rpath")], ids=str
)
def test_a_wheel_is_judged_and_mended(rpaths, rule, tmp_path):
    wheel = package(tmp_path, rpaths)
    document = report("check", wheel, exits=1)
    assert (findings(document), verdicts(document)) == ([(rule, "error")], {"pkg": "fails"})
    assert libclash.fix(wheel, output=tmp_path / "out").passed
    (mended,) = (tmp_path / "out").glob("*.whl")
    assert rules(mended) == []


def test_an_environment_is_mended_in_place_and_put_back(installed):
    before = {path: path.read_bytes() for path in snapshot(installed)}
    assert rules(installed) == ["missing-library"]
    assert libclash.fix(installed, in_place=True).passed
    assert rules(installed) == []
    libclash.fix(installed, undo=True)
    assert {path: path.read_bytes() for path in snapshot(installed)} == before


def test_a_second_repair_in_place_is_locked_out(installed):
    with filelock.FileLock(installed / LOCK_FILE), pytest.raises(LibclashError, match="another"):
        libclash.fix(installed, in_place=True)
    assert rules(installed) == ["missing-library"]
