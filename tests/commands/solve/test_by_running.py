"""`solve --smoke` and `smoke --bounds`, on faults that no reading of the packages shows."""

import json
import shlex
from pathlib import Path

import pytest

import libclash
from helpers import command, real
from helpers.project_files import write


def releases(index, name, count):
    for number in range(1, count + 1):
        index.wheel(name, str(number), {f"{name}/__init__.py": f"LEVEL = int('{number}')\n"})


def app(index, *, module="__init__", **works_with):
    """A wheel that imports only beside some levels of its requirements. Its traceback names none of them."""
    first, *others = works_with
    lines = [f"import {first}; dict.fromkeys({list(works_with[first])})[{first}.LEVEL]"]
    lines += [f"import {name}; {list(works_with[name])}.index({name}.LEVEL)" for name in others]
    files = {"app/__init__.py": "", f"app/{module}.py": "\n".join(lines)}
    return index.wheel("app", files=files, requires=list(works_with))


def pins(report):
    return {move.name: move.to for move in report.pins}


def test_the_command_that_smoke_offers_finds_the_boundary(empty_index, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", empty_index.url)
    releases(empty_index, "dep", 40)
    app(empty_index, module="api", dep=range(1, 24))
    failed = libclash.smoke(pip="app")
    done = command.libclash(*shlex.split(failed.runs[-1].diagnosis.solve)[1:], "--report=json=out.json")
    assert done.returncode == 0
    assert "23 is the first good version, and 24 the last bad one." in done.stdout
    assert "proven by running on linux-64/py3.11" in done.stdout
    assert json.loads(Path("out.json").read_text())["search"]["environments"] <= 10


def test_two_faults_in_one_import_take_two_pins(empty_index):
    releases(empty_index, "dep", 4)
    releases(empty_index, "other", 4)
    app(empty_index, dep=[1, 2], other=[1, 2, 3])
    assert pins(libclash.solve(pip="app", index_url=empty_index.url, smoke=True)) == {"dep": "2", "other": "3"}


def test_an_answer_must_pass_all_of_smoke(empty_index):
    """Release 3 ends the first failure, and breaks a module that worked at the start."""
    releases(empty_index, "dep", 4)
    files = {"app/a.py": "import dep; 1 / (dep.LEVEL - 4)", "app/b.py": "import dep; [0, 0, 0, None, 0][dep.LEVEL] + 1"}
    empty_index.wheel("app", files={"app/__init__.py": "", **files}, requires=["dep"])
    assert pins(libclash.solve(pip="app", index_url=empty_index.url, smoke=True)) == {"dep": "2"}


def test_the_release_that_broke_the_users_own_code(empty_index, tmp_path):
    releases(empty_index, "dep", 9)
    venv = real.venv("--index-url", empty_index.url, "dep", at=tmp_path / "venv")
    asked = {"index_url": empty_index.url, "smoke": True}
    assert pins(libclash.solve(venv, run="import dep; assert dep.LEVEL < 5", **asked)) == {"dep": "4"}
    hopeless = libclash.solve(venv, run="import dep; raise ValueError('mine')", limit=4, **asked)
    assert not hopeless.passed
    assert "ValueError: mine, in --run" in hopeless.search.tried


def test_the_code_can_import_the_project(empty_index):
    releases(empty_index, "dep", 3)
    write("requirements.txt", f"-i {empty_index.url}\ndep\n")
    write("mine.py", "import dep\ndef work(): assert dep.LEVEL < 3\n")
    report = libclash.solve("requirements.txt", smoke=True, run="import mine; mine.work()", python="3.11")
    assert (report.snippets[0].text, report.search.proven_on) == ("dep<3", ("linux-64/py3.11",))
    assert [item.what for item in report.skipped] == ["the runs for osx-arm64/py3.11", "the runs for win-64/py3.11"]
    assert not Path("__pycache__").exists()


def test_what_the_prediction_rules_out_is_not_installed(index):
    report = libclash.solve(pip="user", index_url=index.url, smoke=True)
    assert (pins(report), report.search.sets_judged, report.search.environments) == ({"shape": "1.0"}, 2, 1)


@pytest.mark.parametrize(
    ("options", "cause"), [({"run": "pass"}, "need --smoke"), ({"smoke": True, "platform": "osx-arm64"}, "cannot run")]
)
def test_code_runs_only_when_asked_and_where_it_can(index, options, cause):
    with pytest.raises(libclash.LibclashError, match=cause):
        libclash.solve(pip="user", index_url=index.url, **options)


def test_bounds_by_running_find_both_ends_of_a_pure_requirement(empty_index):
    releases(empty_index, "dep", 12)
    releases(empty_index, "other", 3)
    wheel = app(empty_index, other=[1, 2, 3], dep=range(4, 9))
    report = libclash.gate(wheel, bounds=True, index_url=empty_index.url)
    loose = {finding.id: finding.remedy for finding in report.findings if finding.rule == "loose-pin"}
    assert list(loose) == ["loose-pin:app:dep:lower", "loose-pin:app:dep:upper"]
    assert all("`dep>=4,<9`" in remedy for remedy in loose.values())
    tried = {entry.requirement: entry for entry in report.bounds}
    assert {"3", "9"} <= set(tried["dep"].bad)
    assert (tried["other"].good, tried["other"].bad) == (("1", "3"), ())


def test_right_bounds_pass_and_say_what_was_tried(empty_index):
    releases(empty_index, "dep", 5)
    done = command.libclash("smoke", app(empty_index, dep=range(1, 6)), "--bounds", "--index-url", empty_index.url)
    assert done.returncode == 0
    assert "app works beside dep 1, 5 (run)." in done.stdout


def test_an_old_requirement_that_its_own_requirement_broke_is_not_the_packages_fault(empty_index):
    releases(empty_index, "base", 2)
    empty_index.wheel("dep", "1", {"dep/__init__.py": "import base; 1 / (base.LEVEL - 2)"}, requires=["base"])
    empty_index.wheel("dep", "2", requires=["base"])
    wheel = empty_index.wheel("app", files={"app/__init__.py": "import dep"}, requires=["dep"])
    assert libclash.smoke(wheel, bounds=True, index_url=empty_index.url).passed


def test_a_corrected_pin_keeps_its_extras(empty_index):
    releases(empty_index, "dep", 4)
    files = {"app/__init__.py": "import dep; [3, 4].index(dep.LEVEL)"}
    wheel = empty_index.wheel("app", files=files, requires=["dep[fast]>=1"])
    (finding,) = libclash.smoke(wheel, bounds=True, index_url=empty_index.url).findings
    assert "`dep[fast]>=3`" in finding.remedy
