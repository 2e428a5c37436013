"""Manifests are solved for each platform, as people write them, and nothing in them is built."""

import hashlib
import os
from pathlib import Path

import pytest

import libclash
from helpers import channels
from helpers.index import LINUX
from helpers.project_files import errors, failing_platforms, line_of, unchecked, uv_project, versions, write

ON_LINUX = {"platform": "linux-64"}


def test_requirements_are_judged_on_three_platforms(index):
    write("requirements.txt", f"-i {index.url}\npure  # a comment\nuser\nwindows ; sys_platform == 'win32'\n")
    report = libclash.check("requirements.txt")
    assert failing_platforms(report) == {"linux-64"}
    assert versions(report, "osx-arm64") == {"pure": "1.0", "user": "1.0", "shape": "2.0"}
    assert "windows" in versions(report, "win-64")
    assert [line_of(finding) for finding in errors(report)] == ["user"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_includes_and_constraints_in_any_encoding(index, encoding):
    files = {
        "requirements.in": f"--index-url={index.url}\n-r more/base.txt\n-r requirements.in\n",
        "more/base.txt": "# caf\u00e9\n-c pins.txt\nus\\\ner\n",
        "more/pins.txt": "shape<2 ; sys_platform == 'linux'\ntool==1.0\n",
    }
    for name, text in files.items():
        write(name, "").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    report = libclash.check("requirements.in", platform=["linux-64", "win-64"])
    assert report.passed
    assert versions(report) == {"user": "1.0", "shape": "1.0"}
    assert versions(report, "win-64")["shape"] == "2.0"


def test_a_dependency_is_located_at_the_line_that_brings_it(index):
    index.wheel("top", requires=["user"])
    write("requirements.txt", f"-i {index.url}\npure\n-r other-requirements.txt\n")
    write("other-requirements.txt", "tool\ntop\n")
    (finding,) = errors(libclash.check("requirements.txt", **ON_LINUX))
    assert (finding.location.file, finding.location.line) == ("other-requirements.txt", 2)


def test_hashes_choose_the_wheel_and_must_match(index):
    digest = hashlib.sha256((index.folder / f"files/shape-1.0-{LINUX}.whl").read_bytes()).hexdigest()
    write("requirements.txt", f"-i {index.url}\nshape==1.0 \\\n    --hash=sha256:{digest}\n    # via user\n")
    assert [package.sha256 for package in libclash.check("requirements.txt", **ON_LINUX).packages] == [digest]
    write("requirements.txt", f"-i {index.url}\nshape==1.0 --hash=sha256:{'0' * 64}\n")
    with pytest.raises(libclash.LibclashError, match="none of the hashes"):
        libclash.check("requirements.txt", **ON_LINUX)


def test_what_needs_a_build_is_listed_and_never_built(index):
    write("legacy/setup.py", f"open({str(index.folder / 'built')!r}, 'w')")
    write("modern/pyproject.toml", '[project]\nname = "modern"\noptional-dependencies = {more = ["optional"]}')
    lines = ["--no-binary source", "source", "-e ./legacy", "-e modern[more]", f"vcs @ git+{index.url}/vcs.git"]
    lines += [f"-e git+{index.url}/old.git#egg=old", f"../index/files/shape-1.0-{LINUX}.whl"]
    write("requirements.txt", "\n".join([f"-i {index.url}", *lines]))
    report = libclash.check("requirements.txt", **ON_LINUX)
    assert unchecked(report) == {"source", "./legacy", "modern", "vcs", "old"}
    assert versions(report) == {"optional": "1.0", "shape": "1.0"}
    assert not any(".git" in path for path in index.requests)


def test_find_links_and_a_second_index(index):
    write("requirements.txt", "--no-index\n-f ../index/files\nshape<2\n")
    assert versions(libclash.check("requirements.txt", **ON_LINUX)) == {"shape": "1.0"}
    write("requirements.txt", f"-i {index.url}/nothing\n--extra-index-url {index.url}\npure\n")
    assert versions(libclash.check("requirements.txt", **ON_LINUX)) == {"pure": "1.0"}


WORKSPACE = """
[project.optional-dependencies]
more = ["optional"]
all = ["app[more]"]
[dependency-groups]
lint = ["tool"]
dev = [{include-group = "lint"}]
[tool.uv]
workspace = {members = ["members/*"]}
sources = {part = {workspace = true}}
"""


def test_pyproject_with_extras_groups_and_members(index):
    uv_project(index, "pure", "part", more=WORKSPACE)
    write("members/part/pyproject.toml", '[project]\nname = "part"\nversion = "0"\ndependencies = [\n"user",\n]\n')
    report = libclash.check("pyproject.toml", no_default_groups=True, **ON_LINUX)
    assert versions(report).keys() == {"pure", "user", "shape"}
    assert unchecked(report) == {"part"}
    assert [(Path(each.location.file), each.location.line) for each in errors(report)] == [
        (Path("members/part/pyproject.toml"), 5)
    ]
    report = libclash.check("pyproject.toml", extras="all", **ON_LINUX)
    assert versions(report).keys() == {"pure", "user", "shape", "optional", "tool"}
    with pytest.raises(libclash.LibclashError, match=r"no extra 'mroe'\. Did you mean 'more'"):
        libclash.check("pyproject.toml", extras="mroe")


def test_a_package_that_is_tied_to_an_index(index):
    (index.folder / "private").mkdir()
    (index.folder / "simple/tool").rename(index.folder / "private/tool")
    private = index.url.replace("simple", "private")
    more = '[tool.uv.sources]\ntool = {index = "own"}\n'
    more += f'[[tool.uv.index]]\nname = "own"\nurl = "{private}"\nexplicit = true'
    uv_project(index, "pure", "tool", more=more)
    os.chdir("..")  # From here uv itself sees nothing of the project.
    assert versions(libclash.check("project/pyproject.toml", **ON_LINUX)).keys() == {"pure", "tool"}
    assert "/private/pure/" not in index.requests


def test_the_python_is_the_projects_else_the_nearest_allowed(index):
    path = uv_project(index, "pure")
    path.write_text(path.read_text().replace(">=3.11", ">=3.8,<3.11"))
    assert {package.group for package in libclash.check(path, **ON_LINUX).packages} == {"linux-64/py3.10"}
    write(".python-version", "3.9.18\n")
    assert {package.group for package in libclash.check(path, **ON_LINUX).packages} == {"linux-64/py3.9"}


@pytest.fixture
def channel(index):
    folder = index.folder / "channel"
    for subdir in ("linux-64", "osx-arm64", "win-64"):
        for name in ("common", "unixonly", "winonly", "gpu"):
            channels.publish(folder, name, "1.10", {f"share/{name}": ""}, subdir=subdir)
        channels.publish(folder, "python", "3.12.1", {"share/python": ""}, subdir=subdir)
    return folder


def test_environment_yml_with_selectors_and_a_pip_list(index, channel):
    write("pip-requirements.txt", "pure\n")
    text = f"""
        name: demo
        channels: [../index/channel, nodefaults]
        platforms: [linux-64, win-64]
        dependencies:
          - python=3.12
          - common=1.10
          - unixonly  # [not win]
          - sel(win): winonly
          - pip:
            - --index-url {index.url}
            - -r pip-requirements.txt
            - user
    """
    report = libclash.check(write("environment.yml", text))
    assert {package.group for package in report.packages} == {"linux-64/py3.12", "win-64/py3.12"}
    assert versions(report).keys() == {"python", "common", "unixonly", "pure", "user", "shape"}
    assert versions(report, "win-64").keys() == {"python", "common", "winonly", "pure", "user", "shape"}
    assert [line_of(finding) for finding in errors(report)] == ["- user"]


def test_pixi_features_and_targets(index, channel):
    text = f"""
        [workspace]
        channels = ["{channel.as_uri()}"]
        platforms = ["linux-64", "osx-arm64"]
        [pypi-options]
        index-url = "{index.url}"
        [dependencies]
        python = "3.12.*"
        [target.osx.dependencies]
        common = {{ version = ">=1" }}
        [feature.gpu]
        platforms = ["linux-64"]
        [feature.gpu.dependencies]
        gpu = "*"
        [feature.gpu.pypi-dependencies]
        user = "*"
        [environments]
        cuda = ["gpu"]
    """
    report = libclash.check(write("pixi.toml", text))
    assert (versions(report).keys(), versions(report, "osx-arm64").keys()) == ({"python"}, {"python", "common"})
    report = libclash.check("pixi.toml", environment="cuda")
    assert (versions(report).keys(), versions(report, "osx-arm64")) == ({"python", "gpu", "user", "shape"}, {})
    assert [line_of(finding) for finding in errors(report)] == ['user = "*"']


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("requirements.txt", "pure\nnumpy=1.2\n", "requirements.txt, line 2: 'numpy=1.2' is not a pip requirement"),
        ("requirements.txt", "-r gone.txt\n", "line 1: cannot read gone.txt"),
        ("requirements.txt", "--frobnicate\n", "line 1: unrecognized arguments: --frobnicate"),
        ("requirements.txt", "# nothing\n", "no package that can be judged"),
        ("pyproject.toml", "[project\n", "not valid TOML"),
        ("pyproject.toml", "[project]\ndependencies = 'numpy'\n", "project.dependencies must be a list"),
        ("pyproject.toml", "[project]\nname = 'a'\ndynamic = ['dependencies']\n", "only its build backend knows"),
        ("environment.yml", "dependencies:\n  - a\n b: [\n", "not valid YAML, at line 3"),
        ("environment.yml", "name: a\n", "dependencies is missing"),
        ("environment.yml", "platforms: [win-64]\ndependencies:\n  - a  # [lnux]\n", "line 3: the selector .lnux."),
        ("pixi.toml", "[dependencies]\n", r"no \[workspace\] table"),
    ],
)
def test_a_bad_manifest_is_a_clear_error(tmp_path, monkeypatch, name, text, complaint):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(libclash.LibclashError, match=complaint):
        libclash.check(write(name, text))
