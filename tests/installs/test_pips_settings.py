"""pip's rarer options and settings. Each expected value is what pip itself installs."""

import os
from pathlib import Path

import pytest

import libclash
from helpers import packages
from helpers.project_files import unchecked, versions, write

HERE = {"platform": "linux-64", "python": "3.11"}
PROJECT = '[build-system]\nrequires = []\n[project]\nname = "app"\nversion = "1"\n'


@pytest.fixture(autouse=True)
def _only_our_index(index, monkeypatch):
    for name in ("PIP_FIND_LINKS", "UV_DEFAULT_INDEX", "UV_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", index.url)


def check(text, name="requirements.txt"):
    return libclash.check(write(name, text), **HERE)


def index_with(name, version, folder):
    """Return the URL of another index, which has one wheel."""
    wheel = packages.wheel(Path(folder, name), name, {f"{name}/{folder}.py": ""}, "py3-none-any", version)
    write(f"{folder}/{name}/index.html", f'<a href="{wheel.name}">{wheel.name}</a>')
    return Path(folder).absolute().as_uri()


def test_an_index_url_takes_the_place_of_the_extra_indexes_before_it(index):
    extra = f"--extra-index-url {index_with('pure', '9.0', 'other')}"
    assert versions(check(f"{extra}\n-i {index.url}\npure")) == {"pure": "1.0"}
    assert versions(check(f"-i {index.url}\n{extra}\npure")) == {"pure": "9.0"}


def test_of_two_equal_wheels_that_of_the_later_index_is_judged():
    first, second = (index_with("pure", "9.0", folder) for folder in ("first", "second"))
    both = check(f"--extra-index-url {first}\n--extra-index-url {second}\npure")
    assert both.packages[0].sha256 == check(f"-i {second}\npure").packages[0].sha256


def test_a_list_of_wheels_that_is_gone_is_passed_over(index):
    assert versions(check(f"-f ./absent\n-f {index.url}/absent.html\npure")) == {"pure": "1.0"}


def test_a_wheel_among_the_constraints_is_installed_only_if_it_is_required(index):
    write("limits.txt", str(index.folder / "files/shape-1.0-py3-none-any.whl"))
    assert versions(check("-c limits.txt\npure")) == {"pure": "1.0"}
    assert versions(check("-c limits.txt\nshape")) == {"shape": "1.0"}


def test_a_file_on_the_web_includes_its_neighbours(index):
    write(index.folder / "lists/all.txt", "-r base.txt")
    write(index.folder / "lists/base.txt", "pure")
    write("base.txt", "tool")
    url = index.url.replace("simple", "lists/all.txt")
    assert versions(check(f"-r {url}\n-r base.txt")) == {"pure": "1.0", "tool": "1.0"}


def test_a_path_with_an_egg_name_brings_its_requirements():
    write("pyproject.toml", PROJECT + 'dependencies = ["pure"]')
    report = check("-e file:.#egg=app")
    assert (versions(report), unchecked(report)) == ({"pure": "1.0"}, {"app"})


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"PIP_PRE": "1"}, {"shape": "3.0rc1"}),
        ({"PIP_CONSTRAINT": "limits.txt"}, {"shape": "1.0"}),
        ({"PIP_REQUIREMENT": "more.txt"}, {"shape": "2.0", "pure": "1.0"}),
        ({"PIP_NO_INDEX": "true", "PIP_FIND_LINKS": "other/shape"}, {"shape": "0.5"}),
    ],
)
@pytest.mark.parametrize("name", ["requirements.txt", "pyproject.toml"])
def test_pips_settings_count_and_their_paths_start_here(index, monkeypatch, variables, expected, name):
    index.wheel("shape", "3.0rc1")
    index_with("shape", "0.5", "other")
    write("limits.txt", "shape<2")
    write("more.txt", "pure")
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    text = "shape" if name == "requirements.txt" else PROJECT + 'dependencies = ["shape"]'
    assert versions(check(text, f"below/{name}")) == expected


def test_what_cannot_be_told_to_uv_is_listed(monkeypatch):
    monkeypatch.setenv("PIP_NO_DEPS", "1")
    assert unchecked(check("--pre\n--only-final pure\npure")) == {
        "pip's setting `no-deps`",
        "the final releases of pure",
    }


@pytest.mark.parametrize("root", ["{root:uri}", "{root:parent:uri}/project", "file:///${PROJECT_ROOT}"])
def test_a_back_ends_word_for_the_projects_folder_is_filled_in(root):
    wheel = packages.wheel(Path("wheels"), "own", {"own.py": ""}, "py3-none-any")
    report = check(PROJECT + f'dependencies = ["own @ {root}/wheels/{wheel.name}"]', "pyproject.toml")
    assert versions(report) == {"own": "1.0"}


def test_requirements_that_only_a_back_end_knows_are_listed_beside_the_groups():
    report = check('[build-system]\nrequires = []\n[dependency-groups]\ndev = ["pure"]', "pyproject.toml")
    assert (versions(report), unchecked(report)) == ({"pure": "1.0"}, {"list of project"})


@pytest.mark.parametrize(
    ("entry", "file", "text"),
    [
        ("./fork", "fork/setup.py", 'from setuptools import setup\nsetup(\n    name="shape",\n)'),
        ("-e fork", "fork/setup.cfg", "[metadata]\nversion = 1\nname = Shape\n"),
        ("shape-9.tar.gz", "shape-9.tar.gz", ""),
    ],
)
def test_no_namesake_stands_in_for_an_entry_that_would_be_built(entry, file, text):
    write(file, text)
    report = check(f"{entry}\nuser")
    assert (versions(report), unchecked(report)) == ({"user": "1.0"}, {"shape"})


@pytest.mark.parametrize("bounds", ["<2", "~=1.2", "==1.2.*", ">1,<1.5", "==1.2"])
@pytest.mark.parametrize("target", ["requirements.txt", "pyproject.toml"])
def test_a_version_that_only_a_build_tells_meets_a_plugins_bounds(index, bounds, target):
    index.wheel("plugin", requires=[f"core{bounds}"])
    write("core/pyproject.toml", '[project]\nname = "core"\ndynamic = ["version"]\ndependencies = ["pure"]')
    sources = 'dependencies = ["core", "plugin"]\n[tool.uv.sources]\ncore = {path = "core"}'
    report = check("./core\nplugin" if target == "requirements.txt" else PROJECT + sources, target)
    assert (versions(report), unchecked(report)) == ({"plugin": "1.0", "pure": "1.0"}, {"core"})
