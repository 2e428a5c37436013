"""Environments: given, copied, made and in a matrix."""

import zipfile

import pytest

from helpers import native, packages, real
from helpers.command import libclash, report
from helpers.packages import SPIN_WORK
from helpers.smoke import module_wheel, outcomes, snapshot

SITE = "lib/python3.11/site-packages"
SHOW = "import sys; print(sys.prefix, demo.VALUE)"


def shown(*arguments):
    (run,) = report("smoke", *arguments, "--order", "demo", "--run", SHOW, exits=0)["runs"]
    return run["output"].split()


def test_an_environment_is_reused_until_a_package_changes(tmp_path):
    wheel = module_wheel(tmp_path, demo="VALUE = 1")
    first = shown(wheel)
    assert shown(wheel) == first
    module_wheel(tmp_path, demo="VALUE = 2")
    assert shown(wheel)[1] == "2"


def test_requirements_are_installed_and_one_that_cannot_be_is_reported(tmp_path):
    report("smoke", module_wheel(tmp_path, requires=["six"], demo="import six"), exits=0)
    document = report("smoke", module_wheel(tmp_path, requires=["six>=999"]), exits=0)
    assert [one["what"] for one in document["skipped"]] == ["the requirements of the targets"]


def test_a_wheel_beside_a_venv_replaces_its_package_in_a_copy(tmp_path):
    old = packages.wheel(tmp_path, "demo", {"demo.py": "VALUE = 1\n" + "#" * 99999, "stale/x.py": ""}, "py3-none-any")
    venv = real.venv(old, module_wheel(tmp_path, "partner"), at=tmp_path / "a venv")
    before = snapshot(venv)
    source = "import importlib.util, partner; assert not importlib.util.find_spec('stale'); VALUE = 2"
    new = module_wheel(tmp_path, version="2.0", demo=source)
    assert shown(venv, new)[-1] == "2"
    assert shown(venv)[-1] == "1"
    assert snapshot(venv) == before
    (venv / SITE / "partner.py").unlink()  # It is a link to a file in uv's cache.
    (venv / SITE / "partner.py").write_text("raise RuntimeError('changed')")
    assert "changed" in report("smoke", venv, new, "--order", "demo", exits=1)["runs"][0]["message"]


def test_conda_files_and_wheels_beside_a_conda_prefix(mkl_prefix, spin_wheel, tmp_path):
    before = snapshot(mkl_prefix)
    for value in ("1", "2"):
        package = packages.conda_package(tmp_path, "demo", {f"{SITE}/demo.py": f"VALUE = {value}"})
        work = f"{SPIN_WORK}; assert demo.VALUE == {value}"
        (run,) = report("smoke", mkl_prefix, spin_wheel, package, "--order", "numpy,spin,demo", "--run", work, exits=0)[
            "runs"
        ]
    assert {"lib/libomp.so", f"{SITE}/spin.libs/libomp-0a1b2c3d.so"} <= set(run["loaded"])
    assert not [path for path in run["loaded"] if path.startswith(str(mkl_prefix))]
    assert snapshot(mkl_prefix) == before


@pytest.mark.slow
def test_a_conda_package_alone_gets_a_python(tmp_path):
    package = packages.conda_package(tmp_path, "demo", {f"{SITE}/demo.py": "VALUE = 3"}, depends=["python 3.11.*"])
    assert shown(package)[1] == "3"


def test_an_unpacked_wheel_is_put_on_the_path(spin_wheel, tmp_path):
    with zipfile.ZipFile(spin_wheel) as archive:
        archive.extractall(tmp_path / "site")
    for folder in (tmp_path / "site", tmp_path / "site/spin"):
        (run,) = report("smoke", folder, "--run", "spin.work()", exits=0)["runs"]
        assert run["imports"] == ["spin"]
    assert not list(tmp_path.rglob("*.pyc"))


def test_a_foreign_platform_is_skipped_and_never_passes(tmp_path):
    foreign = packages.wheel(tmp_path, "demo", {"demo.py": ""}, "cp311-cp311-macosx_11_0_arm64")
    too_new = packages.wheel(tmp_path, "demo", {"demo.py": ""}, "cp311-cp311-manylinux_2_99_x86_64")
    archive = packages.zip_file(tmp_path / "demo.jar", {"liba.so": native.elf(tmp_path / "liba.so", "void a(void) {}")})
    for arguments, why in (
        ([foreign], "cannot run osx-arm64 code"),
        (["--conda", "numpy", "--platform", "win-64"], "cannot run win-64 code"),
        ([too_new], "needs glibc 2.99"),
        ([archive], "only wheels"),
    ):
        document = report("smoke", *arguments, exits=2)
        assert (document["passed"], document["runs"]) == (False, [])
        assert why in document["skipped"][0]["why"]
    local = packages.wheel(tmp_path, "demo", {"demo.py": ""})
    assert outcomes(report("smoke", foreign, local, exits=0)) == {("linux-64/py3.11", "demo"): "passed"}
    assert libclash("smoke", foreign, local, "--strict").returncode == 1


def test_two_builds_of_a_package_are_told_apart(tmp_path):
    wheels = module_wheel(tmp_path), module_wheel(tmp_path, version="2.0", demo="1 / 0")
    assert outcomes(report("smoke", *wheels, exits=1)) == {
        (f"linux-64/py3.11 with {wheels[0]}", "demo"): "passed",
        (f"linux-64/py3.11 with {wheels[1]}", "demo"): "error",
    }


@pytest.mark.slow
def test_a_matrix_over_pythons(tmp_path):
    (tmp_path / "libclash.toml").write_text(
        '[smoke.environments.pip]\npython = ["3.8", "3.11"]\n[smoke.environments.mac]\nplatform = "osx-arm64"\n'
    )
    arguments = module_wheel(tmp_path), "--run", "import sys; print(sys.version_info[1])"
    document = report("smoke", *arguments, exits=0, cwd=tmp_path)
    assert {run["environment"]: run["output"] for run in document["runs"]} == {"pip/py3.8": "8\n", "pip/py3.11": "11\n"}
    assert [one["what"] for one in document["skipped"]] == ["the environment mac (osx-arm64)"]


def test_an_environment_that_cannot_be_made_fails_the_matrix_but_the_others_run(tmp_path):
    (tmp_path / "libclash.toml").write_text('[smoke.environments]\ngood = {}\nbad = { pip = "six>=999" }\n')
    document = report("smoke", module_wheel(tmp_path), exits=1, cwd=tmp_path)
    assert outcomes(document) == {("good", "demo"): "passed"}
    assert [one["what"] for one in document["skipped"]] == ["the environment bad"]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [("blas = 'mlk'", "Did you mean 'mkl'?"), ("", "has no packages"), ("python = 3.10", "a string in quotes")],
)
def test_a_bad_matrix(tmp_path, entry, cause):
    (tmp_path / "libclash.toml").write_text(f"[smoke.environments.one]\n{entry}\n")
    done = libclash("smoke", cwd=tmp_path)
    assert done.returncode == 2
    assert cause in done.stderr


def test_a_pure_package_is_imported_beside_a_native_partner(spin_wheel, tmp_path):
    wheel = module_wheel(tmp_path, demo="1 / 0", setup="raise SystemExit(1)")
    document = report("smoke", wheel, spin_wheel, exits=1)
    assert [(run["imports"], run["outcome"]) for run in document["runs"]] == [(["spin"], "passed"), (["demo"], "error")]


def test_an_import_that_only_prints_its_lack_of_an_unbuilt_requirement_is_skipped(tmp_path, empty_index):
    empty_index.sdist("dep")
    source = (
        "import traceback\ntry:\n import dep\nexcept ImportError:\n traceback.print_exc()\nraise ImportError('no API')"
    )
    package = packages.wheel(tmp_path, "pkg", {"pkg/__init__.py": source}, "py3-none-any", requires=["dep"])
    document = report("smoke", package, "--index-url", empty_index.url, exits=2)
    assert document["runs"] == []
    assert "it needs dep, which would have to be built" in [item["why"] for item in document["skipped"]]
