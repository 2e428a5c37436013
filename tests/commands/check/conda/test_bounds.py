"""`check --bounds`, for conda packages and wheels."""

import hashlib

import pytest
from ruamel.yaml import YAML

from helpers import native, packages
from helpers.channels import by_id
from helpers.command import libclash, report
from libclash.engine.search.bisection import find_boundary
from libclash.installs.resolve import releases
from libclash.model import conda_specs
from libclash.model.install_set import Target
from libclash.model.platforms import host_platform
from libclash.model.pythons import host_python
from libclash.model.terms import Indexes

HERE = Target(host_platform(), host_python())


def six_releases(shapes):
    """1.2 and 1.3 suit a user of `volume`. Return a function that makes one, given its pin."""
    shapes.shape("1.0", "area")
    shapes.shape("1.1", "area")
    shapes.shape("1.2", "area", "volume")
    shapes.shape("1.3", "area", "volume")
    built_against = shapes.library
    shapes.shape("1.4", "area", "volume", soname="libshape.so.2")
    shapes.shape("1.10", "area", "volume", soname="libshape.so.2")
    return lambda pin: shapes.user("app", "volume", pin, needs=[built_against])


def test_both_boundaries_are_found_and_the_corrected_pin_passes(shapes):
    app = six_releases(shapes)
    found = shapes.check(app("shape >=1.0,<2"), "--bounds")
    assert "fails beside shape 1.1," in found["loose-pin:app:shape:lower"]["message"]
    assert "fails beside shape 1.4," in found["loose-pin:app:shape:upper"]["message"]
    patch = YAML(typ="safe").load(found["loose-pin:app:shape:upper"]["remedy"].partition("\n")[2])
    assert (patch["if"]["name"], patch["if"]["version"]) == ("app", "1")
    assert patch["then"] == [{"replace_depends": {"old": "shape >=1.0,<2", "new": "shape >=1.2,<1.4a0"}}]
    assert shapes.check(app("shape >=1.2,<1.4a0"), "--bounds") == {}


def test_a_package_from_a_channel(shapes):
    six_releases(shapes)("shape >=1.1,<1.4")
    assert list(shapes.check("--conda", "app", "--bounds")) == ["loose-pin:app:shape:lower"]


def test_a_version_that_cannot_be_installed_does_not_count(shapes):
    shapes.shape("1.0", "area", depends=["absent"])
    shapes.shape("1.1", "area", "volume")
    document = report("check", shapes.user("app", "volume", "shape"), "--bounds", *shapes.arguments, exits=0)
    assert document["findings"] == document["skipped"] == []


def test_an_environment_has_no_bounds(tmp_path):
    native.elf(tmp_path / "libloose.so")
    done = libclash("check", tmp_path, "--bounds")
    assert (done.returncode, "--bounds needs a wheel or a conda package" in done.stderr) == (2, True)


def wheel_index(folder):
    """An index of `shape`, whose 1.2 is the first with `volume`. Return its URL and the last library."""
    links = []
    for version, attributes in {
        "0.9": " data-yanked",
        "1.0": "",
        "1.1": "",
        "1.2": "",
        "1.3": "",
        "2.0rc1": "",
    }.items():
        source = "int area() {}" + ("int volume() {}" if version >= "1.2" else "")
        library = native.elf(folder / version / "libshape.so", source, soname="libshape.so")
        files = {"shape/__init__.py": "", "shape/libshape.so": library}
        wheel = packages.wheel(folder / "simple/shape", "shape", files, "py3-none-linux_x86_64", version)
        links.append(f'<a href="{wheel.name}#sha256={hashlib.sha256(wheel.read_bytes()).hexdigest()}"{attributes}></a>')
    links.append('<a href="shape-3.0-py3-none-win_amd64.whl"></a><a href="shape-3.0.tar.gz"></a>')
    (folder / "simple/shape/index.html").write_text("\n".join(links))
    return (folder / "simple").as_uri(), library


@pytest.mark.parametrize(("pin", "remedy"), [("shape<2", "`shape>=1.2,<2`"), ("shape>=1.2,<2", None)])
def test_a_wheels_lower_bound(pin, remedy, tmp_path):
    index, library = wheel_index(tmp_path)
    source = "int volume(); int PyInit__core() { return volume(); }"
    core = native.elf(tmp_path / "_core.so", source, needs=[library], rpath="$ORIGIN/../shape")
    files = {"app/__init__.py": "from . import _core\n", "app/_core.so": core}
    found = by_id(
        report("check", packages.wheel(tmp_path, "app", files, requires=[pin]), "--bounds", "--index-url", index)
    )
    assert list(found) == (["loose-pin:app:shape:lower"] if remedy else [])
    assert all(remedy in finding["remedy"] for finding in found.values())


def test_listing_releases(shapes, tmp_path):
    index, _ = wheel_index(tmp_path / "wheels")
    listed = releases.pip_releases("Shape", HERE, Indexes(index))
    assert [release.ref.version for release in listed] == ["0.9", "1.0", "1.1", "1.2", "1.3", "2.0rc1"]
    assert [release.ref.version for release in listed if release.is_yanked or release.is_prerelease] == [
        "0.9",
        "2.0rc1",
    ]
    assert listed[1].ref.sha256 == hashlib.sha256(listed[1].ref.local_path.read_bytes()).hexdigest()

    for version, depends in (("1.10", []), ("1.9", []), ("2.0rc1", []), ("3", ["python_abi 3.6.* *_cp36m"])):
        shapes.publish("shape", version, {"share/shape": ""}, depends)
    listed = releases.conda_releases("shape", HERE, [str(shapes.channel)])
    assert [(each.ref.version, each.is_prerelease) for each in listed] == [
        ("1.9", False),
        ("1.10", False),
        ("2.0rc1", True),
    ]


@pytest.mark.parametrize("first_bad", range(1, 9))
def test_bisection_steps_over_what_cannot_be_tried(first_bad):
    boundary = find_boundary(range(9), lambda item: None if item == 4 else item < first_bad)
    assert boundary == ((3, 5) if first_bad in (4, 5) else (first_bad - 1, first_bad))


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("a", "a >=1.2,<1.4a0"),
        ("a * mpi_*", "a >=1.2,<1.4a0 mpi_*"),
        ("a >=1,<2.0a0,!=1.3", "a >=1.2,!=1.3,<1.4a0"),
        ("a 1.*|2.*", "a >=1.2,(1.*|2.*),<1.4a0"),
    ],
)
def test_tightening_a_spec(spec, expected):
    assert conda_specs.tightened(spec, "1.2", "1.4") == expected
    assert [conda_specs.admits(expected, version) for version in ("1.1", "1.2", "1.4")] == [False, True, False]
