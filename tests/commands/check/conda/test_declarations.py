"""What a conda package declares, against what it links to."""

import json

import pytest

from helpers import native, projects
from helpers.channels import by_id, publish, severities
from helpers.command import report

UNDECLARED = "undeclared-library:app:shape"
LINK = {"lib/libshape.so": "libshape.so.1"}


def test_a_library_that_comes_through_another_requirement(shapes):
    shapes.shape("1.0", "area")
    shapes.publish("middle", "2", {"share/middle": ""}, ["shape"])
    found = shapes.check(shapes.user("app", "area", "middle"))
    assert severities(found) == {UNDECLARED: "warning"}
    assert "libshape.so.1 of shape 1.0" in found[UNDECLARED]["message"]
    assert "only through middle" in found[UNDECLARED]["message"]
    assert shapes.check(shapes.user("app", "area", "middle", "shape")) == {}


def test_a_requirement_covers_the_parts_that_it_holds_to_its_version(shapes):
    shapes.shape("1.0", "area")
    shapes.publish("shape-devel", "1.0", {"share/devel": ""}, ["shape 1.0 0"])
    assert shapes.check(shapes.user("app", "area", "shape-devel")) == {}


@pytest.mark.parametrize(
    "allowance",
    [
        {"constrains": ["shape >=1"]},
        {"files": {"info/recipe/meta.yaml": "build:\n  missing_dso_whitelist:\n    - '*/libshape.so.*'\n"}},
        {"files": {"info/recipe/meta.yaml": "build:\n  overlinking_ignore_patterns:\n    - lib/libapp*\n"}},
        {
            "files": {
                "info/recipe/rendered_recipe.yaml": json.dumps(
                    {"recipe": {"build": {"dynamic_linking": {"missing_dso_allowlist": ["**/libshape*"]}}}}
                )
            }
        },
    ],
)
def test_the_recipes_allowances_hold(allowance, shapes):
    shapes.shape("1.0", "area")
    shapes.publish("middle", "2", {"share/middle": ""}, ["shape"])
    assert shapes.check(shapes.user("app", "area", "middle", **allowance)) == {}


def test_a_library_package_that_nothing_links(shapes):
    shapes.shape("1.0", "area")
    shapes.publish("spare", "3", {"lib/libspare.so": native.elf(shapes.folder / "libspare.so")})
    shapes.publish("data", "3", {"share/data": ""})
    found = shapes.check(shapes.user("app", "area", "shape", "spare", "data"))
    assert severities(found) == {"unused-dependency:app": "note"}
    assert "links to: spare." in found["unused-dependency:app"]["message"]


@pytest.mark.parametrize(
    ("soname", "run_exports", "pattern"),
    [
        ("libshape.so.3.22", ["shape * real_*"], "x.x"),
        ("libshape.so.3.22", ["shape >=3.22.3,<4.0a0"], "x.x"),
        ("libshape-3.22.so", ["shape >=3.22.3,<4.0a0"], "x.x"),
        ("libshape.so.3", ["shape >=3.22.3"], "x"),
        ("libshape.so.3.22", ["shape >=3.22.3,<3.23.0a0", "shape * real_*"], None),
        ("libshape.so.3", ["shape >=3.22.3,<4.0a0"], None),
        ("libshape3.so.7", ["shape"], None),
    ],
)
def test_run_exports_against_the_soname(soname, run_exports, pattern, shapes):
    found = shapes.check(shapes.shape("3.22.3", "area", soname=soname, run_exports=run_exports))
    assert severities(found) == ({"loose-run-exports:shape": "warning"} if pattern else {})
    assert all(f"max_pin='{pattern}'" in finding["remedy"] for finding in found.values())


@pytest.mark.parametrize(
    ("subdir", "path", "make"),
    [("osx-arm64", "lib/libshape.3.22.dylib", native.macho), ("win-64", "Library/bin/shape-3.22.dll", native.pe)],
)
def test_run_exports_against_an_install_name_and_a_dll_name(subdir, path, make, tmp_path):
    files = {path: make(tmp_path / path, "int area(void) { return 1; }")}
    package = publish(tmp_path, "shape", "3.22.3", files, run_exports=["shape <4"], subdir=subdir)
    assert list(by_id(report("check", package))) == ["loose-run-exports:shape"]


@pytest.mark.parametrize(
    ("extra", "is_loose"),
    [
        ({"files": {"include/shape.h": ""}}, True),
        ({"links": LINK}, True),
        ({"links": LINK, "files": {"info/recipe/parent/meta.yaml": "outputs:\n- build:\n    run_exports: [a]"}}, False),
        ({}, False),
    ],
)
def test_no_run_exports(extra, is_loose, shapes):
    found = shapes.check(shapes.shape("1.0", "area", run_exports=None, **extra))
    assert severities(found) == ({"loose-run-exports:shape": "warning"} if is_loose else {})


def test_a_package_that_is_only_a_targets_requirement_gets_a_note(shapes):
    shape = shapes.shape("1.2", "area", soname="libshape.so.1.2")
    assert severities(shapes.check(shapes.user("app", "area", "shape"), shape)) == {"loose-run-exports:shape": "note"}


def check_while_building(shapes, requirements, recipe_name="meta.yaml", soname="libapp.so.7"):
    """Check a prefix whose host packages are `shape`, and `middle`, which requires it."""
    shapes.shape("1.0", "area")
    prefix = shapes.folder / "prefix"
    native.elf(
        prefix / "lib" / soname, "int area(); int use() { return area(); }", needs=[shapes.library], soname=soname
    )
    (prefix / "lib/libshape.so.1").write_bytes(shapes.library.read_bytes())
    records = {
        "shape": {"files": ["lib/libshape.so.1"], "run_exports": {"weak": ["shape >=1.0"]}},
        "middle": {"depends": ["shape"], "run_exports": {"weak": ["middle"]}},
    }
    for name, record in records.items():
        record |= {"name": name, "version": "1.0", "subdir": "linux-64"}
        projects.write(prefix, {f"conda-meta/{name}-1.0-0.json": json.dumps(record)})
    recipe = projects.write(shapes.folder / "recipe", {recipe_name: "package:\n  name: app\n" + requirements})
    env = {"PREFIX": str(prefix), "RECIPE_DIR": str(recipe), "PKG_NAME": "app", "PKG_VERSION": "3.22.3"}
    return report("check", "--building", env=env)


@pytest.mark.parametrize(
    ("name", "requirements", "severity"),
    [
        ("meta.yaml", "requirements:\n  host: [shape]\n", None),
        ("meta.yaml", "requirements:\n  host: [middle]\n  run: [shape]\n", None),
        ("meta.yaml", "requirements:\n  host: [middle]\n", "warning"),
        ("meta.yaml", "requirements:\n  host: [middle]\nbuild:\n  missing_dso_whitelist: ['*/libshape*']\n", None),
        ("meta.yaml", "requirements:\n  host: [shape]\nbuild:\n  ignore_run_exports: [shape]\n", "error"),
        ("recipe.yaml", "requirements:\n  host: [shape]\n  ignore_run_exports:\n    from_package: [shape]\n", "error"),
    ],
)
def test_a_build_is_judged_by_its_recipe(name, requirements, severity, shapes):
    found = by_id(check_while_building(shapes, requirements, name))
    assert severities(found) == ({UNDECLARED: severity} if severity else {})


@pytest.mark.parametrize(("pattern", "expected"), [("x", ["loose-run-exports:app"]), ("x.x", [])])
def test_a_builds_run_exports(pattern, expected, shapes):
    pin = f"pin_subpackage('app', max_pin='{pattern}')"
    recipe = "requirements:\n  host: [shape]\nbuild:\n  run_exports:\n    - {{ " + pin + " }}\n"
    assert list(by_id(check_while_building(shapes, recipe, soname="libapp.so.3.22"))) == expected


def test_a_recipe_that_cannot_be_read_is_listed_as_not_checked(shapes):
    (skipped,) = check_while_building(shapes, "{% if %}")["skipped"]
    assert skipped["what"] == "what the recipe of app declares"
