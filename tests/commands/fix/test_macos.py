"""Mach-O repairs, read back by LLVM's tools. No Mach-O code runs."""

import json
import struct
import tarfile
import zipfile

import pytest

from helpers import native, packages
from helpers.command import findings, libclash, verdicts
from helpers.repair import (
    INIT,
    MAC_CORE,
    MAC_TAG,
    NEWER,
    RUNTIME,
    assert_page_hashes_are_valid,
    assert_record_is_true,
    binds_and_exports,
    llvm,
    mac_channel,
    mac_files,
    mac_prefix,
    mac_wheel,
    report,
    signature_place,
    snapshot,
    statuses,
    unzip,
    user,
)

PYTHON = ("--python", "3.11")


@pytest.fixture(scope="module")
def channel(tmp_path_factory):
    return mac_channel(tmp_path_factory.mktemp("channel"))


def fix(*arguments, out, exits=0):
    return report("fix", *arguments, *PYTHON, "-o", out, exits=exits)


def test_a_wheel_is_unbundled_for_a_conda_prefix(channel, tmp_path):
    files = {"one-1.0.data/scripts/run": "#!python\n"} | mac_files(tmp_path, "one")
    wheel = packages.wheel(tmp_path, "one", files, MAC_TAG)
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.mkdir("one/empty", 0o750)
    document = fix(wheel, *channel, out=tmp_path / "out")
    assert statuses(document) == [("duplicate-runtime", "done")]
    assert (findings(document), set(verdicts(document).values())) == ([], {"ok"})
    (mended,) = (tmp_path / "out").iterdir()
    assert mended.name == f"one-1.0+libclash-{MAC_TAG}.whl"
    assert_record_is_true(mended)

    def members(path):
        with zipfile.ZipFile(path) as archive:
            entries = (one for one in archive.infolist() if not one.filename.endswith(("RECORD", "libomp.dylib")))
            return [(one.filename.replace("+libclash", ""), one.external_attr, one.date_time) for one in entries]

    assert members(mended) == members(wheel)
    site = unzip(mended, tmp_path / "site")
    assert (site / "one-1.0+libclash.data/scripts/run").read_text() == "#!python\n"
    assert (site / "one-1.0+libclash.dist-info/METADATA").read_text().splitlines()[2:] == [
        "Version: 1.0+libclash",
        "Requires-External: llvm-openmp (>=18.1)",
        "Classifier: Private :: Do Not Upload",
    ]
    core = site / "one" / MAC_CORE
    assert "@rpath/libomp.dylib" in llvm("objdump", "--macho", "--dylibs-used", core)
    assert llvm("objdump", "--macho", "--rpaths", core).split()[1:] == ["@loader_path/../../.."]
    assert binds_and_exports(core) == binds_and_exports(files[f"one/{MAC_CORE}"])
    assert_page_hashes_are_valid(core)

    fix(wheel, *channel, out=tmp_path / "again")
    assert (tmp_path / "again" / mended.name).read_bytes() == mended.read_bytes()
    second = fix(mended, *channel, out=tmp_path / "second")
    assert (second["repairs"], second["artifacts"]) == ([], [])


def test_a_dry_run_prints_the_plan_and_writes_nothing(channel, tmp_path):
    wheel = mac_wheel(tmp_path, "one")
    before = snapshot(tmp_path)
    assert statuses(fix(wheel, *channel, "--dry-run", out=tmp_path / "out")) == [("duplicate-runtime", "planned")]
    assert "ask for @rpath/libomp.dylib" in libclash("fix", wheel, *channel, "--dry-run").stdout
    assert snapshot(tmp_path) == before


def test_wheels_share_the_copy_that_has_every_symbol(tmp_path):
    larger = RUNTIME + "int a(void) {return 1;} int b(void) {return 2;}"
    big = mac_wheel(tmp_path, "big", runtime=larger)
    new = mac_wheel(tmp_path, "new", runtime=RUNTIME + NEWER, symbol="__kmpc_newer")
    document = fix(big, new, out=tmp_path / "out")
    assert "must live in one site-packages" in document["repairs"][0]["why"]
    (mended,) = document["artifacts"]
    site = unzip(mended, tmp_path / "site")
    assert "Requires-Dist: new==1.0" in (site / "big-1.0+libclash.dist-info/METADATA").read_text()
    assert "@loader_path/../new/libomp.dylib" in llvm("objdump", "--macho", "--dylibs-used", site / "big" / MAC_CORE)
    assert findings(report("check", mended, new, exits=0)) == []


def test_a_fat_wheel_in_two_groups_is_written_once(tmp_path):
    def universal(name, runtime):
        x86, arm = (mac_files(tmp_path, name, runtime, arch=arch) for arch in ("x86_64", "arm64"))
        fat = {
            key: one if one == INIT else native.fat(tmp_path / key.replace("/", "-"), one, arm[key])
            for key, one in x86.items()
        }
        return packages.wheel(tmp_path, name, fat, "cp311-cp311-macosx_11_0_universal2")

    document = fix(universal("old", RUNTIME), universal("new", RUNTIME + NEWER), out=tmp_path / "out")
    assert {order["group"] for order in document["orders"]} == {"osx-64/py3.11", "osx-arm64/py3.11"}
    assert (statuses(document), findings(document)) == ([("duplicate-runtime", "done")] * 2, [])
    (mended,) = document["artifacts"]
    core = unzip(mended, tmp_path / "site") / "old" / MAC_CORE
    assert llvm("objdump", "--macho", "--arch=all", "--dylibs-used", core).count("../new/libomp.dylib") == 2
    assert binds_and_exports(core) == binds_and_exports(tmp_path / f"old-{MAC_CORE}")
    assert_page_hashes_are_valid(core)


def test_a_request_for_homebrews_copy_goes_to_the_wheels(tmp_path):
    brewed = native.macho(tmp_path / "libomp.dylib", RUNTIME, name="/opt/homebrew/opt/libomp/lib/libomp.dylib")
    core = native.macho(tmp_path / MAC_CORE, user(), needs=[brewed])
    boost = packages.wheel(tmp_path, "boost", {"boost/__init__.py": INIT, f"boost/{MAC_CORE}": core}, MAC_TAG)
    document = fix(boost, mac_wheel(tmp_path, "one"), out=tmp_path / "out")
    assert (statuses(document), findings(document)) == ([("duplicate-runtime", "done")], [])


OPENS = (
    "import ctypes, os\ndef load():\n    return ctypes.CDLL(os.path.join(os.path.dirname(__file__), 'libomp.dylib'))\n"
)
REFUSALS = {
    "lacks the symbols __kmpc_newer": {"runtime": RUNTIME + NEWER, "symbol": "__kmpc_newer"},
    "spare bytes and the change needs": {"flags": ("-headerpad", "0")},
    "Python code opens libomp.dylib by path, at one/later.py:3": {"extra": {"one/later.py": OPENS}},
    "needs 9.0": {"runtime_flags": ("-compatibility_version", "9")},
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_a_refusal_gives_its_reason_and_writes_nothing(reason, channel, tmp_path):
    wheel = mac_wheel(tmp_path, "one", **REFUSALS[reason])
    for flags in ((), ("--dry-run",)):
        (repair,) = fix(wheel, *channel, *flags, out=tmp_path / "out", exits=1)["repairs"]
        assert repair["status"] == "refused"
        assert reason in repair["why"]
    assert not (tmp_path / "out").exists()


def test_a_survivor_for_a_later_macos_is_refused(tmp_path):
    channel = mac_channel(tmp_path)
    library = native.macho(tmp_path / "libomp.dylib", RUNTIME, minos="14.0")
    channel[0] = packages.conda_package(tmp_path, "llvm-openmp", {"lib/libomp.dylib": library}, "osx-arm64")
    (repair,) = fix(mac_wheel(tmp_path, "one"), *channel, out=tmp_path / "out", exits=1)["repairs"]
    assert "needs macOS 14.0" in repair["why"]


def test_a_static_runtime_is_refused(channel, tmp_path):
    core = native.macho(tmp_path / MAC_CORE, RUNTIME + user())
    wheel = packages.wheel(tmp_path, "one", {"one/__init__.py": INIT, f"one/{MAC_CORE}": core}, MAC_TAG)
    assert "linked statically" in fix(wheel, *channel, out=tmp_path / "out", exits=1)["repairs"][0]["why"]


def test_a_result_with_a_new_finding_is_discarded(channel, tmp_path):
    computed = INIT + "import ctypes, os\nctypes.CDLL(os.path.dirname(__file__) + '/lib' + 'omp' + '.dylib')\n"
    wheel = mac_wheel(tmp_path, "one", extra={"one/__init__.py": computed})
    (repair,) = fix(wheel, *channel, out=tmp_path / "out", exits=1)["repairs"]
    assert "discarded, as it has a new missing-library" in repair["why"]
    assert not (tmp_path / "out").exists()


def add_certificate(path):
    """Give the signature a second slot, with a stand-in for a CMS blob."""
    data, start = signature_place(path)
    directory = data[start + struct.unpack_from(">I", data, start + 16)[0] :]
    cms = struct.pack(">II", 0xFADE0B01, 9) + b"x"
    header = struct.pack(">7I", 0xFADE0CC0, 28 + len(directory) + 9, 2, 0, 28, 0x10000, 28 + len(directory))
    path.write_bytes(data[:start] + header + directory + cms)


def test_a_certificate_goes_only_with_consent(channel, tmp_path):
    files = mac_files(tmp_path, "one")
    add_certificate(files[f"one/{MAC_CORE}"])
    wheel = packages.wheel(tmp_path, "one", files, MAC_TAG)
    assert "--drop-certificates" in fix(wheel, *channel, out=tmp_path / "out", exits=1)["repairs"][0]["why"]
    (mended,) = fix(wheel, *channel, "--drop-certificates", out=tmp_path / "out")["artifacts"]
    assert_page_hashes_are_valid(unzip(mended, tmp_path / "site") / "one" / MAC_CORE)


@pytest.mark.parametrize("defect", ["absent", "stale", "absent in a fat file"])
def test_a_signature_is_mended(defect, tmp_path):
    source, flags = 'int PyInit__core(void) { return 1; } const char text[] = "before";', ["-no_adhoc_codesign"]
    core = native.macho(tmp_path / MAC_CORE, source, *(flags if defect != "stale" else ()))
    core.write_bytes(core.read_bytes().replace(b"before", b"after!"))
    if "fat" in defect:
        core = native.fat(tmp_path / "fat", core, native.macho(tmp_path / "x86", source, arch="x86_64"))
    wheel = packages.wheel(tmp_path, "one", {"one/__init__.py": INIT, f"one/{MAC_CORE}": core}, MAC_TAG)
    document = fix(wheel, out=tmp_path / "out")
    assert (statuses(document), findings(document)) == ([("code-signature", "done")], [])
    mended = unzip(tmp_path / "out" / wheel.name, tmp_path / "site") / "one" / MAC_CORE
    assert_page_hashes_are_valid(mended)
    assert binds_and_exports(mended) == binds_and_exports(core)


def test_one_refusal_does_not_stop_the_other_repairs(channel, tmp_path):
    library = native.macho(tmp_path / "libz9.dylib", "int z(void) { return 1; }", name="/build/libz9.dylib")
    core = native.macho(
        tmp_path / MAC_CORE, user("z"), needs=[library], rpaths=["@loader_path/a", "@loader_path/b"], sdk="26.0"
    )
    core.write_bytes(core.read_bytes().replace(b"@loader_path/b", b"@loader_path/a"))
    files = {"two/__init__.py": INIT, f"two/{MAC_CORE}": core, "two/lib/libz9.dylib": library}
    two, tight = packages.wheel(tmp_path, "two", files, MAC_TAG), mac_wheel(tmp_path, "one", flags=("-headerpad", "0"))
    document = fix(tight, two, *channel, out=tmp_path / "out", exits=1)
    assert dict(statuses(document)) == {
        "duplicate-runtime": "refused",
        "missing-library": "done",
        "duplicate-rpath": "done",
        "code-signature": "done",
    }
    mended = unzip(tmp_path / "out" / two.name, tmp_path / "site") / "two" / MAC_CORE
    assert llvm("objdump", "--macho", "--rpaths", mended).split()[1:] == ["@loader_path/a"]
    assert "@loader_path/lib/libz9.dylib" in llvm("objdump", "--macho", "--dylibs-used", mended)
    assert_page_hashes_are_valid(mended)


def test_a_conda_package_links_where_its_header_has_no_room(channel, tmp_path):
    files = mac_files(tmp_path, "one", flags=("-headerpad", "0"))
    site = "lib/python3.11/site-packages"
    package = packages.conda_package(tmp_path, "one", {f"{site}/{k}": v for k, v in files.items()}, "osx-arm64")
    document = fix(package, *channel, out=tmp_path / "out")
    assert ({status for _, status in statuses(document)}, findings(document)) == ({"done"}, [])
    with tarfile.open(tmp_path / "out" / package.name) as archive:
        assert archive.getmember(f"{site}/one/libomp.dylib").linkname == "../../../libomp.dylib"
        assert json.load(archive.extractfile("info/index.json"))["depends"] == ["llvm-openmp >=18.1"]
        assert json.load(archive.extractfile("info/paths.json"))["paths"][-1]["path_type"] == "softlink"
    assert "--conda llvm-openmp" in fix(package, out=tmp_path / "alone", exits=1)["repairs"][0]["why"]


def test_a_conda_package_drops_a_copy_that_would_replace_the_providers(channel, tmp_path):
    library = native.macho(tmp_path / "libomp.dylib", RUNTIME + NEWER)
    tool = native.macho(tmp_path / "libtool.dylib", user(), needs=[library], rpaths=["@loader_path"])
    package = packages.conda_package(tmp_path, "one", {f"lib/{f.name}": f for f in (library, tool)}, "osx-arm64")
    document = fix(channel[0], package, out=tmp_path / "out")
    assert (statuses(document), findings(document)) == ([("bundled-runtime", "done")], [])


def test_building_mends_the_prefix_and_leaves_no_record(channel, tmp_path):
    prefix = mac_prefix(tmp_path / "prefix", channel)
    host = snapshot(prefix)
    unzip(mac_wheel(tmp_path, "one"), prefix / "lib/python3.11/site-packages")
    variables = {"PREFIX": str(prefix), "PKG_NAME": "one"}
    assert ("bundled-runtime", "error") in findings(report("check", "--building", env=variables, exits=1))
    assert {status for _, status in statuses(report("fix", "--building", env=variables, exits=0))} == {"done"}
    assert findings(report("check", "--building", env=variables, exits=0)) == []
    after = snapshot(prefix)
    assert host.items() <= after.items()
    assert not [path for path in after if "libclash" in path or path.endswith("one/libomp.dylib")]
    assert "libomp" not in (prefix / "lib/python3.11/site-packages/one-1.0.dist-info/RECORD").read_text()


def test_the_output_never_replaces_the_input(tmp_path):
    core = native.macho(tmp_path / MAC_CORE, "int PyInit__core(void) { return 1; }", "-no_adhoc_codesign")
    wheel = packages.wheel(tmp_path, "one", {"one/__init__.py": INIT, f"one/{MAC_CORE}": core}, MAC_TAG)
    before = snapshot(tmp_path)
    done = libclash("fix", wheel, "-o", tmp_path)
    assert (done.returncode, snapshot(tmp_path)) == (2, before)
    assert "would overwrite" in done.stderr
