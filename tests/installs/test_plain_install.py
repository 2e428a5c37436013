"""What is judged is what the tool would install, and what is left out is listed."""

import json
import os
import sys
from pathlib import Path

import pytest

import libclash
from helpers import channels, packages
from helpers.index import LINUX
from helpers.project_files import errors, line_of, run, unchecked, uv_project, versions, write

HERE = {"platform": "linux-64", "python": "3.11"}
SITE = "lib/python3.11/site-packages"


def test_a_strangers_project_runs_nothing_and_writes_nothing(index, tmp_path, monkeypatch):
    for name in ("bin/git", "bin/keyring", "python", ".venv/bin/python"):
        write(name, f"#!/bin/sh\ntouch {tmp_path / 'ran'}\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}:{os.environ['PATH']}")
    write(".venv/pyvenv.cfg", "home = .")
    write(".python-version", "./python")
    write("part/setup.py", f"open({str(tmp_path / 'ran')!r}, 'w')")
    settings = f"""
        [tool.uv]
        required-version = "==0.1"
        cache-dir = "{tmp_path / "written"}"
        keyring-provider = "subprocess"
        no-build-isolation = true
        pip = {{python = "./python", output-file = "{tmp_path / "written"}"}}
        sources = {{part = {{path = "part"}}, vcs = {{git = "{index.url}/vcs.git"}}}}
    """
    manifest = uv_project(index, "pure", "part", "vcs", more=settings)
    manifest.write_text(manifest.read_text().replace('version = "0"', 'dynamic = ["version"]'))
    write("requirements.txt", "pure\n-e .\n")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    for target in ("pyproject.toml", "requirements.txt"):
        report = libclash.check(target, **HERE)
        assert versions(report) == {"pure": "1.0"}
        assert unchecked(report) >= {"part", "vcs", "list of part"}
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before
    assert not (tmp_path / "ran").exists()
    assert not (tmp_path / "written").exists()


def test_a_manifest_in_toml_1_1_is_read_as_uv_reads_it(index):
    settings = """
        [tool]
        uv = {
            required-version = "==0.1",
            constraint-dependencies = ["shape<2"],
        }
    """
    manifest = write("pyproject.toml", f'[project]\nname = "p"\nversion = "0"\ndependencies = ["shape"]\n{settings}')
    assert versions(libclash.check(manifest, index_url=index.url, **HERE)) == {"shape": "1.0"}


@pytest.mark.parametrize("metadata", ["static", "only from a build"])
def test_no_older_wheel_stands_in_for_the_newest_sdist(index, metadata):
    if metadata == "static":
        index.sdist("shape", "3.0")
    else:
        index.add(packages.tarball(index.folder / "files/shape-3.0.tar.gz", {"shape-3.0/setup.py": ""}), "shape")
    write("plain/requirements.txt", f"-i {index.url}\nshape\npure\n")
    for target in ("plain", uv_project(index, "shape", "pure")):
        report = libclash.check(target, **HERE)
        assert (versions(report), unchecked(report)) == ({"pure": "1.0"}, {"shape"})
    if metadata == "static":
        write("plain/requirements.txt", f"-i {index.url}\n--prefer-binary\nshape\n")
        assert versions(libclash.check("plain", **HERE)) == {"shape": "2.0"}


def test_what_the_project_has_built_from_source_is_listed(index):
    index.sdist("shape", "2.0")
    uv_project(index, "shape", "pure", more='[tool.uv]\nno-binary-package = ["shape"]')
    write("../plain/needs.txt", f"-i {index.url}\n--no-binary shape\nshape\npure\n")
    for target in ("pyproject.toml", "../plain/needs.txt"):
        (item,) = libclash.check(target, **HERE).skipped
        assert (item.what, "built from source" in item.why) == ("the requirement shape", True)


def test_an_override_that_never_applies_removes_a_dependency(index):
    uv_project(index, "user", more="[tool.uv]\noverride-dependencies = [\"shape; sys_platform == 'never'\"]")
    assert versions(libclash.check(".", **HERE)) == {"user": "1.0"}


def test_a_marker_on_the_systems_release_describes_the_target(index):
    write("requirements.txt", f"-i {index.url}\ntool\npure; platform_release >= '20.0'\n")
    report = libclash.check("requirements.txt")
    assert ("pure" in versions(report, "osx-arm64"), "pure" in versions(report)) == (True, False)


def test_no_target_is_the_project_here_and_a_script_is_a_project(index, monkeypatch):
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(libclash.LibclashError, match="no environment is active"):
        libclash.check()
    write("setup.cfg", "")
    with pytest.raises(libclash.LibclashError, match=r"`uv pip compile setup\.cfg"):
        libclash.check()
    write("pyproject.toml", '[project]\nname = "app"\nrequires-python = ">=3.12"')
    write("requirements.txt", "pure\n")
    report = libclash.check(index_url=index.url, platform="linux-64")
    minor = max(12, sys.version_info.minor)
    assert [(package.name, package.group) for package in report.packages] == [("pure", f"linux-64/py3.{minor}")]
    write("tool.py", '# /// script\n# dependencies = [\n#   "user",\n# ]\n# ///\nimport user\n')
    (finding,) = errors(libclash.check("tool.py", index_url=index.url, **HERE))
    assert line_of(finding) == '#   "user",'


def test_a_failed_solve_is_explained_once(index):
    write("requirements.txt", f"-i {index.url}\nabsent\n")
    with pytest.raises(libclash.LibclashError) as raised:
        libclash.check("requirements.txt")
    assert str(raised.value).count("absent was not found") == 1
    assert "--index-url" in str(raised.value)


def test_a_lock_that_is_out_of_date_says_so(index):
    uv_project(index, "shape<2")
    run("uv", "lock")
    uv_project(index, "shape>=2", "pure")
    assert unchecked(libclash.check("uv.lock", **HERE)) == {"shape>=2", "pure"}
    assert versions(libclash.check(".", **HERE)) == {"shape": "2.0", "pure": "1.0"}


def test_one_missing_file_leaves_the_rest_judged(index):
    uv_project(index, "user", "pure")
    run("uv", "lock")
    next(index.folder.glob("files/pure-*")).unlink()
    write("../plain/requirements.txt", f"-i {index.url}\nuser\npure\n")
    for target in ("uv.lock", "../plain"):
        report = libclash.check(target, **HERE)
        assert versions(report).keys() == {"user", "shape"}
        assert (len(errors(report)), list(report.unjudged_groups)) == (1, ["linux-64/py3.11"])


def test_a_frozen_file_is_judged_where_it_can_be_installed(index):
    index.wheel("linuxonly", tag=LINUX)
    report = libclash.check(write("frozen.txt", f"-i {index.url}\nlinuxonly==1.0\n"), python="3.11")
    assert report.passed
    assert unchecked(report) == {"the packages for osx-arm64/py3.11", "the packages for win-64/py3.11"}


def test_an_editable_install_is_listed(tmp_path):
    info = tmp_path / SITE / "mine-1.0.dist-info"
    write(info / "RECORD", "")
    write(info / "direct_url.json", json.dumps({"dir_info": {"editable": True}}))
    write(tmp_path / "pyvenv.cfg", "include-system-site-packages = true\n")
    assert unchecked(libclash.check(tmp_path)) == {"the editable install of mine", "the system's site-packages"}


@pytest.fixture
def channel(index):
    """conda has `shape` 1.0, which works. The newest `top` on the index needs `shape` 2.0, which does not."""
    folder = index.folder / "channel"
    channels.publish(folder, "python", "3.11.0", {"lib/python3.11/os.py": ""})
    files = {f"{SITE}/shape/__init__.py": "", f"{SITE}/shape/libshape.so.1": index._whole}
    files[f"{SITE}/shape-1.0.dist-info/METADATA"] = "Metadata-Version: 2.1\nName: shape\nVersion: 1.0\n"
    channels.publish(folder, "py-shape", "1.0", files, ["python"])
    index.user("1.0", name="top")
    index.user("2.0", name="top", requires=["shape>=2"])
    return folder


def test_pip_replaces_a_conda_package_and_solve_brings_it_back(index, channel):
    def environment(listed):
        pip = {"pip": [f"-i {index.url}", listed]}
        tables = {"channels": [str(channel), "nodefaults"], "dependencies": ["python", "py-shape", pip]}
        return write("environment.yml", json.dumps(tables))

    assert versions(libclash.check(environment("top<2"), **HERE)) == {
        "python": "3.11.0",
        "py-shape": "1.0",
        "top": "1.0",
    }
    assert versions(libclash.check(environment("shape"), **HERE)) == {"python": "3.11.0", "shape": "2.0"}
    report = libclash.check(environment("top"), **HERE)
    assert (versions(report), report.passed) == ({"python": "3.11.0", "shape": "2.0", "top": "2.0"}, False)
    assert versions(libclash.solve("environment.yml", **HERE)) == {"python": "3.11.0", "py-shape": "1.0", "top": "1.0"}


def test_pixi_keeps_the_conda_package_and_lists_what_is_not_modelled(index, channel):
    text = f"""
        [workspace]
        channels = ["{channel}"]
        platforms = ["linux-64"]
        [host-dependencies]
        py-shape = {{ url = "{next(channel.glob("*/py-shape*")).as_uri()}" }}
        [pypi-dependencies]
        top = "*"
        [pypi-options]
        index-url = "{index.url}"
        [dev]
        other = {{ path = "other" }}
    """
    report = libclash.check(write("pixi.toml", text))
    assert versions(report) == {"python": "3.11.0", "py-shape": "1.0", "top": "1.0"}
    assert unchecked(report) == {"the setting `dev` of pixi.toml"}


def test_a_supplemental_source_of_poetrys_serves_only_what_the_usual_index_lacks(index):
    second = index.folder / "second"
    for name in ("pure", "rare"):
        wheel = packages.wheel(second / name, name, {f"{name}.py": ""}, "py3-none-any", "5.0")
        write(second / name / "index.html", f'<a href="{wheel.name}">{wheel.name}</a>')
    source = f'{{name = "second", url = "{second.as_uri()}", priority = "supplemental"}}'
    write("pyproject.toml", f'[tool.poetry]\nsource = [{source}]\ndependencies = {{pure = "*", rare = "*"}}')
    assert versions(libclash.check(".", index_url=index.url, **HERE)) == {"pure": "1.0", "rare": "5.0"}


def test_solve_finds_other_releases_in_a_plain_list_of_wheels(index):
    project = '[project]\nname = "app"\nversion = "0"\ndependencies = ["user"]\n'
    write("pyproject.toml", f'{project}[tool.uv]\nno-index = true\nfind-links = ["../index/files"]')
    assert versions(libclash.solve(".", **HERE)) == {"user": "1.0", "shape": "1.0"}


def test_a_folders_requirements_go_before_a_manifest_with_only_groups(index):
    write("pyproject.toml", '[dependency-groups]\ndev = ["shape"]')
    write("requirements.txt", "pure\n")
    assert versions(libclash.check(".", index_url=index.url, **HERE)) == {"pure": "1.0"}
