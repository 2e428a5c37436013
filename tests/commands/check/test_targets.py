"""Kinds of target, grouping, settings and `tree`."""

import shutil
import socket
import zipfile

import pytest

from helpers import real
from helpers.command import findings, libclash, report, verdicts
from helpers.native import elf, macho, pe
from helpers.packages import conda_package, tarball, wheel, zip_file

INIT = "void PyInit__core(void) {}"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """`core` needs `libhelper.so` beside it."""
    folder = tmp_path_factory.mktemp("built")
    helper = elf(folder / "libhelper.so", soname="libhelper.so")
    return elf(folder / "core", INIT, needs=[helper], runpath="$ORIGIN"), helper


@pytest.fixture
def broken(tmp_path, built):
    return wheel(tmp_path, "a", {"a/__init__.py": "from . import _core", "a/_core.so": built[0]})


def test_a_jar_is_judged_for_each_platform_in_it(tmp_path, built):
    plugin = "void JNI_CreateJavaVM(void); void f(void) { JNI_CreateJavaVM(); }"
    files = {
        "Main.class": b"\xca\xfe\xba\xbe\0\0\0\x41" + bytes(40),
        "linux/libjni.so": elf(tmp_path / "l", plugin, needs=[built[1]]),
        "mac/libjni.dylib": macho(tmp_path / "m", plugin, "-no_adhoc_codesign"),
        "win/jni.dll": pe(tmp_path / "w.dll", "EXPORT int x;"),
    }
    document = report("check", zip_file(tmp_path / "native.jar", files), exits=1)
    found = {(one["rule"], one["group"].partition("/")[0]) for one in document["findings"]}
    assert found == {("missing-library", "linux-64"), ("code-signature", "osx-arm64")}


def test_tarballs_directories_and_single_binaries(tmp_path, built):
    core, helper = built
    whole = tarball(
        tmp_path / "nif.tar.gz",
        {"priv/nif.so": core, "priv/libhelper.so.1": helper},
        {"priv/libhelper.so": "libhelper.so.1"},
    )
    assert findings(report("check", whole, exits=0)) == []
    assert findings(report("check", core, exits=0)) == []
    (tmp_path / "é dir").mkdir()
    alone = shutil.copy(core, tmp_path / "é dir" / "lib x.so")
    for target in (alone, tmp_path / "é dir", tarball(tmp_path / "part.tar.xz", {"priv/lib-nif.so": core})):
        assert findings(report("check", target, exits=1)) == [("missing-library", "error")]


def test_conda_packages_are_overlaid_with_their_links(tmp_path, built):
    core = elf(tmp_path / "core", INIT, needs=[built[1]], rpath="$ORIGIN/../../..")
    files = {
        "lib/python3.12/site-packages/a/__init__.py": "from . import _core",
        "lib/python3.12/site-packages/a/_core.so": core,
    }
    a = conda_package(tmp_path, "a", files, depends=["python >=3.12,<3.13.0a0", "helper"])
    helper = conda_package(
        tmp_path, "helper", {"lib/libhelper.so.1": built[1]}, links={"lib/libhelper.so": "libhelper.so.1"}
    )
    (order,) = report("check", a, helper, exits=0)["orders"]
    assert (order["group"], order["verdict"], order["loaded"][-1]) == ("linux-64/py3.12", "ok", "lib/libhelper.so.1")
    alone = report("check", a, exits=0)
    assert verdicts(alone) == {"a": "unknown"}
    assert "--deps" in alone["findings"][0]["remedy"]


def test_deps_fetches_what_supplies_the_library():
    mlx = real.wheel("mlx-0.29.3-cp311-cp311-macosx_14_0_arm64.whl")
    assert verdicts(report("check", mlx)) == {"mlx.core": "unknown"}
    assert verdicts(report("check", mlx, "--deps", exits=0)) == {"mlx.core": "ok"}


def test_a_metapackage_stands_for_its_requirements(tmp_path):
    target = wheel(tmp_path, "meta", {}, requires=["markupsafe==3.0.2"])
    assert verdicts(report("check", target, "--deps", exits=0)) == {"markupsafe": "ok"}


def test_a_requirement_without_a_wheel_is_skipped(tmp_path, built):
    target = wheel(tmp_path, "a", {"a/libhelper.so": built[1]}, requires=["docopt==0.6.2"])
    assert [one["what"] for one in report("check", target, "--deps", exits=0)["skipped"]] == ["the requirement docopt"]


def test_wheels_that_cannot_be_installed_together_are_groups(tmp_path, built):
    files = {"a/__init__.py": "from . import _core", "a/_core.so": built[0], "a/libhelper.so": built[1]}
    for tag in ("cp310-cp310-linux_x86_64", "cp312-cp312-linux_x86_64"):
        wheel(tmp_path / "dist", "a", files, tag)
    wheel(tmp_path / "dist", "a", files, "cp312-cp312-macosx_11_0_arm64")
    wheel(tmp_path / "dist", "pure", {"pure.py": ""}, "py3-none-any")
    document = report("check", tmp_path / "dist", "--order", "pure,a", exits=1)
    assert {order["group"]: order["verdict"] for order in document["orders"]} == {
        "linux-64/py3.10": "ok",
        "linux-64/py3.12": "ok",
        "osx-arm64/py3.12": "fails",
    }
    assert findings(document) == [("wrong-architecture", "error")]


def test_wheel_oddities_give_the_same_result(tmp_path, built):
    files = {"a/__init__.py": "\ufefffrom . import _core\r\n", "a/we,ird.txt": "", "a/_core.so": built[0]}
    target = wheel(tmp_path, "My.Pkg", files | {"My.Pkg-1.0.data/platlib/a/libhelper.so": built[1]})
    with zipfile.ZipFile(target, "a") as archive:
        archive.writestr("a/", "")
        for index in range(66_000):
            archive.writestr(f"empty/{index}/", "")
    renamed = target.rename(tmp_path / "my_pkg-1.0-cp311-cp311-manylinux_2_34_x86_64.whl")
    document = report("check", renamed, exits=0)
    assert (document["findings"], verdicts(document)) == ([], {"a": "ok"})


def test_ids_survive_a_new_version(tmp_path, built, broken):
    later = wheel(tmp_path, "a", {"a/__init__.py": "from . import _core", "a/_core.abi3.so": built[0]}, version="2.0")
    assert [report("check", one)["findings"][0]["id"] for one in (broken, later)] == ["missing-library:a:libhelper"] * 2


def test_an_order_that_names_no_module_is_a_usage_error(broken):
    done = libclash("check", broken, "--order", "a,aa")
    assert (done.returncode, done.stdout) == (2, "")
    assert "names 'aa'" in done.stderr


@pytest.mark.parametrize(
    ("scope", "left"),
    [
        ("", []),
        ('package = "A"', []),
        ('path = "a/*.so"', []),
        ('package = "b"', ["missing-library", "unused-exemption"]),
    ],
)
def test_exemptions(tmp_path, broken, scope, left):
    (tmp_path / "libclash.toml").write_text(f'[[exempt]]\nrule = "missing-library"\nreason = "Known"\n{scope}')
    assert [one["rule"] for one in report("check", broken, cwd=tmp_path, exits=int(bool(left)))["findings"]] == left


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_as_people_save_them(tmp_path, broken, encoding):
    (tmp_path / "pyproject.toml").write_bytes('[tool.libclash]\r\nIgnore = "Missing_Library"\r\n'.encode(encoding))
    assert report("check", broken, cwd=tmp_path, exits=0)["findings"] == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("fail-onn = 'note'", "Did you mean 'fail-on'?"),
        ("ignore = ['missing-libary']", "Did you mean 'missing-library'?"),
        ("python = 3.10", "must be a string in quotes"),
        ("[[exempt]]\nrule = 'static-tls'", "'exempt.reason' is required"),
        ("version = 2", "needs a newer libclash"),
        ("strict =", "is not valid TOML"),
    ],
)
def test_wrong_settings_are_named(tmp_path, broken, settings, message):
    (tmp_path / "libclash.toml").write_text(settings)
    done = libclash("check", broken, cwd=tmp_path)
    assert done.returncode == 2
    assert message in done.stderr


def test_tree_says_which_step_answered_and_what_was_reused(tmp_path, built):
    def package(name):
        files = {
            f"{name}/__init__.py": "from . import _core",
            f"{name}/_core.so": built[0],
            f"{name}/libhelper.so": built[1],
        }
        return wheel(tmp_path, name, files)

    arguments = ("tree", package("a"), package("b"), "--order", "a,b", "--library", "helper")
    loads = report(*arguments, exits=0)["orders"][0]["loads"]
    assert [(load["package"], load["step"], load["reused"]) for load in loads if load["requester"]] == [
        ("a", "DT_RUNPATH $ORIGIN of _core.so", False),
        ("a", "already loaded under this name", True),
    ]
    assert "libhelper.so -> a/libhelper.so  (a; reused" in libclash(*arguments).stdout


@pytest.mark.parametrize("source", [("--pip", "numpy", "--index-url"), ("--conda", "numpy", "--channel")])
def test_an_index_that_does_not_answer(source, closed_port):
    done = libclash("check", *source, f"http://127.0.0.1:{closed_port}/x", env={"UV_HTTP_RETRIES": "0"})
    assert (done.returncode, done.stdout) == (2, "")
    assert "127.0.0.1" in done.stderr


@pytest.fixture
def closed_port():
    """A port of ours that refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]
