"""Files from strangers: a finding, or one clear message and exit 2, under a 2 GB cap."""

import io
import random
import tarfile
import warnings
import zipfile

import pytest

from helpers.command import findings, libclash, limited, report, verdicts
from helpers.native import elf
from helpers.packages import conda_package, tarball, wheel, zip_file

WHEEL = "a-1-py3-none-any.whl"
METADATA = {"a-1.dist-info/METADATA": "Name: a"}
INIT = "void PyInit__core(void) {}"

LIMITS = limited("RLIMIT_AS", 2 << 30) | {"timeout": 120}


def written(path, data):
    path.write_bytes(data)
    return path


def cut(path, keep):
    return written(path, path.read_bytes()[:keep])


def noise(name):
    return {f"{name}/{index}": random.Random(index).randbytes(500) for index in range(50)}


def repeated(folder):
    path = zip_file(folder / WHEEL, METADATA | {"a.py": "1"})
    with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(path, "a") as archive:
        archive.writestr("a.py", "2")
    return path


def flipped(folder):
    data = zip_file(folder / WHEEL, METADATA | {"a.py": "x = 1\n" * 50}).read_bytes()
    at = data.index(b"a.py") + 6
    return written(folder / WHEEL, data[:at] + bytes([data[at] ^ 0xFF]) + data[at + 1 :])


def zip_bomb(folder):
    path = zip_file(folder / WHEEL, METADATA)
    with (
        zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("zeros", "w") as member,
    ):
        for _ in range(1100):
            member.write(bytes(1 << 20))
    return path


def tar_header(folder, kind, size):
    entry = tarfile.TarInfo("huge")
    entry.type, entry.size = kind, size
    return written(folder / "a.tar", entry.tobuf(tarfile.GNU_FORMAT) + bytes(2048))


def hard_link_out(folder):
    entry, buffer = tarfile.TarInfo("link"), io.BytesIO()
    entry.type, entry.linkname = tarfile.LNKTYPE, "../outside"
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.addfile(entry)
    return written(folder / "a.tar", buffer.getvalue())


UNREADABLE = {
    "empty": (lambda d: written(d / WHEEL, b""), "is empty"),
    "truncated wheel": (lambda d: cut(wheel(d, "a", noise("a")), 2000), "is cut short"),
    "truncated conda": (lambda d: cut(conda_package(d, "a", noise("a")), 500), "cut short"),
    "truncated tar": (lambda d: cut(tarball(d / "a.tar.gz", noise("a")), 600), "cut short"),
    "html for a wheel": (lambda d: written(d / WHEEL, b"<html>404</html>"), "not a zip"),
    "zip for a wheel": (lambda d: zip_file(d / WHEEL, {"a": ""}), "is not a wheel"),
    "zip for a conda": (lambda d: zip_file(d / "a.conda", {"a": ""}), "is not a conda package"),
    "text": (lambda d: written(d / "a.txt", b"hello, world"), "is not a wheel, a conda package"),
    "dot dot": (lambda d: zip_file(d / WHEEL, METADATA | {"a/../../x": ""}), "outside the prefix"),
    "backslashes": (lambda d: zip_file(d / WHEEL, METADATA | {"..\\x": ""}), "outside the prefix"),
    "absolute": (lambda d: tarball(d / "a.tar.gz", {"/x": ""}), "outside the prefix"),
    "link out": (lambda d: conda_package(d, "a", {}, links={"lib": "../.."}), "through a link"),
    "chained links": (lambda d: conda_package(d, "a", {}, links={"a/up": "..", "b": "a/up/.."}), "through a link"),
    "hard link out": (hard_link_out, "outside the prefix"),
    "link loop": (lambda d: conda_package(d, "a", {}, links={"a": "b", "b": "a"}), "loop"),
    "repeated name": (repeated, "members are named"),
    "flipped bit": (flipped, "is damaged"),
    "zip bomb": (zip_bomb, "decompression bomb"),
    "tar bomb": (lambda d: tar_header(d, tarfile.REGTYPE, 1 << 40), "decompression bomb"),
    "endless name": (lambda d: tar_header(d, tarfile.GNUTYPE_LONGNAME, 1 << 34), "cut short or damaged"),
    "bad index": (lambda d: tarball(d / "a.tar.bz2", {"info/index.json": "["}), "is not valid JSON"),
}


@pytest.mark.parametrize("kind", UNREADABLE)
def test_an_unreadable_target(kind, tmp_path):
    make, cause = UNREADABLE[kind]
    done = libclash("check", make(tmp_path), **LIMITS)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "content",
    [
        b"\x7fELF\2\1\1" + bytes(9) + b"\3\0\x3e\0" + b"\xff" * 200,
        b"\xcf\xfa\xed\xfe\x0c\0\0\1" + bytes(4) + b"\6\0\0\0" + b"\xff" * 200,
        b"\xca\xfe\xba\xbe\0\0\0\2" + b"\xff" * 200,
        b"MZ" + bytes(58) + b"\x40\0\0\0PE\0\0" + b"\xff" * 400,
    ],
)
def test_absurd_headers_are_corrupt_binaries(content, tmp_path):
    document = report("check", wheel(tmp_path, "a", {"a/libx.bin": content}), exits=1, **LIMITS)
    assert findings(document) == [("corrupt-binary", "error")]


@pytest.mark.parametrize(
    "source",
    [
        "import os; x = " + "(" * 100_000,
        "import os; x = " + "-" * 200_000 + "1",
        "def f():\n import os\n return f() + f()\nf()",
        "x = 'a'\nfor i in range(4000):\n for j in range(4000):\n  import os\n  x = [x + x, x]",
        "x = ['a']\n" + "x = [x, x]\n" * 200 + "y = str(x) == '{:999999999999}'.format(9 ** 9 ** 9)",
        "'''" + '"""\\' * 300_000,
        "".join(f"{' ' * depth}try:\n" for depth in range(5000)),
        "\0import os",
    ],
    ids=range(8),
)
def test_source_without_end_does_not_hide_the_rest(source, tmp_path):
    core = elf(tmp_path / "core", INIT, needs=[elf(tmp_path / "libgone.so", soname="libgone.so")])
    files = {"a/__init__.py": "from . import odd, _core", "a/odd.py": source, "a/_core.so": core}
    assert verdicts(report("check", wheel(tmp_path, "a", files), exits=1, **LIMITS)) == {"a": "fails"}


def test_a_long_chain_of_imports_is_unknown_not_fine(tmp_path):
    files = {f"a/m{index}.py": f"from .m{index + 1} import x\nif x: y = x" for index in range(3000)}
    files |= {"a/__init__.py": "from . import m0", "a/libx.so": elf(tmp_path / "libx.so")}
    assert verdicts(report("check", wheel(tmp_path, "a", files), **LIMITS)) == {"a": "unknown"}


def test_libraries_that_need_each_other_load(tmp_path):
    first = elf(tmp_path / "liba.so", soname="liba.so")
    second = elf(tmp_path / "libb.so", needs=[first], soname="libb.so", rpath="$ORIGIN")
    elf(first, needs=[second], soname="liba.so", rpath="$ORIGIN")
    files = {"a/__init__.py": "from . import _core", "a/liba.so": first, "a/libb.so": second}
    files["a/_core.so"] = elf(tmp_path / "core", INIT, needs=[first], rpath="$ORIGIN")
    assert verdicts(report("check", wheel(tmp_path, "a", files), exits=0, **LIMITS)) == {"a": "ok"}


def test_a_link_loop_in_a_directory_is_a_missing_library(tmp_path):
    elf(tmp_path / "d/libuser.so", needs=[elf(tmp_path / "libloop.so", soname="libloop.so")], rpath="$ORIGIN")
    (tmp_path / "d/libloop.so").symlink_to("libloop.so")
    assert [rule for rule, _ in findings(report("check", tmp_path / "d", **LIMITS))] == ["missing-library"]


def test_control_characters_in_names_do_not_reach_the_terminal(tmp_path):
    done = libclash("check", wheel(tmp_path, "a", {"a/\x1b[2J[bold].pyd": "x"}))
    assert "\\x1b[2J[bold].pyd" in done.stdout
    assert "\x1b" not in done.stdout


def test_damage_is_found_among_thousands_of_members(tmp_path):
    files = {f"a/data/{index}.txt": f"member {index}" for index in range(4000)}
    whole = wheel(tmp_path, "a", files | {"a/_core.so": elf(tmp_path / "core", INIT)})
    assert verdicts(report("check", whole, exits=0))
    with zipfile.ZipFile(whole) as archive:
        entry = archive.getinfo("a/data/2500.txt")
    data = bytearray(whole.read_bytes())
    data[entry.header_offset + 30 + len(entry.filename) + 2] ^= 0xFF
    done = libclash("check", written(whole, data))
    assert done.returncode == 2
    assert "'a/data/2500.txt' is damaged" in done.stderr
