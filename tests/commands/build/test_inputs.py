"""What is built, and what is refused before anything runs."""

import sys

import pytest

from helpers import projects
from helpers.command import libclash
from libclash.commands.build import tools, variant_files, zig_cc
from libclash.commands.build.build import is_buildable
from libclash.commands.build.log import BuildError, Log
from libclash.model.platforms import parse_platform
from libclash.support.errors import UsageError

pytestmark = pytest.mark.quick

RECIPE = {"meta.yaml": "package:\n  name: a\n  version: 1\n"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (RECIPE, True),
        ({"recipe/recipe.yaml": ""}, True),
        ({"setup.py": ""}, True),
        (projects.PURE, True),
        ({"pyproject.toml": "[tool.libclash]\nstrict = true\n"}, False),
        ({"a-1-py3-none-any.whl": ""}, False),
    ],
)
def test_what_is_buildable(files, expected, tmp_path):
    assert is_buildable(projects.write(tmp_path, files)) is expected


@pytest.mark.parametrize(
    ("files", "arguments", "cause"),
    [
        ({}, [], "does not exist"),
        ({"README": ""}, [], "has nothing to build"),
        (projects.PURE, ["--kind", "conda"], "no meta.yaml or recipe.yaml"),
        (projects.PURE, ["--platform", "win-64"], "only cross-build is osx-arm64"),
        (projects.PURE, ["--building"], "--building is for"),
        (projects.PURE, ["partner.whl"], "partner.whl does not exist"),
        (projects.PURE, ["--ignore", "no-such-rule"], "no-such-rule"),
        (RECIPE, ["-m", "absent.yaml"], "absent.yaml does not exist"),
        (RECIPE, ["--exclude-openmp"], "are for wheels"),
        (RECIPE | {"conda_build_config.yaml": "a:\n  - b\nc_compiler: [gcc]\n"}, [], "conda_build_config.yaml:3"),
    ],
)
def test_bad_input_gives_one_message_and_leaves_nothing(files, arguments, cause, tmp_path):
    done = libclash("build", projects.write(tmp_path / "src", files), "-o", tmp_path / "out", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("text", ["a: [b]  # [linux]\n", "a:  [linux]\n  - b\n", "a:\n  - b [linux]\n", "a: []\n"])
def test_selectors_are_not_taken_for_flow_lists(text, tmp_path):
    file = tmp_path / "variants.yaml"
    file.write_text(text)
    variant_files.refuse_flow_lists(file)
    file.write_bytes((text + "zip_keys:\n  - [a, b]\n").replace("\n", "\r\n").encode("utf-8-sig"))
    with pytest.raises(UsageError, match=r"- \[a, b\]"):
        variant_files.refuse_flow_lists(file)


def test_the_search_for_variants_stops_at_the_repository(tmp_path):
    config = variant_files.CONFIG
    recipe = projects.write(tmp_path, {config: "", "top/.git": "", "top/recipe/meta.yaml": ""}) / "top/recipe/meta.yaml"
    assert variant_files.in_order(recipe, ()) == []
    projects.write(tmp_path, {f"top/{config}": "", f"top/recipe/{config}": ""})
    assert variant_files.in_order(recipe, ()) == [tmp_path / "top" / config, recipe.with_name(config)]


def test_pins_that_a_file_sets_are_not_filled_in(tmp_path):
    projects.write(tmp_path, {"recipe.yaml": "stdlib('c') python_min", "pins.yaml": "c_stdlib_version:\n- 2.28\n"})
    pins = variant_files.missing_pins(
        tmp_path / "recipe.yaml", [tmp_path / "pins.yaml"], parse_platform("linux-64"), (3, 12)
    )
    assert pins == {"c_stdlib": "sysroot", "python_min": "3.12"}


def test_an_early_error_survives_a_long_log(tmp_path):
    code = "print('a.c:1: \\x1b[31merror:\\x1b[0m the cause'); [print('line', i) for i in range(5000)]; 1 / 0"
    with pytest.raises(BuildError) as caught:
        Log(tmp_path / "log").run("Compiling", [sys.executable, "-c", code])
    lines = str(caught.value).splitlines()
    assert lines[:2] == ["compiling failed (exit status 1):", "  a.c:1: error: the cause"]
    assert lines[-2:] == ["  ZeroDivisionError: division by zero", f"The full log is {tmp_path / 'log'}"]
    assert len(lines) < 25
    assert "line 2500" in (tmp_path / "log").read_text()


def test_a_half_installed_tool_is_never_used(tmp_path, monkeypatch):
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    monkeypatch.setenv("LIBCLASH_CACHE", str(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        tools.provided(("tool",), interrupted)
    folder = tools.provided(("tool",), lambda folder: (folder / "whole").touch())
    assert tools.provided(("tool",), interrupted) == folder
    assert [file.name for file in tmp_path.glob("tools/*/*")] == ["whole"]


@pytest.mark.parametrize("spelling", [["-fopenmp"], ["-Xpreprocessor", "-fopenmp"], ["-Xclang", "-fopenmp", "-lomp"]])
def test_every_spelling_of_openmp_reaches_zig(spelling):
    assert zig_cc.translate(["-arch", "arm64", "-c", "a.c", *spelling], "/p") == ["-c", "a.c", "-Xclang", "-fopenmp"]
    assert "/p/lib/libomp.dylib" in zig_cc.translate(["-bundle", "a.o", *spelling], "/p")
