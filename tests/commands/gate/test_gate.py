"""`gate`: the stages and the one verdict."""

from pathlib import Path

import pytest

from helpers import native, packages
from helpers.command import findings, libclash, report, verdicts
from helpers.packages import SPIN_SOURCE, SPIN_WORK

BESIDE_NUMPY = ("--conda", "numpy", "--platform", "osx-arm64", "--python", "3.11")
SETUP = "import setuptools as s\ns.setup(name='spin', version='1', ext_modules=[s.Extension('_spin', ['s.c'])])"
RECIPE = """
package: {name: toy, version: "1"}
build:
  script: |
    mkdir -p $PREFIX/lib
    echo 'int gone;' | cc -shared -fPIC -x c - -o libgone.so
    echo 'int toy;' | cc -shared -fPIC -x c - -o $PREFIX/lib/libtoy.so -Wl,--no-as-needed -L. -lgone
"""


def host_wheel(folder, init="", version="1.0", requires=()):
    """A healthy wheel for this machine, which runs `init` when it is imported."""
    library = native.elf(folder / "libtoy.so", "int toy;")
    code = f"import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), 'libtoy.so'))\n{init}"
    files = {"toy/__init__.py": code, "toy/libtoy.so": library}
    return packages.wheel(folder, "toy", files, "py3-none-linux_x86_64", version, requires)


def outcomes(document):
    return {",".join(run["imports"]): run["outcome"] for run in document["runs"]}


def test_the_founding_case_fails_with_no_settings():
    document = report("gate", "--pip", "torch==2.3.1", *BESIDE_NUMPY, exits=1)
    assert (document["passed"], document["runs"], document["artifacts"]) == (False, [], [])
    assert findings(document) == [("duplicate-runtime", "error")]
    assert "repairs" not in document


def test_the_next_release_passes_and_shows_the_load_command_that_cured_it():
    document = report("gate", "--pip", "torch==2.4.0", *BESIDE_NUMPY, "--baseline", "torch==2.3.1", exits=0)
    assert (findings(document), verdicts(document)["numpy,torch"]) == ([], "ok")
    assert any("cannot run osx-arm64" in one["why"] for one in document["skipped"])
    assert [one["id"].partition(":")[0] for one in document["baseline"]["resolved"]] == ["duplicate-runtime"]
    changes = {change["path"]: change for change in document["baseline"]["changes"]}
    assert changes["torch/lib/libtorch_cpu.dylib"]["removed"] == ["LC_LOAD_DYLIB @loader_path/libomp.dylib"]
    assert "LC_LOAD_DYLIB @rpath/libomp.dylib" in changes["torch/lib/libtorch_cpu.dylib"]["added"]
    assert {change["package"] for change in changes.values()} == {"torch"}


def test_strict_fails_what_could_not_run_unless_the_settings_turn_runs_off(tmp_path):
    module = native.macho(tmp_path / "m.so", "void PyInit_m(void) {}")
    wheel = packages.wheel(tmp_path, "m", {"m.cpython-311-darwin.so": module}, "cp311-cp311-macosx_11_0_arm64")
    assert findings(report("gate", wheel, "--strict", exits=1)) == []
    (tmp_path / "libclash.toml").write_text("[gate]\nsmoke = false\n")
    assert "runs" not in report("gate", wheel, "--strict", exits=0, cwd=tmp_path)


def test_requirements_are_fetched_and_the_package_is_run(tmp_path):
    document = report("gate", host_wheel(tmp_path, "import six", requires=["six"]), "--strict", exits=0, cwd=tmp_path)
    assert outcomes(document) == {"toy": "passed"}
    assert not (tmp_path / "dist").exists()


def test_requirements_that_cannot_be_fetched_are_listed(tmp_path):
    document = report("gate", host_wheel(tmp_path, requires=["six<1", "six>1"]), "--strict", exits=1)
    assert verdicts(document) == {"toy": "ok"}
    assert any("six" in one["what"] + one["why"] for one in document["skipped"])


def test_a_crash_fails_the_gate_unless_the_baseline_crashed_too(tmp_path):
    good, bad, still = (
        host_wheel(tmp_path, init, version) for version, init in (("1", ""), ("2", "os.abort()"), ("3", "os.abort()"))
    )
    document = report("gate", bad, "--baseline", good, "--report", f"json={tmp_path / 'bad.json'}", exits=1)
    assert (findings(document), outcomes(document)) == ([], {"toy": "crashed"})
    for baseline in (bad, tmp_path / "bad.json"):
        assert report("gate", still, "--baseline", baseline, exits=0)["baseline"]["known_runs"] == [0]


def test_it_mends_only_if_the_settings_ask_and_then_runs_the_mended_wheel(spin_wheel, mkl_prefix, tmp_path):
    arguments = ("gate", spin_wheel, mkl_prefix, "--order", "spin,numpy", "--run", SPIN_WORK)
    document = report(*arguments, exits=1, cwd=tmp_path)
    assert (verdicts(document), outcomes(document)) == ({"spin,numpy": "fails"}, {"spin,numpy": "crashed"})
    assert not list(tmp_path.iterdir())

    (tmp_path / "pyproject.toml").write_text("[tool.libclash.gate]\nfix = true\n")
    document = report(*arguments, exits=0, cwd=tmp_path)
    assert (verdicts(document), outcomes(document)) == ({"spin,numpy": "ok"}, {"spin,numpy": "passed"})
    assert [repair["status"] for repair in document["repairs"]] == ["done"]
    assert [tmp_path / one for one in document["artifacts"]] == list(tmp_path.glob("dist/mended/spin-*.whl"))
    assert [binary["runtime"] for binary in document["binaries"]] == [None]


@pytest.mark.slow
def test_partners_come_from_the_settings_and_a_spec_can_be_mended(tmp_path):
    settings = 'pip = ["torch==2.3.1"]\nconda = ["numpy"]\nplatform = "osx-arm64"\npython = "3.11"\ngate.fix = true\n'
    (tmp_path / "libclash.toml").write_text(settings)
    document = report("gate", "-o", "out", exits=0, cwd=tmp_path)
    assert verdicts(document)["numpy,torch"] == "ok"
    assert (tmp_path / document["artifacts"][0]).name.startswith("torch-2.3.1")


@pytest.mark.slow
def test_a_project_is_built_checked_and_run(tmp_path):
    (tmp_path / "setup.py").write_text(SETUP)
    (tmp_path / "s.c").write_text(SPIN_SOURCE)
    document = report("gate", tmp_path, "-o", tmp_path / "out", "--run", "assert _spin.work() > 0", exits=0)
    assert [Path(one) for one in document["artifacts"]] == list((tmp_path / "out").glob("spin-1-*.whl"))
    assert outcomes(document) == {"_spin": "passed"}


@pytest.mark.slow
def test_a_recipe_is_built_and_its_package_judged(tmp_path):
    (tmp_path / "recipe").mkdir()
    (tmp_path / "recipe/meta.yaml").write_text(RECIPE)
    document = report("gate", "recipe", "--fail-on", "warning", exits=1, cwd=tmp_path)
    assert [rule for rule, _ in findings(document)] == ["missing-library"]
    assert [Path(one).parent.name for one in document["artifacts"]] == ["linux-64"]


def test_the_settings_are_found_beside_the_recipe(tmp_path):
    (tmp_path / "meta.yaml").write_text(RECIPE)
    (tmp_path / "libclash.toml").write_text("[gate]\nfixx = true\n")
    assert "unknown setting 'gate.fixx'. Did you mean 'fix'?" in libclash("gate", tmp_path).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.whl"], "missing.whl does not exist"),
        (["{wheel}", "--kind", "conda"], "need a recipe"),
        (["{wheel}", "--order", "toy,absent"], "'absent', which no target provides"),
        (["{wheel}", "--ignore", "duplicate-runtim"], "Did you mean"),
        (["project", "-o", ".", "--baseline", "{wheel}"], "could overwrite the baseline"),
    ],
)
def test_bad_input_gives_one_message(arguments, cause, tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/setup.py").write_text(SETUP)
    wheel = host_wheel(tmp_path)
    done = libclash("gate", *(one.format(wheel=wheel) for one in arguments), cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
