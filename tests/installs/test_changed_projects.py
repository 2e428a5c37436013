"""Which tool and which lock count for a project, and what is said when its manifest has changed since the lock."""

import pytest

import libclash
from helpers import channels
from helpers.project_files import run, unchecked, uv_project, versions, write

HERE = {"platform": "linux-64", "python": "3.11"}


def poetry_project(index, dependencies, more=""):
    source = f'[[tool.poetry.source]]\nname = "ours"\nurl = "{index.url}"'
    project = f'[project]\nname = "app"\nversion = "0"\nrequires-python = ">=3.11"\ndependencies = {dependencies}'
    return write("pyproject.toml", f"{project}\n[tool.poetry]\npackage-mode = false\n{source}\n{more}")


def test_with_uv_frozen_the_lock_is_judged_as_it_is(index, monkeypatch):
    uv_project(index, "shape<2")
    run("uv", "lock")
    uv_project(index, "shape>=2")
    monkeypatch.setenv("UV_FROZEN", "1")
    report = libclash.check(".", **HERE)
    assert (versions(report), unchecked(report)) == ({"shape": "1.0"}, {"shape>=2"})


def test_a_project_that_has_only_groups_keeps_the_versions_of_its_lock(index):
    text = f'[[tool.uv.index]]\nurl = "{index.url}"\ndefault = true\n[dependency-groups]\ndev = ["shape<2"]'
    write("pyproject.toml", text)
    run("uv", "lock", "--python", "3.11")
    write("pyproject.toml", text.replace("<2", ""))
    assert versions(libclash.check(".", **HERE)) == {"shape": "1.0"}


def test_a_scripts_metadata_may_follow_a_long_docstring(index):
    script = write("long.py", f'"""{"words " * 5000}"""\n# /// script\n# dependencies = ["pure"]\n# ///\n')
    assert versions(libclash.check(script, index_url=index.url, **HERE)) == {"pure": "1.0"}


def test_poetrys_lock_counts_beside_a_setting_of_uvs_and_a_later_change_is_listed(index):
    more = '[tool.poetry.group.dev.dependencies]\nshape = "<2"\n[tool.uv]\nnative-tls = false'
    poetry_project(index, ["pure", "tool"], more)
    run("poetry", "lock")
    report = libclash.check(".", index_url=index.url, **HERE)
    assert (versions(report), unchecked(report)) == ({"pure": "1.0", "tool": "1.0", "shape": "1.0"}, set())
    poetry_project(index, ["pure"], more)
    assert unchecked(libclash.check(".", index_url=index.url, **HERE)) == {"the last changes to pyproject.toml"}


def test_poetrys_sources_are_named_in_any_case_and_its_variable_for_builds_counts(index, monkeypatch):
    index.sdist("pure")
    write("other/shape/index.html", f'<a href="{index.url}/../files/shape-1.0-py3-none-any.whl">shape</a>')
    more = '[[tool.poetry.source]]\nname = "other"\nurl = "other"\npriority = "explicit"\n'
    poetry_project(index, ["shape", "pure"], more + '[tool.poetry.dependencies]\nshape = {source = "Other"}')
    monkeypatch.setenv("POETRY_INSTALLER_NO_BINARY", "pure")
    report = libclash.check(".", **HERE)
    assert versions(report) == {"shape": "1.0"}
    assert "pure" in unchecked(report)


def pixi_project(channels, tables):
    return write("pixi.toml", f'[workspace]\nchannels = {channels}\nplatforms = ["linux-64"]\n{tables}')


@pytest.mark.parametrize(
    ("has_new_channel", "tables", "reason"),
    [
        (False, 'app = "*"\ntool = "*"', None),
        (False, 'app = "*"', "nothing requires tool"),
        (False, 'app = "*"\ntool = "*"\n[constraints]\nshape = "<1.1"', "shape 1.1 breaks a constraint"),
        (False, 'app = "*"\ntool = "*"\nshape = "<1.1"', "solved without it"),
        (True, 'app = "*"\ntool = "*"', "the channels have changed"),
    ],
)
def test_a_lock_that_pixi_would_make_again_is_listed(shapes, monkeypatch, tmp_path, has_new_channel, tables, reason):
    monkeypatch.setenv("PIXI_CACHE_DIR", str(tmp_path / "pixi"))
    pixi_project([shapes.url], '[dependencies]\napp = "*"\ntool = "*"')
    run("pixi", "lock")
    pixi_project([shapes.url, *[f"{shapes.url}-new"] * has_new_channel], f"[dependencies]\n{tables}")
    assert [reason in item.why for item in libclash.check(".").skipped] == ([True] if reason else [])


@pytest.mark.parametrize("selectors", [("linux-64", "unix"), ("unix", "linux-64")])
def test_of_pixis_targets_the_one_that_is_written_last_wins(shapes, selectors):
    first, last = (f"[target.{selector}.dependencies]" for selector in selectors)
    manifest = pixi_project([shapes.url], f'{first}\nshape = "1.1.*"\n{last}\nshape = "1.0.*"')
    assert versions(libclash.check(manifest)) == {"shape": "1.0"}


@pytest.mark.parametrize(
    ("dependencies", "judged", "is_listed"),
    [
        (["pure", "base"], {"pure", "base"}, False),
        (["base"], {"pure", "base"}, True),
        (["pure", "base[more]"], {"pure", "base", "optional"}, True),
    ],
)
def test_pixis_wheels_are_held_to_its_manifest_too(index, dependencies, judged, is_listed):
    channel = index.folder / "channel"
    python = channels.publish(channel, "python", "3.11.7", {"share/python": ""})
    requirement = "optional ; extra == 'more'"
    base = index.wheel("base", requires=[f"{requirement}\nProvides-Extra: more"])
    pure = index.folder / "files/pure-1.0-py3-none-any.whl"
    lock = f"""
        version: 6
        environments:
          default:
            channels: [{{url: "{channel.as_uri()}/"}}]
            packages:
              linux-64: [{{conda: "{python.as_uri()}"}}, {{pypi: "{base.as_uri()}"}}, {{pypi: "{pure.as_uri()}"}}]
        packages:
        - {{conda: "{python.as_uri()}", subdir: linux-64}}
        - {{pypi: "{base.as_uri()}", name: base, version: "1.0", requires_dist: ["{requirement}"]}}
        - {{pypi: "{pure.as_uri()}", name: pure, version: "1.0"}}
    """
    write("pixi.lock", lock)
    # pixi adds Python to a pyproject.toml that does not ask for it.
    workspace = f'[tool.pixi.workspace]\nchannels = ["{channel.as_uri()}"]\nplatforms = ["linux-64"]'
    write("pyproject.toml", f'[project]\nname = "app"\ndependencies = {dependencies}\n{workspace}')
    report = libclash.check(".", index_url=index.url)
    assert (versions(report).keys(), bool(report.skipped)) == ({"python", *judged}, is_listed)


def test_pixis_strategy_holds_for_wheels_too(index):
    channels.publish(index.folder / "channel", "python", "3.11.7", {"share/python": ""})
    tables = 'solve-strategy = "lowest"\n[dependencies]\npython = "*"\n[pypi-dependencies]\nshape = "*"'
    manifest = pixi_project([(index.folder / "channel").as_uri()], tables)
    assert versions(libclash.check(manifest, index_url=index.url))["shape"] == "1.0"


def test_a_setting_that_is_not_modelled_may_explain_what_pixis_lock_holds(shapes, monkeypatch, tmp_path):
    monkeypatch.setenv("PIXI_CACHE_DIR", str(tmp_path / "pixi"))
    pixi_project([shapes.url], '[dependencies]\napp = "*"\ntool = "*"')
    run("pixi", "lock")
    pixi_project([shapes.url], '[dependencies]\napp = "*"\n[environments.default.dependencies]\ntool = "*"')
    assert not libclash.check(".").skipped
