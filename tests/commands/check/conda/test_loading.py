"""A conda package passes only if it loads, and a failure names the dependency and the pin behind it."""

import json

import pytest

from helpers import native
from helpers.channels import by_id, publish, severities
from helpers.command import report


@pytest.mark.parametrize("system", ["host", "tag"])
@pytest.mark.parametrize(("soname", "is_missing"), [("libz.so.1", True), ("libm.so.6", False), ("libcuda.so.1", False)])
def test_only_the_c_library_and_drivers_come_from_outside(soname, is_missing, system, shapes):
    stub = native.elf(shapes.folder / soname, soname=soname)
    found = shapes.check(shapes.user("app", "", needs=[stub]), "--system", system)
    assert severities(found) == ({"missing-library:app:libz": "error"} if is_missing else {})
    assert "auditwheel" not in json.dumps(found)


@pytest.mark.parametrize(
    ("declaration", "is_missing"),
    [
        ({}, True),
        ({"constrains": ["xorg-libx11 >=1.8"]}, False),
        ({"files": {"info/recipe/meta.yaml": "requirements:\n  build:\n  - libx11-cos7-x86_64 1.6 0\n"}}, False),
    ],
)
def test_a_package_may_say_that_it_leaves_a_library_to_the_system(declaration, is_missing, shapes):
    stub = native.elf(shapes.folder / "libX11.so.6", soname="libX11.so.6")
    found = shapes.check(shapes.user("app", "", needs=[stub], **declaration))
    assert list(found) == (["missing-library:app:libx11"] if is_missing else [])


def test_a_library_with_a_missing_symbol_is_no_plugin(shapes):
    shapes.shape("1.0", "area")
    (found,) = shapes.check(shapes.user("app", "volume", "shape 1.0.*")).values()
    assert (found["rule"], found["severity"], found["packages"]) == ("missing-symbol", "error", ["app", "shape"])
    assert "The pin `shape 1.0.*` lets in shape 1.0." in found["message"]


def test_a_plugin_may_take_symbols_from_its_host(shapes):
    shapes.shape("1.0", "area")
    assert shapes.check(shapes.user("app", "area host_register", "shape", path="lib/app/plugin.so")) == {}


def test_a_missing_library_does_not_hide_a_symbol_that_is_plainly_anothers(shapes):
    shapes.shape("1.0", "shape_area")
    gone = native.elf(shapes.folder / "libgone.so.1", soname="libgone.so.1")
    found = shapes.check(shapes.user("app", "shape_volume gone_open", "shape", needs=[shapes.library, gone]))
    assert severities(found) == {"missing-library:app:libgone": "error", "missing-symbol:app:global": "error"}
    assert found["missing-symbol:app:global"]["symbols"] == ["shape_volume"]


@pytest.mark.parametrize("path", ["lib/libapp.so.1", "lib/app/codecs/shape.so"])
def test_a_part_that_needs_a_declared_dependency_is_not_optional(path, shapes):
    shapes.shape("1.0", "area")
    app = shapes.user("app", "area", "shape >=1.0", path=path)
    shapes.shape("2.0", "area", soname="libshape.so.2")
    (found,) = shapes.check(app).values()
    assert (found["severity"], found["packages"]) == ("error", ["app", "shape"])
    assert "The pin `shape >=1.0` lets in shape 2.0." in found["message"]
    assert "`shape >=1.0,<2.0a0`" in found["remedy"]


def test_a_library_that_the_recipe_leaves_to_users_is_a_note(shapes):
    vendor = native.elf(shapes.folder / "libvendor.so", soname="libvendor.so")
    recipe = {"info/recipe/meta.yaml": "build:\n  missing_dso_whitelist: ['*/libvendor.so']\n"}
    found = shapes.check(shapes.user("app", "", needs=[vendor], files=recipe))
    assert severities(found) == {"missing-library:app:optional": "note"}


@pytest.mark.parametrize("record", ["info/paths.json", None])
def test_the_prefix_placeholder_is_the_prefix(record, tmp_path):
    placeholder = "/build/_h_env_placehold_placehold"
    base = native.macho(tmp_path / "libbase.dylib", name=f"{placeholder}/lib/libbase.dylib")
    files = {"lib/libbase.dylib": base, "lib/libtop.dylib": native.macho(tmp_path / "libtop.dylib", needs=[base])}
    if record:
        entries = [{"_path": path, "file_mode": "binary", "prefix_placeholder": placeholder} for path in files]
        files[record] = json.dumps({"paths": entries})
    package = publish(tmp_path, "curses", "1", files, subdir="osx-arm64")
    assert list(by_id(report("check", package))) == ([] if record else ["missing-library:curses:libbase"])


def test_a_windows_program_finds_the_environments_own_dlls(tmp_path):
    runtime = native.pe(tmp_path / "runtime.dll", "EXPORT int start(void) { return 0; }")
    source = "int start(void); int main(void) { return start(); }"
    program = native.pe(tmp_path / "service.exe", source, needs=[runtime])
    data = bytearray(program.read_bytes())
    characteristics = int.from_bytes(data[0x3C:0x40], "little") + 22
    data[characteristics + 1] &= ~0x20  # IMAGE_FILE_DLL
    package = publish(tmp_path, "tool", "1", {"runtime.dll": runtime, "Scripts/service.exe": data}, subdir="win-64")
    assert by_id(report("check", package)) == {}


@pytest.mark.parametrize("names", [("aged", "fresh"), ("worn", "fresh")])
def test_two_dependencies_that_own_one_link(names, shapes):
    for name, source in zip(names, ("int area() {}", "int area() {} int volume() {}"), strict=True):
        shapes.library = native.elf(shapes.folder / name / "libshape.so.1", source, soname="libshape.so.1")
        files = {f"lib/libshape.so.1.{name}": shapes.library}
        shapes.publish(name, "2", files, links={"lib/libshape.so.1": f"libshape.so.1.{name}"})
    (found,) = shapes.check(shapes.user("app", "area volume", *names)).values()
    assert (found["rule"], found["severity"]) == ("file-clobber", "warning")
    assert "install order decides" in found["message"]
    assert f"If {names[0]} wins, lib/libapp.so.1 from app 1 (conda) lacks a symbol: volume." in found["message"]
