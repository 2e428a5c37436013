"""`gate --baseline`: which findings are new, and what changed."""

import json

import pytest

from helpers import native, packages
from helpers import reports as samples
from helpers.command import findings, libclash, report
from helpers.index import serving
from libclash.commands.gate import baseline, shipped
from libclash.model.results import ChangeKind, Order, Outcome, Report, Run, Severity, ShippedBinary, Verdict


def release(folder, version, *, lacks=(), bundles=(), name="toy", python="311"):
    """A macOS wheel whose extension asks for libraries that it `lacks` and that it `bundles`."""
    needs = {
        one: native.macho(folder / f"lib{one}.dylib", name=f"@loader_path/.dylibs/lib{one}.dylib")
        for one in (*lacks, *bundles)
    }
    module = native.macho(folder / "_m.so", "void PyInit__m(void) {}", needs=needs.values())
    files = {f"{name}/__init__.py": "from . import _m", f"{name}/_m.cpython-{python}-darwin.so": module}
    files |= {f"{name}/.dylibs/lib{one}.dylib": needs[one] for one in bundles}
    return packages.wheel(folder / version, name, files, f"cp{python}-cp{python}-macosx_11_0_arm64", version)


@pytest.fixture(scope="module")
def last(tmp_path_factory):
    """The last release, which has an error, in each form that --baseline takes."""
    folder = tmp_path_factory.mktemp("last")
    wheel = release(folder, "1", lacks=["old"], bundles=["gone"])
    for command in ("gate", "check"):
        assert findings(report(command, wheel, "--report", f"json={folder / command}", exits=1))
    return {"wheel": wheel, "folder": wheel.parent, "gate": folder / "gate", "check": folder / "check"}


@pytest.mark.parametrize("form", ["wheel", "folder", "gate"])
def test_a_known_error_passes_and_the_changes_are_shown(form, last, tmp_path):
    document = report("gate", release(tmp_path, "2", lacks=["old"], bundles=["new"]), "--baseline", last[form], exits=0)
    assert findings(document) == [("missing-library", "error")]
    assert [one["id"] for one in document["baseline"]["known"]] == [document["findings"][0]["id"]]
    changes = document["baseline"]["changes"]
    assert [(one["kind"], one["path"]) for one in changes] == [
        ("removed", "toy/.dylibs/libgone.dylib"),
        ("added", "toy/.dylibs/libnew.dylib"),
        ("changed", "toy/_m.cpython-311-darwin.so"),
    ]
    assert changes[2]["removed"] == ["LC_LOAD_DYLIB @loader_path/.dylibs/libgone.dylib"]
    assert changes[2]["added"] == ["LC_LOAD_DYLIB @loader_path/.dylibs/libnew.dylib"]


@pytest.mark.parametrize("form", ["wheel", "gate"])
def test_a_new_error_fails(form, last, tmp_path):
    done = libclash("gate", release(tmp_path, "2", lacks=["fresh"]), "--baseline", last[form])
    assert done.returncode == 1
    assert "gate failed: 1 new error" in done.stdout
    assert "Resolved since the baseline: missing-library" in done.stdout
    assert "+ LC_LOAD_DYLIB @loader_path/.dylibs/libfresh.dylib" in done.stdout


def test_a_report_of_check_excuses_findings_and_says_that_it_has_no_files(last, tmp_path):
    document = report("gate", release(tmp_path, "2", lacks=["old"]), "--baseline", last["check"], exits=0)
    assert document["baseline"]["changes"] is None
    assert "changes since the baseline" in [one["what"] for one in document["skipped"]]


def test_a_new_python_makes_no_finding_new(last, tmp_path):
    wheel = release(tmp_path, "2", lacks=["old"], bundles=["gone"], python="312")
    (change,) = report("gate", wheel, "--baseline", last["wheel"], exits=0)["baseline"]["changes"]
    assert change["added"] == ["file toy/_m.cpython-312-darwin.so"]


def test_a_package_with_no_earlier_version_is_not_excused(last, tmp_path):
    wheels = release(tmp_path, "2", lacks=["old"]), release(tmp_path, "2", lacks=["other"], name="extra")
    for form in ("wheel", "gate"):
        document = report("gate", *wheels, "--baseline", last[form], exits=1)
        assert (len(findings(document)), len(document["baseline"]["known"])) == (2, 1)


def test_a_conda_package_that_starts_to_bundle_its_runtime_fails(mkl_prefix, tmp_path):
    files = {"lib/libtoy.so": native.elf(tmp_path / "libtoy.so", "int toy;")}
    old = packages.conda_package(tmp_path, "toy", files, version="1")
    bundled = {"lib/toy/libomp.so": mkl_prefix / "lib/libomp.so"}
    new = packages.conda_package(tmp_path, "toy", files | bundled, version="2")
    (tmp_path / "libclash.toml").write_text("gate.smoke = false")
    document = report("gate", new, "--baseline", old, exits=1, cwd=tmp_path)
    assert ("bundled-runtime", "error") in findings(document)
    (change,) = document["baseline"]["changes"]
    assert (change["kind"], change["path"], change["added"][0]) == ("added", *bundled, "runtime LLVM OpenMP")


def test_a_bad_baseline_is_an_error_and_never_a_pass(last, tmp_path):
    wheel = release(tmp_path, "2", name="extra")
    (tmp_path / "smoke.json").write_text(json.dumps({"schema": 1, "command": "smoke", "passed": True, "runs": []}))
    for values, cause in (
        (["missing.json"], "cannot read missing.json"),
        (["missing.whl"], "missing.whl does not exist"),
        ([""], "--baseline is empty"),
        ([tmp_path / "smoke.json"], "it has no findings"),
        ([last["wheel"]], "the baseline is toy, which is not at the gate: extra"),
        ([last["wheel"], last["gate"]], "not both"),
    ):
        done = libclash("gate", wheel, *(f"--baseline={value}" for value in values))
        assert (done.returncode, done.stdout) == (2, "")
        assert cause in done.stderr


@pytest.mark.parametrize(
    ("before", "known"),
    [({}, True), ({"severity": Severity.WARNING}, False), ({"group": "linux-64/py3.11"}, False)],
)
def test_a_finding_is_new_if_it_is_worse_or_on_another_platform(before, known):
    earlier = baseline.Baseline(samples.of_findings(samples.finding(**before)))
    assert baseline.compared(samples.of_findings(samples.finding()), earlier).is_known(samples.finding()) is known


def test_a_prediction_excuses_a_crash_only_where_the_baseline_ran_nothing():
    crash, fine = (
        Run("e", ("a",), None, outcome, None, (), group="g") for outcome in (Outcome.CRASHED, Outcome.PASSED)
    )
    orders = (Order("g", ("a",), Verdict.FAILS, ()),)
    for earlier_runs, known in (((), (0, 1)), ((fine, fine), ()), ((fine, crash), (0,))):
        earlier = baseline.Baseline(Report("gate", False, orders=orders, runs=earlier_runs))
        assert baseline.compared(Report("gate", False, runs=(crash, crash)), earlier).baseline.known_runs == known


def _change(before, after):
    (change,) = shipped.changes([ShippedBinary("g", "p", *before)], [ShippedBinary("g", "p", *after)], "g")
    assert change.kind is ChangeKind.CHANGED
    return change.removed, change.added


def test_a_new_hash_new_contents_and_a_new_search_order_are_each_one_change():
    old, new = "p.libs/libgomp-0a1b2c3d.so.1", "p.libs/libgomp-4e5f6a7b.so.1"
    assert _change((old, ()), (new, ())) == ((f"file {old}",), (f"file {new}",))
    assert _change((old, (), None, "aa"), (old, (), None, "bb")) == (("sha256 aa",), ("sha256 bb",))
    order = ("RPATH a", "RPATH b")
    assert _change((old, order), (old, order[::-1])) == (order, order[::-1])


def test_a_python_that_the_baseline_had_no_wheel_for_is_new(tmp_path):
    wheels = [release(tmp_path, "2", python=python) for python in ("311", "312")]
    with serving(tmp_path / "index") as index:
        index.wheel("toy", "1", tag="cp311-cp311-macosx_11_0_arm64")
        document = report("gate", *wheels, "--baseline", "toy==1", "--index-url", index.url, exits=0)
        refused = libclash("gate", *wheels, "--baseline", "toy==0.9", "--index-url", index.url)
    assert {change["group"] for change in document["baseline"]["changes"]} == {"osx-arm64/py3.11", "osx-arm64/py3.12"}
    assert refused.returncode == 2
    assert "in the baseline" in refused.stderr


def test_what_changed_in_many_builds_is_said_once(tmp_path):
    pythons = ("310", "311", "312", "313")
    for python in pythons:
        release(tmp_path, "1", bundles=["z.1.2.13"], python=python)
        release(tmp_path, "2", bundles=["z.1.3.1", "new"], python=python)
    arguments = ("gate", tmp_path / "2", "--baseline", tmp_path / "1")
    lines = libclash(*arguments).stdout.splitlines()
    (change,) = (line for line in lines if "libz" in line)
    assert change.startswith("  osx-arm64: ")
    assert "libz 1.2.13 to 1.3.1" in change
    assert "libnew added" in change
    assert sum(line.startswith("Judged toy 2 on osx-arm64 (py3.10, py3.11, py3.12, py3.13)") for line in lines) == 1
    assert len(lines) <= 12
    assert libclash(*arguments, "-v").stdout.count("Changes in toy on") == len(pythons)
    assert libclash(*arguments, "--format", "markdown").stdout.count("libz") == 1
