"""Locks, made by the real tools, are judged exactly as they are."""

import re
import shutil
import sys
from pathlib import Path

import pytest

import libclash
from helpers import real
from helpers.project_files import errors, failing_platforms, line_of, run, unchecked, uv_project, versions, write

ON_LINUX = {"platform": "linux-64"}
PLAIN_SYNC = {"user": "1.0", "shape": "2.0", "tool": "1.0"}
CHOICES = """
[project.optional-dependencies]
more = ["optional"]
[dependency-groups]
dev = ["tool"]
[tool.uv]
workspace = {members = ["part"]}
"""


@pytest.fixture
def uv_lock(index):
    uv_project(index, "user", "source", "windows; sys_platform == 'win32'", more=CHOICES)
    write("part/pyproject.toml", '[project]\nname = "part"\nversion = "0"\ndependencies = ["pure"]\n')
    run("uv", "lock")
    index.shape("3.0", works=True)  # Solving again would take it.
    return Path("uv.lock")


def test_uv_lock(index, uv_lock):
    report = libclash.check(uv_lock)
    assert versions(report) == PLAIN_SYNC
    assert "windows" in versions(report, "win-64")
    assert failing_platforms(report) == {"linux-64"}
    assert unchecked(report) == {"source", "the workspace member part"}
    assert {line_of(finding) for finding in errors(report)} == {'name = "user"'}
    index.requests.clear()
    assert libclash.check(uv_lock) == report
    assert index.requests == []
    assert versions(libclash.check(uv_lock, extras="more", no_default_groups=True, **ON_LINUX)).keys() == {
        "user",
        "shape",
        "optional",
    }
    assert versions(libclash.check("part", **ON_LINUX)) == {"pure": "1.0"}


def test_a_lock_under_another_name_and_in_utf16(uv_lock):
    write("elsewhere/main.lock", "").write_text(uv_lock.read_text(), encoding="utf-16", newline="\r\n")
    assert versions(libclash.check("elsewhere/main.lock", **ON_LINUX)) == PLAIN_SYNC


def test_a_uv_lock_with_wheels_in_folders_and_spaces_at_its_line_ends(index):
    for name, folder in (("user", "../above"), ("pure", "links")):
        Path(folder).mkdir()
        for wheel in index.folder.glob(f"files/{name}-*"):
            shutil.copy(wheel, folder)
    (user,) = Path("../above").glob("*linux*")
    more = f'[tool.uv]\nfind-links = ["links"]\nsources.user.path = "{user}"'
    uv_project(index, "user; sys_platform == 'linux'", "pure", more=more)
    run("uv", "lock")
    lock = write("uv.lock", Path("uv.lock").read_text().replace("\n", " \n"))
    assert versions(libclash.check(lock, **ON_LINUX)) == {"user": "1.0", "shape": "2.0", "pure": "1.0"}


def test_a_uv_lock_from_an_index_without_hashes(uv_lock):
    uv_lock.write_text(re.sub(r', hash = "[^"]*"', "", uv_lock.read_text()))
    assert versions(libclash.check(uv_lock, **ON_LINUX)) == PLAIN_SYNC


def test_pylock_from_uv(uv_lock):
    run("uv", "export", "--frozen", "--all-packages", "-o", "pylock.toml")
    report = libclash.check("pylock.toml")
    assert failing_platforms(report) == {"linux-64"}
    assert versions(report).keys() == {"user", "shape", "pure", "tool"}
    assert {line_of(finding) for finding in errors(report)} == {'name = "user"'}


def test_pylock_from_pip_is_for_the_machine_that_made_it(index):
    pip = ["tool", "run", "--python", sys.executable, "pip>=25.1"]
    run("uv", *pip, "--isolated", "lock", "--index-url", index.url, "user", "shape<2")
    report = libclash.check("pylock.toml")
    assert report.passed
    assert [package.group.partition("/")[0] for package in report.packages] == ["linux-64", "linux-64"]


def test_a_hash_that_does_not_match(uv_lock):
    uv_lock.write_text(re.sub(r"(shape-2.0-py3-none-many.*sha256:)\w{8}", r"\g<1>00000000", uv_lock.read_text()))
    with pytest.raises(libclash.LibclashError, match=r"shape-2.0.* does not have the hash"):
        libclash.check(uv_lock, **ON_LINUX)


def test_poetry(index):
    text = f"""
        [tool.poetry]
        package-mode = false
        [tool.poetry.dependencies]
        python = "^3.11"
        user = "^1.0"
        windows = {{ version = "*", platform = "win32" }}
        optional = {{ version = "~1.0", optional = true }}
        [tool.poetry.extras]
        more = ["optional"]
        [tool.poetry.group.dev.dependencies]
        tool = "1.0"
        [[tool.poetry.source]]
        name = "own"
        url = "{index.url}"
    """
    write("pyproject.toml", text)
    run("poetry", "lock")
    lock = Path("poetry.lock")
    # Before 2.1 the format had no groups and no markers.
    older = write("older/poetry.lock", re.sub(r"(?m)^(groups|markers) = .*\n", "", lock.read_text()))
    shutil.copy("pyproject.toml", "older")
    for path in (lock, older, "pyproject.toml"):
        report = libclash.check(path, no_default_groups=True)
        assert versions(report) == {"user": "1.0", "shape": "2.0"}
        assert versions(report, "win-64").keys() == {"user", "shape", "windows"}
        assert failing_platforms(report) == {"linux-64"}
        assert "user" in line_of(errors(report)[0])
        chosen = libclash.check(path, all_extras=True, **ON_LINUX)
        assert versions(chosen).keys() == {"user", "shape", "optional", "tool"}
    index.requests.clear()
    libclash.check(lock)
    assert index.requests == []


def test_pixi_lock(shapes):
    text = f"""
        [workspace]
        channels = ["{shapes.url}"]
        platforms = ["linux-64", "osx-arm64"]
        [dependencies]
        app = "*"
        [feature.dev.dependencies]
        tool = "*"
        [environments]
        dev = ["dev"]
    """
    write("pixi.toml", text)
    run("pixi", "lock")
    shapes.shape("1.2", "area")
    report = libclash.check("pixi.lock")
    assert (versions(report), versions(report, "osx-arm64")) == ({"app": "1", "shape": "1.1"}, {"app": "1"})
    assert failing_platforms(report) == {"linux-64"}
    assert line_of(errors(report)[0]).endswith("linux-64/app-1-0.tar.bz2")
    assert "tool" in versions(libclash.check("pixi.lock", environment="dev"))
    Path("pixi.toml").unlink()
    assert failing_platforms(libclash.check("pixi.lock")) == {"linux-64"}
    assert libclash.check("pixi.lock", platform=["linux-64", "win-64"]).unjudged_groups[0].startswith("win-64/")


def test_conda_lock(shapes):
    write("environment.yml", f"channels: [{shapes.url}]\ndependencies: [app]\nplatforms: [linux-64, osx-arm64]\n")
    names = write("names.json", "{}").absolute().as_uri()
    run("conda-lock", "lock", "--conda", real.tool("micromamba"), "--pypi_to_conda_lookup_file", names)
    report = libclash.check("conda-lock.yml")
    assert (versions(report), versions(report, "osx-arm64")) == ({"app": "1", "shape": "1.1"}, {"app": "1"})
    assert [line_of(finding) for finding in errors(report)] == ["- name: app"]
    run("conda-lock", "render", "--kind", "explicit")
    assert failing_platforms(libclash.check("conda-linux-64.lock")) == {"linux-64"}


def test_an_explicit_list(shapes):
    prefix = ["--no-rc", "--root-prefix", Path("root").absolute(), "--prefix", Path("env").absolute()]
    run("micromamba", "create", "--yes", *prefix, "--channel", shapes.url, "app")
    listed = write("spec-file.txt", run("micromamba", "env", "export", *prefix, "--explicit", "--md5"))
    report = libclash.check(listed)
    assert [(package.group.partition("/")[0], package.name) for package in report.packages] == [
        ("linux-64", "shape"),
        ("linux-64", "app"),
    ]
    assert "app-1-0" in line_of(errors(report)[0])
    listed.write_text(re.sub(r"bz2#?\w*", "bz2#" + "0" * 32, listed.read_text()))
    with pytest.raises(libclash.LibclashError, match="does not have the hash"):
        libclash.check(listed)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("uv.lock", "version = 2\n"),
        ("pylock.toml", 'lock-version = "2.0"\n'),
        ("poetry.lock", '[metadata]\nlock-version = "3.0"\n'),
        ("pixi.lock", "version: 99\nenvironments: {}\n"),
        ("conda-lock.yml", "version: 2\n"),
    ],
)
def test_a_later_format_or_a_damaged_lock_is_a_clear_error(tmp_path, name, text):
    with pytest.raises(libclash.LibclashError, match=r"lock format version [\d.]+, .* needs a newer libclash"):
        libclash.check(write(tmp_path / name, text))
    for damaged in ("", "<<<<<<< HEAD\n[", "a = 1"):
        with pytest.raises(libclash.LibclashError, match=re.escape(name)):
            libclash.check(write(tmp_path / name, damaged))
