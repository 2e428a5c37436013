"""Stored verdicts and shared facts never change an answer."""

import dataclasses
import random
import shutil
import time

import pytest

import libclash
from helpers import index as indexes
from helpers.command import libclash as run
from helpers.command import report
from helpers.native import elf
from helpers.packages import wheel
from libclash.engine.session import Session
from libclash.support import cache

LINUX = "cp311-cp311-manylinux_2_28_x86_64"


@pytest.fixture
def judgings(monkeypatch):
    """The sets that are really judged, in this process."""
    judged = []
    judge = Session.judge
    monkeypatch.setattr(Session, "judge", lambda self, *args: judged.append(args[0]) or judge(self, *args))
    return judged


@dataclasses.dataclass
class Situation:
    """All that the verdict on one wheel depends on."""

    source: str = "from . import _core"
    library: str = "whole"
    library_path: str = "machine"
    orders: tuple = ()
    system: str | None = None
    cpu: str | None = None
    outside: str = ""
    release: str = "1"


CHANGES = {
    "source": ["from . import _core", "import absent"],
    "library": ["whole", "broken", "gone"],
    "library_path": ["machine", "elsewhere"],
    "orders": [(), ("pkg,json",)],
    "system": [None, "tag"],
    "cpu": [None, "x86-64-v3"],
    "outside": ["", "/opt/libarea.so"],
    "release": ["1", "2"],
}


def test_a_change_of_anything_that_a_verdict_depends_on_is_seen(tmp_path, monkeypatch, judgings):
    builds = {"whole": "int area() {}", "broken": "int other() {}"}
    libraries = {name: elf(tmp_path / name, code, soname="libarea.so") for name, code in builds.items()}
    core = elf(tmp_path / "core", "int area(); int PyInit__core() { return area(); }", needs=[libraries["whole"]])
    (tmp_path / "machine").mkdir()
    wheels = {
        source: wheel(tmp_path / str(number), "pkg", {"pkg/__init__.py": source, "pkg/_core.so": core}, LINUX)
        for number, source in enumerate(CHANGES["source"])
    }
    target = tmp_path / next(iter(wheels.values())).name

    def arrange(situation):
        shutil.copy(wheels[situation.source], target)
        (tmp_path / "machine/libarea.so").unlink(missing_ok=True)
        if situation.library in libraries:
            shutil.copy(libraries[situation.library], tmp_path / "machine/libarea.so")
        (tmp_path / "libclash.toml").write_text(f"outside-libraries = {[situation.outside]}")
        monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / situation.library_path))
        monkeypatch.setattr(cache, "release_digest", lambda: situation.release)

    def check(situation, cache_name):
        monkeypatch.setenv("LIBCLASH_CACHE", str(tmp_path / cache_name))
        options = {"orders": situation.orders, "system": situation.system, "cpu": situation.cpu}
        return libclash.check(target, config=tmp_path / "libclash.toml", **options)

    chance = random.Random(0)
    situation = Situation()
    reports = set()
    for turn, field in enumerate(["release", *CHANGES, *chance.sample(list(CHANGES), len(CHANGES))]):
        others = [value for value in CHANGES[field] if value != getattr(situation, field)]
        situation = dataclasses.replace(situation, **{field: chance.choice(others)})
        arrange(situation)
        warm = check(situation, "warm")
        judgings.clear()
        assert check(situation, "warm") == warm
        assert judgings == []
        assert warm == check(situation, f"cold{turn}"), field
        reports.add(warm)
    assert len(reports) > 5


def test_a_new_release_of_libclash_judges_again(tmp_path, monkeypatch, judgings):
    target = wheel(tmp_path, "pkg", {"pkg.py": ""})
    for release in ("one", "one", "two"):
        monkeypatch.setattr(cache, "release_digest", lambda release=release: f"{release} {tmp_path}")
        libclash.check(target)
    assert len(judgings) == 2


def test_an_environment_is_judged_again_when_a_file_outside_site_packages_changes(tmp_path, judgings):
    site = tmp_path / "env/lib/python3.11/site-packages"
    library = elf(tmp_path / "env/lib/libarea.so", "int area() {}", soname="libarea.so")
    source = "int area(); int PyInit_core() { return area(); }"
    elf(site / "core.so", source, needs=[library], rpath="$ORIGIN/../..")
    time.sleep(2.1)  # Younger files are never remembered.
    assert [libclash.check(tmp_path / "env", orders="core").passed for _ in range(2)] == [True, True]
    assert len(judgings) == 1
    elf(library, "int other() {}", soname="libarea.so")
    assert not libclash.check(tmp_path / "env", orders="core").passed


@pytest.fixture
def many(index):
    """The arguments for a set that is large enough to be read and judged in other processes."""
    names = [f"p{number}" for number in range(12)]
    for name in names:
        index.wheel(name)
    platforms = ["--platform=linux-64", "--platform=osx-arm64", "--python=3.11"]
    return ["check", *(f"--pip={name}" for name in ("user", *names)), "--index-url", index.url, *platforms]


def test_groups_that_are_judged_side_by_side_give_the_report_of_one_process(many, tmp_path):
    (tmp_path / "file").touch()
    in_one_process = report(*many, env={"LIBCLASH_CACHE": str(tmp_path / "file"), "UV_CACHE_DIR": str(tmp_path / "uv")})
    assert [finding["rule"] for finding in in_one_process["findings"] if finding["severity"] == "error"]
    assert [report(*many), report(*many)] == [in_one_process] * 2


@pytest.mark.parametrize("is_served", [False, True])
def test_shared_facts_spare_every_download(many, index, tmp_path, is_served):
    def check(cache_name, *more):
        # uv reads the wheels' metadata, and has its own cache for that.
        variables = {"LIBCLASH_CACHE": str(tmp_path / cache_name), "UV_CACHE_DIR": str(tmp_path / "uv")}
        return report(*many, *more, env=variables)

    first = check("first")
    shared = shutil.copytree(tmp_path / "first/facts", tmp_path / "server/facts")
    with indexes.serving(tmp_path / "server") as server:
        location = server.url.replace("simple", "facts") if is_served else shared
        assert check("second", "--facts", location) == first
        assert not list((tmp_path / "second").glob("downloads/*/*.whl"))
        assert not list((tmp_path / "second").glob("facts/package-*"))

        entries = sorted(shared.glob("package-*"))
        entries[0].unlink()
        entries[1].write_bytes(entries[1].read_bytes()[:-9])
        entries[2].write_bytes(entries[3].read_bytes())
        assert check("third", "--facts", location) == first
        assert len(list((tmp_path / "third").glob("downloads/*/*.whl"))) == 3


def test_a_projects_own_settings_cannot_name_shared_facts(index, tmp_path):
    location = index.url.replace("simple", "facts")
    (tmp_path / "project/libclash.toml").write_text(f'facts = "{location}"')
    for config in ([], ["--config", "libclash.toml"]):
        done = run("check", "--pip=pure", "--index-url", index.url, *config)
        assert (done.returncode, "'facts' in" in done.stderr) == (0, True)
    assert not [path for path in index.requests if "/facts/" in path]
    run("check", "--pip=tool", "--index-url", index.url, env={"LIBCLASH_FACTS": location})
    assert [path for path in index.requests if "/facts/" in path]


def test_shared_facts_that_are_no_folder_are_refused(tmp_path):
    with pytest.raises(libclash.LibclashError, match="takes a folder or an http"):
        libclash.check(wheel(tmp_path, "pkg", {"pkg.py": ""}), facts=tmp_path / "absent")
