"""Wheels whose tag is untrue, or whose segments or RECORD are wrong."""

import base64
import hashlib
import subprocess
import sys
import zipfile

import pytest

import libclash
from helpers import real
from helpers.native import elf, macho, pe
from helpers.packages import wheel, zip_file

LINUX = "manylinux_2_28_x86_64"
IMPORTS_CORE = {"pkg/__init__.py": "from . import _core"}


def alarms(path, **options):
    findings = libclash.check(path, **options).findings
    return [(finding.id, str(finding.severity)) for finding in findings if finding.severity != "note"]


def calling(function, export=""):
    return f"void {function}(); {export} void PyInit__core(void) {{ {function}(); }}"


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    return elf(tmp_path_factory.mktemp("core") / "core", calling("PyModule_Create2"))


def test_native_code_under_a_pure_tag(tmp_path, core):
    files = {"pkg/_core.so": core}
    needed = wheel(tmp_path / "needed", "pkg", IMPORTS_CORE | files, "py3-none-any")
    assert alarms(needed) == [("wrong-tag:pkg:platform", "error")]
    guard = {"pkg/__init__.py": "try:\n from . import _core\nexcept ImportError:\n pass"}
    assert alarms(wheel(tmp_path / "optional", "pkg", guard | files, "py3-none-any")) == []


@pytest.mark.parametrize("folder", ["", "pkg/"])
def test_the_only_module_is_for_another_python(tmp_path, folder):
    module = elf(tmp_path / "module", "void PyInit_fast(void) {}")
    files = {"pkg/__init__.py": "", f"{folder}fast.cpython-313-x86_64-linux-gnu.so": module}
    assert alarms(wheel(tmp_path / "wrong", "pkg", files, f"cp311-cp311-{LINUX}")) == [
        ("wrong-tag:pkg:other-python", "error")
    ]
    files[f"{folder}fast.cpython-311-x86_64-linux-gnu.so"] = module
    assert alarms(wheel(tmp_path / "stale", "pkg", files, f"cp311-cp311-{LINUX}")) == []


def test_an_abi3_wheel_with_a_module_for_one_python(tmp_path, core):
    files = IMPORTS_CORE | {"pkg/_core.cpython-311-x86_64-linux-gnu.so": core}
    assert alarms(wheel(tmp_path, "pkg", files, f"cp39-abi3-{LINUX}"), python="3.11") == [
        ("wrong-tag:pkg:module-name", "error")
    ]
    assert alarms(wheel(tmp_path, "pkg", files, f"cp311-cp311-{LINUX}")) == []


@pytest.mark.parametrize(
    ("library", "tag", "is_right"),
    [
        ("python312", "cp312-cp312", True),
        ("python313", "cp312-cp312", False),
        ("python312", "cp312-abi3", False),
        ("python3", "cp312-abi3", True),
    ],
)
def test_the_python_dll_must_suit_the_tag(tmp_path, library, tag, is_right):
    python = pe(tmp_path / f"{library}.dll", "EXPORT void PyModule_Create2(void) {}")
    module = pe(tmp_path / "_core.pyd", calling("PyModule_Create2", "EXPORT"), needs=[python])
    path = wheel(tmp_path, "pkg", IMPORTS_CORE | {"pkg/_core.pyd": module}, f"{tag}-win_amd64", requires=["numpy"])
    assert alarms(path, python="3.12") == ([] if is_right else [("wrong-tag:pkg:python-library", "error")])


@pytest.mark.parametrize(("build", "platform"), [(elf, LINUX), (macho, "macosx_11_0_arm64")])
@pytest.mark.parametrize(
    ("function", "expected"),
    [
        ("PyModule_Create2", []),
        ("PyType_GetName", [("stable-abi:pkg:newer", "error")]),
        # 3.9 exports this too, although it joined the stable ABI only in 3.10.
        ("PyUnicode_AsUTF8AndSize", [("stable-abi:pkg:newer", "warning")]),
        ("_PyUnicode_Ready", [("stable-abi:pkg:unstable", "warning")]),
    ],
)
def test_the_stable_abi(tmp_path, build, platform, function, expected):
    files = IMPORTS_CORE | {"pkg/_core.abi3.so": build(tmp_path / "core", calling(function))}
    assert alarms(wheel(tmp_path, "pkg", files, f"cp39-abi3-{platform}")) == expected


def test_a_misaligned_segment_is_refused_by_the_real_loader_too(tmp_path, core):
    data = bytearray(core.read_bytes())
    second_offset = 64 + 56 + 8  # p_offset of the second program header, which is a PT_LOAD.
    data[second_offset] += 8
    (tmp_path / "bad.so").write_bytes(data)
    loading = subprocess.run(
        [sys.executable, "-c", "import ctypes; ctypes.CDLL('./bad.so')"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "aligned" in loading.stderr
    path = wheel(tmp_path, "pkg", IMPORTS_CORE | {"pkg/_core.so": bytes(data)}, f"cp311-cp311-{LINUX}")
    assert alarms(path) == [("segment-alignment:pkg", "error")]


def test_small_pages_on_aarch64():
    broken = real.wheel("numpy-1.19.0-cp38-cp38-manylinux2014_aarch64.whl", python="3.8")
    (finding,) = (finding for finding in libclash.check(broken).findings if finding.rule == "segment-alignment")
    assert (finding.severity, "64K" in finding.message) == ("warning", True)
    assert any("_multiarray_umath" in path for path in finding.files)


@pytest.mark.parametrize("algorithm", ["sha384", "sha512", "blake2b"])
def test_record_hashes_of_other_kinds(tmp_path, algorithm):
    with zipfile.ZipFile(wheel(tmp_path, "pkg", {"pkg/__init__.py": "a = 1"}, "py3-none-any")) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    record = "pkg-1.0.dist-info/RECORD"
    digests = {name: hashlib.new(algorithm, data).digest() for name, data in members.items() if name != record}
    rows = [
        f"{name},{algorithm}={base64.urlsafe_b64encode(digest).decode().rstrip('=')},1\n"
        for name, digest in digests.items()
    ]
    members[record] = "".join(rows).encode()
    name = "pkg-1.0-py3-none-any.whl"
    assert alarms(zip_file(tmp_path / "whole" / name, members)) == []
    changed = zip_file(tmp_path / "changed" / name, members | {"pkg/__init__.py": "a = 2"})
    assert alarms(changed) == [("broken-record:pkg", "warning")]
