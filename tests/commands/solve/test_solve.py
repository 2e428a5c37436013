"""`solve`, on toy indexes and channels. The lines that it prints are given to the real tools."""

import hashlib
import html
import re
from pathlib import Path

import pytest
import tomli
import tomli_w

import libclash
from helpers import channels, command, native, real
from helpers.index import LINUX
from helpers.project_files import run, uv_project, versions, write
from libclash.commands.solve.pin_file import HEADING

ON_LINUX = {"platform": "linux-64"}


def moves(report):
    return {(move.name, move.from_, move.to) for move in report.pins}


def locked_at(index, *pins, dependencies=("user",)):
    """Make a uv.lock that has these versions, although the project does not ask for them."""
    uv_project(index, *dependencies)
    run("uv", "lock", *(f"--upgrade-package={pin}" for pin in pins))
    return "uv.lock"


def paste(report, file_name):
    (snippet,) = report.snippets
    assert file_name in snippet.title
    with Path(file_name).open("a") as file:
        file.write(f"\n{snippet.text}\n")


def test_it_says_what_moved_and_why(index):
    write("requirements.txt", f"-i {index.url}\nuser\n")
    (remedy,) = {finding.remedy for finding in libclash.check("requirements.txt").findings}
    offered = re.search(r"libclash (solve .*)", remedy)[1].split()
    done = command.libclash(*offered, "-o", "pins.txt", "--report=markdown=out.md", "--report=html=out.html")
    assert done.returncode == 0
    for text in (done.stdout, Path("out.md").read_text(), Path("out.html").read_text()):
        assert "1.0 is the first good version, and 2.0 the last bad one." in text
        assert "It ends missing-symbol:" in text
        assert "shape<2.0" in html.unescape(text)
    assert Path("pins.txt").read_text().splitlines() == [HEADING, "shape==1.0"]
    assert "shape==1.0" in run("uv", "pip", "compile", "requirements.txt", "-c", "pins.txt")

    document = command.report(*offered, exits=0)
    assert [pin["group"].partition("/")[0] for pin in document["pins"]] == ["linux-64", "osx-arm64", "win-64"]
    assert document["pins"][0].items() >= {"kind": "pip", "name": "shape", "from": "2.0", "to": "1.0"}.items()


def test_a_start_that_is_fine_needs_no_pins(index):
    report = libclash.solve(pip=["user", "shape<2"], index_url=index.url, output="pins.txt")
    assert (report.passed, report.pins, report.search.sets_judged) == (True, (), 1)
    assert Path("pins.txt").read_text().splitlines() == [HEADING]


@pytest.mark.parametrize("content", ["user<2  # mine\n", f"{HEADING}\nuser<2\n"])
def test_the_output_never_replaces_the_users_lines(index, content):
    write("requirements.txt", f"-i {index.url}\n-c pins.txt\nuser\n")
    write("pins.txt", content)
    with pytest.raises(libclash.LibclashError, match=r"would overwrite pins\.txt"):
        libclash.solve("requirements.txt", output="pins.txt", **ON_LINUX)
    assert Path("pins.txt").read_text() == content


def test_a_project_that_includes_the_output_gets_the_same_pins_again(index):
    write("requirements.txt", f"-i {index.url}\n-c pins.txt\nuser\n")
    write("pins.txt", "")
    for _ in range(2):
        assert libclash.solve("requirements.txt", output="pins.txt", **ON_LINUX).passed
        assert Path("pins.txt").read_text().splitlines() == [HEADING, "shape==1.0"]


@pytest.mark.parametrize("first_bad", [2, 37, 100])
def test_one_boundary_in_a_hundred_releases(empty_index, first_bad):
    for number in range(1, 101):
        empty_index.shape(f"{number}.0", works=number < first_bad)
    empty_index.user()
    report = libclash.solve(write("requirements.txt", f"-i {empty_index.url}\nuser\n"))
    assert {(move.to, move.last_bad) for move in report.pins} == {(f"{first_bad - 1}.0", f"{first_bad}.0")}
    assert len(report.pins) == 3
    assert report.search.sets_judged <= 15


@pytest.mark.parametrize(("good", "nearest"), [(range(1, 12), 11), (range(83, 101), 83), ([*range(1, 30), 100], 29)])
def test_a_lock_in_the_middle_of_a_hundred_releases(empty_index, good, nearest):
    for number in range(1, 101):
        empty_index.shape(f"{number}.0", works=number in good)
    empty_index.user()
    report = libclash.solve(locked_at(empty_index, "shape==50.0"))
    assert moves(report) == {("shape", "50.0", f"{nearest}.0")}
    if 100 not in good or 1 not in good:
        assert report.search.sets_judged <= 15


def test_a_fault_that_comes_and_goes(empty_index):
    for number in range(1, 13):
        empty_index.shape(f"{number}.0", works=number == 5)
    empty_index.user()
    assert moves(libclash.solve(pip="user", index_url=empty_index.url)) == {("shape", "12.0", "5.0")}


def test_only_the_packages_of_the_finding_are_searched(index):
    index.wheel("pure", "2.0")
    lock = locked_at(index, "pure==1.0", dependencies=("user", "pure"))
    index.requests.clear()
    report = libclash.solve(lock)
    assert versions(report) == {"user": "1.0", "shape": "1.0", "pure": "1.0"}
    assert not [path for path in index.requests if "pure-2.0" in path]


def test_fewer_packages_go_before_fewer_releases(empty_index):
    """The next `user` works, but takes `pure` along."""
    for number in (1, 2, 3, 4):
        empty_index.shape(f"{number}.0", works=number == 1)
    empty_index.wheel("pure", "1.0")
    empty_index.wheel("pure", "2.0")
    empty_index.user("1.0", requires=["shape", "pure<2"])
    empty_index.user("2.0", requires=["shape", "pure>=2"], needs_area=False)
    lock = locked_at(empty_index, "user==1.0")
    assert moves(libclash.solve(lock)) == {("shape", "4.0", "1.0")}
    bounded = libclash.solve(lock, pip="shape>=2")
    assert moves(bounded) == {("user", "1.0", "2.0"), ("pure", "1.0", "2.0")}
    assert {(move.name, move.follows) for move in bounded.pins} == {("user", None), ("pure", "user")}


def test_two_faults_take_two_pins(index):
    index.shape("1.0", works=True, name="form")
    index.shape("2.0", works=False, name="form")
    index.user(name="second", of="form")
    report = libclash.solve(pip=["user", "second"], index_url=index.url)
    assert moves(report) == {("shape", "2.0", "1.0"), ("form", "2.0", "1.0")}


def test_yanked_releases_and_prereleases_only_when_asked(index):
    index.shape("1.5", works=True, yanked=True)
    index.shape("1.7rc1", works=True)
    asked = {"pip": "user", "index_url": index.url}
    assert versions(libclash.solve(**asked))["shape"] == "1.0"
    assert versions(libclash.solve(**asked, yanked=True))["shape"] == "1.5"
    assert versions(libclash.solve(**asked, pre=True))["shape"] == "1.7rc1"


def test_no_answer_within_the_bounds(index):
    done = command.libclash("solve", "--pip=user", "--pip=shape>=2", "--index-url", index.url, "-o", "pins.txt")
    assert done.returncode == 1
    assert "shape 2.0 stays: no other release is within `shape>=2`" in done.stdout
    assert "error missing-symbol" in done.stdout
    assert not Path("pins.txt").exists()


def test_frozen_requirements_are_told_what_to_change(index):
    write("requirements.txt", f"-i {index.url}\nuser==1.0\nshape==2.0\n")
    report = libclash.solve("requirements.txt", **ON_LINUX)
    assert (report.passed, report.pins, report.search.end, report.search.sets_judged) == (False, (), "exhausted", 2)
    assert "`shape==1.0` in the place of `shape==2.0` on linux-64" in report.search.tried[-1]


def test_a_spec_takes_the_place_of_the_projects_pin(index):
    lock = locked_at(index, dependencies=("user", "shape==2.0"))
    assert not libclash.solve(lock).passed
    (snippet,) = libclash.solve(lock, pip="shape").snippets
    assert "in the place of `shape==2.0`" in snippet.title
    write("pyproject.toml", Path("pyproject.toml").read_text().replace('"shape==2.0",', snippet.text))
    run("uv", "lock")
    assert libclash.check(lock).passed


def test_the_limit(index):
    for number in range(3, 20):
        index.shape(f"{number}.0", works=False)
    done = command.libclash("solve", "--pip=user", "--pip=shape>=2", "--index-url", index.url, "--limit=4")
    assert done.returncode == 1
    assert "the limit was reached, 4 sets judged of at most 4" in done.stdout


def test_a_marker_where_no_pin_suits_every_platform(empty_index):
    empty_index.shape("1.0", works=True, elsewhere=False)
    empty_index.shape("2.0", works=False)
    empty_index.user()
    report = libclash.solve(locked_at(empty_index))
    assert "shape<2.0 ; sys_platform == 'linux'" in report.snippets[0].text
    paste(report, "pyproject.toml")
    run("uv", "lock")
    after = libclash.check("uv.lock")
    assert after.passed
    assert (versions(after)["shape"], versions(after, "win-64")["shape"]) == ("1.0", "2.0")


def test_the_lines_for_poetry(index):
    text = f"""
        [tool.poetry]
        package-mode = false
        [tool.poetry.dependencies]
        python = "^3.11"
        user = "^1.0"
        [[tool.poetry.source]]
        name = "own"
        url = "{index.url}"
    """
    write("pyproject.toml", text)
    run("poetry", "lock")
    paste(libclash.solve("poetry.lock"), "pyproject.toml")
    run("poetry", "lock")
    assert libclash.check("poetry.lock").passed


def test_an_installed_environment_is_a_start(index):
    prefix = real.venv("--index-url", index.url, "user", at=Path("env").absolute())
    assert moves(libclash.solve(prefix, index_url=index.url)) == {("shape", "2.0", "1.0")}


def test_a_file_stays_and_its_requirements_move(index):
    (wheel,) = index.folder.glob("files/user-*linux*")
    assert moves(libclash.solve(wheel, deps=True, index_url=index.url)) == {("shape", "2.0", "1.0")}


def test_the_lines_for_pixi_and_for_conda(shapes):
    platforms = 'platforms = ["linux-64", "osx-arm64"]'
    write("pixi.toml", f'[workspace]\nchannels = ["{shapes.url}"]\n{platforms}\n[dependencies]\napp = "*"\n')
    run("pixi", "lock")
    report = libclash.solve("pixi.lock", output="specs.txt")
    assert moves(report) == {("shape", "1.1", "1.0")}
    paste(report, "pixi.toml")
    run("pixi", "lock")
    assert libclash.check("pixi.lock").passed

    prefix = ["--no-rc", "--root-prefix", Path("root").absolute(), "--prefix", Path("env").absolute()]
    run("micromamba", "create", "--yes", *prefix, "--channel", shapes.url, "--file", "specs.txt")
    assert versions(libclash.check("env")) == {"shape": "1.0"}


def test_another_build_of_the_same_version(tmp_path):
    shapes = channels.Shapes(tmp_path)
    whole = native.elf(tmp_path / "whole.so", "int area() {}", soname="libshape.so.1")
    broken = native.elf(tmp_path / "broken.so", "int other() {}", soname="libshape.so.1")
    shapes.publish("shape", "1.0", {"lib/libshape.so.1": whole}, build="threads_0")
    shapes.publish("shape", "1.0", {"lib/libshape.so.1": broken}, build="plain_1", build_number=1)
    shapes.user("app", "area", "shape", needs=[whole])
    report = libclash.solve(conda="app", channels=str(shapes.channel), **ON_LINUX)
    assert [(move.name, move.from_build, move.to_build) for move in report.pins] == [("shape", "plain_1", "threads_0")]
    assert report.snippets[0].text == "shape=1.0=threads_0"


def test_the_pins_never_overwrite_the_project(index):
    lock = locked_at(index)
    write("requirements.txt", f"-i {index.url}\nuser\n")
    for target, output in ((lock, lock), (lock, "pyproject.toml"), ("requirements.txt", "requirements.txt")):
        before = Path(output).read_text()
        with pytest.raises(libclash.LibclashError, match="would overwrite"):
            libclash.solve(target, output=output)
        assert Path(output).read_text() == before


@pytest.mark.parametrize("options", [{"limit": 0}, {"limit": "9"}, {"pre": "yes"}, {"output": 3}])
def test_a_wrong_argument(options):
    with pytest.raises(libclash.LibclashError, match=next(iter(options))):
        libclash.solve(pip="user", **options)


def test_the_line_that_triage_prints_runs(index):
    log = """
        Traceback (most recent call last):
          File "/env/lib/python3.11/site-packages/shape/__init__.py", line 3, in <module>
          File "/env/lib/python3.11/site-packages/user/__init__.py", line 2, in <module>
        OSError: /env/lib/python3.11/site-packages/user/libuser.so: undefined symbol: area
        shape==2.0
        user==1.0
    """
    program, *arguments = libclash.triage(write("crash.log", log)).commands[-1].split()
    assert (program, arguments[0]) == ("libclash", "solve")
    document = command.report(*arguments, env={"UV_DEFAULT_INDEX": index.url}, exits=0)
    assert [(pin["name"], pin["to"]) for pin in document["pins"]] == [("shape", "1.0")]


def test_conda_and_pip_pins_for_one_environment_file(index, shapes):
    text = f"""
        channels: [{shapes.url}, conda-forge]
        platforms: [linux-64]
        dependencies:
          - tall
          - python=3.11
          - pip:
              - -i {index.url}
              - second
    """
    index.shape("1.0", works=True, name="form")
    index.shape("2.0", works=False, name="form")
    index.user(name="second", of="form")
    shapes.shape("1.2", "height")
    shapes.user("tall", "height", "shape >=1.2")
    shapes.shape("1.3", "other")
    environment = write("environment.yml", text)
    report = libclash.solve(environment, output="pins.yml")
    assert Path("pins.yml").read_text() == f"{HEADING}\ndependencies:\n  - shape==1.2\n  - pip:\n      - form==1.0\n"
    write(environment, environment.read_text() + report.snippets[0].text.removeprefix("dependencies:"))
    assert libclash.check(environment).passed


def test_a_release_whose_file_is_gone_is_passed_over(index):
    index.shape("1.5", works=True).unlink()
    report = libclash.solve(pip="user", index_url=index.url)
    assert (report.passed, moves(report)) == (True, {("shape", "2.0", "1.0")})


def test_the_nearest_release_that_moves_nothing_else(empty_index):
    """Releases 2 to 13 work too, but take `pure` along."""
    for number in (1, 2):
        empty_index.wheel("pure", f"{number}.0")
    empty_index.user()
    for number in range(1, 41):
        empty_index.shape(f"{number}.0", works=number > 1, requires=["pure<2" if 1 < number < 14 else "pure"])
    assert moves(libclash.solve(locked_at(empty_index, "shape==1.0"), **ON_LINUX)) == {("shape", "1.0", "14.0")}


def test_a_lower_bound_is_given_only_if_the_newest_release_works(empty_index):
    empty_index.user()
    for number in (1, 2, 3):
        empty_index.shape(f"{number}.0", works=number > 1)
    lock = locked_at(empty_index, "shape==1.0")
    assert '"shape>=2.0"' in libclash.solve(lock).snippets[0].text
    empty_index.shape("4.0", works=False)
    assert '"shape==2.0"' in libclash.solve(lock).snippets[0].text


def test_a_line_keeps_its_extras_and_its_hash(index):
    def line(spec, file):
        (wheel,) = index.folder.glob(f"files/{file}-*linux*")
        return f"{spec} --hash=sha256:{hashlib.sha256(wheel.read_bytes()).hexdigest()}"

    kept = f"-i {index.url}\n{line('user==1.0', 'user-1.0')}\n"
    write("requirements.txt", kept + line("shape[fast]==2.0", "shape-2.0"))
    assert line("shape[fast]==1.0", "shape-1.0") in str(libclash.solve("requirements.txt", **ON_LINUX).search)
    (snippet,) = libclash.solve("requirements.txt", pip="shape", **ON_LINUX).snippets
    assert snippet.text == line("shape[fast]==1.0", "shape-1.0")
    write("requirements.txt", kept + snippet.text)
    run("uv", "pip", "install", "--require-hashes", "--target", "site", "-r", "requirements.txt")


def test_a_warning_of_how_a_project_builds_offers_no_search_and_ends_one_early(index, tmp_path):
    system = native.elf(tmp_path / "libgomp.so.1", "", "-nostdlib", soname="libgomp.so.1")
    core = native.elf(tmp_path / "_core.so", "void PyInit__core(void) {}", "-nostdlib", needs=[system])
    for number in range(1, 31):
        files = {"leaner/__init__.py": "from . import _core", "leaner/_core.so": core}
        index.wheel("leaner", f"{number}.0", files, LINUX, requires=["shape"])
    asked = {"pip": "leaner", "index_url": index.url, **ON_LINUX}
    (warning,) = [finding for finding in libclash.check(**asked).findings if finding.severity == "warning"]
    assert "libclash solve" not in warning.remedy
    search = libclash.solve(**asked, fail_on="warning").search
    assert search.sets_judged <= 17
    assert [sentence.split()[0] for sentence in search.tried[1:]] == ["leaner"]


@pytest.mark.parametrize("is_served", [False, True])
def test_a_pylock_that_names_no_index_has_its_other_releases_beside_its_files(index, is_served):
    """Its wheels lie in a folder, or in a static index with a folder for each project."""
    empty = Path("empty").absolute()
    empty.mkdir()
    options = ["--no-index", "--find-links", index.folder / "files"]
    run("uv", "pip", "compile", write("wanted.in", "user\n"), *options, "-o", "pylock.toml")
    if is_served:
        entries = tomli.loads(Path("pylock.toml").read_text())
        for package in entries["packages"]:
            for wheel in package["wheels"]:
                name = Path(wheel.pop("path", None) or wheel["url"]).name
                (index.folder / "simple" / package["name"] / name).symlink_to(index.folder / "files" / name)
                wheel["url"] = f"{index.url}/{package['name']}/{name}"
        Path("pylock.toml").write_text(tomli_w.dumps(entries))
    report = libclash.solve("pylock.toml", index_url=empty.as_uri(), **ON_LINUX)
    assert moves(report) == {("shape", "2.0", "1.0")}
