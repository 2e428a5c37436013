"""ABI breaks at the gate, in all three formats."""

import pytest

from helpers import native
from helpers.channels import by_id, publish, severities
from helpers.command import report
from libclash.support import demangle

BREAK = "abi-break:shape:libshape"
FORMATS = {
    "linux-64": ("lib/libshape.so.1", lambda path, source: native.elf(path, source, soname=path.name)),
    "osx-arm64": ("lib/libshape.1.dylib", native.macho),
    "win-64": ("Library/bin/libshape.dll", native.pe),
}


def gate(folder, new, last):
    (folder / "libclash.toml").write_text("[gate]\nsmoke = false\n")
    return report("gate", new, "--baseline", last, "--channel", folder / "channel", cwd=folder)


def release(folder, subdir, version, symbols, weak=()):
    """The symbols may be mangled names."""
    path, make = FORMATS[subdir]
    start = {"win-64": "EXPORT "}.get(subdir, "")
    source = "".join(f"{start}int {name}(void) {{ return 0; }}" for name in symbols)
    source += "".join(f"{start or '__attribute__((weak))'} int {name}(void) {{ return 0; }}" for name in weak)
    files = {path: make(folder / subdir / version / path, source)}
    return publish(folder / "channel", "shape", version, files, run_exports=["shape >=1.0,<2.0a0"], subdir=subdir)


@pytest.mark.parametrize("subdir", FORMATS)
@pytest.mark.parametrize(
    ("symbol", "is_weak", "severity", "readable"),
    [
        ("_ZN5shape6volumeEi", False, "error", "shape::volume(int)"),
        ("_ZN5shape6detail4growEi", False, "warning", "shape::detail::grow(int)"),
        ("_ZN5shape3sumIiEEvT_", True, None, None),
    ],
)
def test_a_removed_symbol(subdir, symbol, is_weak, severity, readable, tmp_path):
    strong, weak = (["area"], [symbol]) if is_weak else (["area", symbol], [])
    last = release(tmp_path, subdir, "1.1", strong, weak)
    document = gate(tmp_path, release(tmp_path, subdir, "1.2", ["area", "mass"]), last)
    assert severities(by_id(document)) == ({BREAK: severity} if severity else {})
    assert document["passed"] == (severity != "error")
    for finding in document["findings"]:
        assert finding["symbols"] == [readable]
        assert readable in finding["message"]


def test_a_release_outside_the_last_run_exports_may_remove_anything(shapes):
    last = shapes.shape("1.1", "area", "volume")
    new = shapes.shape("2.0", "area", soname="libshape.so.2", run_exports=["shape >=2.0,<3.0a0"])
    assert gate(shapes.folder, new, last)["findings"] == []


def test_a_new_soname(shapes):
    last = shapes.shape("1.1", "area")
    found = by_id(gate(shapes.folder, shapes.shape("1.2", "area", soname="libshape.so.2"), last))
    assert "removes the library libshape.so.1" in found[BREAK]["message"]
    assert "`shape <1.2a0`" in found[BREAK]["remedy"]


def test_a_removed_symbol_version(shapes):
    made = []
    for version in ("1.1", "1.2"):
        script = shapes.folder / f"{version}.map"
        script.write_text(f"SHAPE_{version} {{ global: area; }};")
        made.append(shapes.shape(version, "area", flags=[f"-Wl,--version-script={script}"]))
    found = by_id(gate(shapes.folder, made[1], made[0]))[BREAK]
    assert "the symbol versions SHAPE_1.1" in found["message"]
    assert found["symbols"] == ["area@SHAPE_1.1"]


def test_a_symbol_that_moves_into_a_needed_library_is_still_there(shapes):
    last = shapes.shape("1.1", "area", "volume")
    core = native.elf(shapes.folder / "libcore.so.1", "int volume() {}", soname="libcore.so.1")
    new = shapes.shape("1.2", "area", flags=[core, "-Wl,-rpath,$ORIGIN"], files={"lib/libcore.so.1": core})
    assert gate(shapes.folder, new, last)["findings"] == []


def test_a_stored_report_cannot_tell(shapes):
    last = shapes.shape("1.1", "area", "volume")
    stored = shapes.folder / "last.json"
    report("check", last, "--report", f"json={stored}")
    document = gate(shapes.folder, shapes.shape("1.2", "area"), stored)
    assert "the ABI of the libraries" in [skipped["what"] for skipped in document["skipped"]]


def test_the_cxx_library_demangles_as_pycxxfilt_does():
    for symbol in ("_ZN6snappy11RawCompressEPKcmPcPm", "_ZN5shape4areaEi@SHAPE_1"):
        assert demangle.by_cxx_runtime(symbol) == demangle.demangle(symbol) != symbol
    assert demangle.by_cxx_runtime("_Znonsense") is None
