"""A pass says what was judged, and nothing judged is no pass."""

import json
import subprocess
import sys

import pytest

import libclash as api
from helpers import real
from helpers.command import findings, libclash, report
from helpers.native import elf
from helpers.packages import conda_package, tarball, wheel, zip_file

LINUX = "cp311-cp311-manylinux_2_28_x86_64"


def needing(folder, *libraries, requires=(), source="from . import _core"):
    """A wheel whose extension needs libraries that it does not hold."""
    needs = [elf(folder / "libs" / name, soname=name) for name in libraries]
    core = elf(folder / "core", "void PyInit__core(void) {}", needs=needs)
    return wheel(folder / "dist", "a", {"a/__init__.py": source, "a/_core.so": core}, LINUX, requires=requires)


@pytest.fixture
def broken(tmp_path):
    return needing(tmp_path, "libgone.so")


def test_a_folder_with_nothing_in_it_says_what_to_type(tmp_path, broken):
    (project := tmp_path / "project").mkdir()
    (project / "pyproject.toml").write_text("")
    done = libclash("check", "project", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert "`libclash gate project`" in done.stderr
    assert libclash("check", broken, project).returncode == 2


def test_an_sdist_is_no_pass_alone_and_is_listed_beside_a_wheel(tmp_path):
    sdist = tarball(tmp_path / "a-1.0.tar.gz", {"a-1.0/setup.py": ""})
    assert libclash("check", sdist).returncode == 2
    assert [item.what for item in api.check([sdist, needing(tmp_path)]).skipped] == [str(sdist)]


def test_an_artifact_zip_and_a_channel_are_the_packages_in_them(tmp_path, broken):
    artifact = zip_file(tmp_path / "artifact.zip", {f"wheels/{broken.name}": broken})
    assert findings(report("check", artifact, exits=1)) == [("missing-library", "error")]
    conda_package(tmp_path / "channel/linux-64", "b", {"lib/libb.so": tmp_path / "core"})
    document = report("check", tmp_path / "channel", exits=1)
    assert [package["name"] for package in document["packages"]] == ["b"]


def test_a_conda_prefix_without_python(tmp_path, broken):
    (tmp_path / "env/lib").mkdir(parents=True)
    (tmp_path / "env/lib/libb.so").write_bytes((tmp_path / "core").read_bytes())
    (tmp_path / "env/conda-meta").mkdir()
    record = {"name": "b", "version": "1", "subdir": "linux-64", "files": ["lib/libb.so"]}
    (tmp_path / "env/conda-meta/b-1-0.json").write_text(json.dumps(record))
    assert findings(report("check", tmp_path / "env", exits=1)) == [("missing-library", "error")]


def test_a_venv_of_links_and_a_bare_check_that_names_it(tmp_path, broken):
    venv = real.venv(at=tmp_path / "venv")
    real.pip_install(venv, "--link-mode", "symlink", broken)
    assert next(venv.glob("lib/*/site-packages/a/_core.so")).is_symlink()
    done = libclash("check", env={"VIRTUAL_ENV": str(venv)})
    assert done.returncode == 1
    assert f"Judged the environment {venv}" in done.stdout


def test_an_environment_that_lost_a_requirement_fails(tmp_path):
    path = needing(tmp_path, "libgone.so", requires=["provider"])
    done = libclash("check", path)
    assert done.stdout.splitlines()[-1] == "check passed: 1 warning, 1 unknown order"
    venv = real.venv(at=tmp_path / "venv")
    real.pip_install(venv, "--no-deps", path)
    (finding,) = api.check(venv).findings
    assert (finding.severity, "provider" in finding.remedy) == ("error", True)


def test_a_pure_package_passes_and_is_said_to_have_no_native_code(tmp_path):
    done = libclash("check", wheel(tmp_path, "a", {"a.py": ""}, "py3-none-any"), "--strict", "--python", "3.11")
    assert done.stdout.splitlines()[::2] == [
        "Judged a 1.0 on linux-64/py3.11: no native code.",
        "check passed: no findings",
    ]


def test_notes_and_fine_orders_come_with_verbose(tmp_path):
    healthy = elf(tmp_path / "main", "void PyInit__main(void) {}")
    needing(tmp_path, "libgone.so")
    files = {"a/__init__.py": "from . import _main", "a/_main.so": healthy, "a/_core.so": tmp_path / "core"}
    path = wheel(tmp_path, "a", files, LINUX)
    assert libclash("check", path).stdout.splitlines() == [
        "Judged a 1.0 on linux-64/py3.11: 2 native files, 1 import order.",
        f"This is a prediction: nothing was run. To run it here: libclash smoke {path}",
        "check passed: 1 note (-v shows notes)",
    ]
    verbose = libclash("check", path, "-v").stdout
    assert "Optional parts" in verbose
    assert "ok      import a" in verbose
    assert findings(report("check", needing(tmp_path, "libgone.so", source=""))) == [("missing-library", "warning")]


@pytest.mark.parametrize("system", ["host", "tag"])
def test_distribution_libraries_are_one_warning(tmp_path, system):
    path = needing(tmp_path, "libgomp.so.1", "libxkbcommon-x11.so.0", "libspeechd.so.2")
    (finding,) = api.check(path, system=system).findings
    assert (finding.id, finding.severity) == ("missing-library:a:unpromised", "warning")
    assert all(name in finding.message for name in ("libgomp", "libxkbcommon-x11", "libspeechd"))


def test_a_merged_finding_is_known_when_its_parts_were(tmp_path):
    path = needing(tmp_path, "libx.so", "liby.so", requires=["provider-that-is-not-there"])
    document = report("check", path)
    (merged,) = document["findings"]
    assert [part["id"] for part in merged["parts"]] == ["missing-library:a:libx", "missing-library:a:liby"]
    (tmp_path / "libclash.toml").write_text("fail-on = 'warning'\n[gate]\nsmoke = false")
    for parts, passes in ((merged["parts"], True), (merged["parts"][:1], False)):
        separate = [merged | {"id": part["id"], "parts": []} for part in parts]
        (tmp_path / "old.json").write_text(json.dumps(document | {"findings": separate}))
        gated = api.gate(
            path,
            baseline=tmp_path / "old.json",
            config=tmp_path / "libclash.toml",
            index_url=(tmp_path / "libs").as_uri(),
        )
        assert (gated.passed, gated.baseline.resolved) == (passes, ())


def test_symbols_are_demangled_and_all_listed(tmp_path):
    symbols = [f"_ZN5shape5area{index}Ev" for index in range(5)]
    source = "".join(f"void {name}();" for name in symbols) + f"void PyInit__core() {{ {'(); '.join(symbols)}(); }}"
    path = wheel(tmp_path, "a", {"a/__init__.py": "from . import _core", "a/_core.so": elf(tmp_path / "core", source)})
    (finding,) = api.check(path).findings
    assert "shape::area0()" in finding.message
    assert finding.symbols == tuple(f"shape::area{index}()" for index in range(5))


def test_the_last_line_gives_the_reason(tmp_path, broken):
    assert (
        libclash("fix", broken, "--dry-run").stdout.splitlines()[-1]
        == "fix passed: nothing to mend; left for check: 1 error"
    )
    foreign = wheel(tmp_path, "b", {"b.py": ""}, "cp311-cp311-win_amd64")
    last_line = libclash("gate", foreign, "--strict").stdout.splitlines()[-1]
    assert last_line.startswith("gate failed: --strict allows nothing to go unchecked")


def test_a_report_is_written_through_a_link_and_to_standard_output(tmp_path, broken):
    (tmp_path / "link.json").symlink_to("real.json")
    command = [
        sys.executable,
        "-m",
        "libclash",
        "check",
        broken,
        "--report",
        "json=link.json",
        "--report",
        "junit=/dev/stdout",
    ]
    with (tmp_path / "out.txt").open("w") as out:
        subprocess.run(command, stdout=out, cwd=tmp_path)
    assert (tmp_path / "link.json").is_symlink()
    assert json.loads((tmp_path / "real.json").read_text())["passed"] is False
    printed = (tmp_path / "out.txt").read_text()
    assert printed.startswith("<?xml")
    assert printed.endswith("check failed: 1 error\n")


def test_the_api_overrides_settings_and_refuses_wrong_types(tmp_path):
    (tmp_path / "libclash.toml").write_text("strict = true")
    targets = [needing(tmp_path), tarball(tmp_path / "a-1.0.tar.gz", {"a-1.0/setup.py": ""})]
    assert not api.check(targets, config=tmp_path / "libclash.toml").passed
    assert api.check(targets, config=tmp_path / "libclash.toml", strict=False).passed
    for wrong in ({"python": 3.11}, {"pip": [1]}, {"orders": 5}, {"strict": "no"}, {"config": 1}, {"targets": 3}):
        with pytest.raises(api.LibclashError, match="must"):
            api.check(**wrong)
