"""Real conda-build and rattler-build."""

import hashlib
import json
import os
import re
import subprocess
import zipfile
from pathlib import Path

import pytest
import tomli

from helpers import channels, packages, projects
from helpers.command import findings, libclash, report

META = """
package:
  name: greeting
  version: "1.0"
build:
  string: {{ word }}
  script: mkdir -p $PREFIX/share && echo {{ word }} > $PREFIX/share/greeting
test:
  commands:
    - grep -v rude $PREFIX/share/greeting || { echo too rude; exit 1; }
"""
RECIPE = """
package:
  name: greeting
  version: "1.0"
build:
  string: ${{ word }}
  script: mkdir -p $PREFIX/share && echo ${{ word }} > $PREFIX/share/greeting
tests:
  - script: grep -v rude $PREFIX/share/greeting || { echo too rude; exit 1; }
"""
RECIPES = {"meta.yaml": META, "recipe.yaml": RECIPE}
each_builder = pytest.mark.parametrize("name", [pytest.param("meta.yaml", marks=pytest.mark.slow), "recipe.yaml"])


def repository(tmp_path, name):
    files = {f"recipes/greeting/{name}": RECIPES[name], "conda_build_config.yaml": "word:\n  - hello\n  - hi\n"}
    return projects.write(tmp_path / "repository", files) / "recipes/greeting"


def built(document, folder):
    return [Path(artifact).relative_to(folder).as_posix() for artifact in document["artifacts"]]


@each_builder
def test_every_variant_is_built_into_a_channel(name, tmp_path):
    out = tmp_path / "out"
    document = report("build", repository(tmp_path, name), "-o", out, env=projects.with_builders(), exits=0)
    assert built(document, out) == ["linux-64/greeting-1.0-hello.conda", "linux-64/greeting-1.0-hi.conda"]
    assert len(json.loads((out / "linux-64/repodata.json").read_text())["packages.conda"]) == 2
    assert findings(document) == []


@each_builder
def test_a_variant_file_overrides_and_a_foreign_platform_is_not_tested(name, tmp_path):
    out, variant = tmp_path / "out", tmp_path / "osx.yaml"
    variant.write_text("word:\n- rude\ntarget_platform:\n- osx-arm64\n")
    arguments = ("build", repository(tmp_path, name), "-o", out, "-m", variant, "--strict")
    document = report(*arguments, env=projects.with_builders(), exits=1)
    assert built(document, out) == ["osx-arm64/greeting-1.0-rude.conda"]
    assert document["skipped"][0]["what"] == "the recipe's own tests"


@each_builder
def test_a_package_that_fails_its_tests_is_not_delivered(name, tmp_path):
    (tmp_path / "rude.yaml").write_text("word:\n- rude\n")
    arguments = ("build", repository(tmp_path, name), "-o", tmp_path / "out", "-m", tmp_path / "rude.yaml")
    done = libclash(*arguments, env=projects.with_builders())
    assert done.returncode == 2
    assert "too rude" in done.stderr
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["libclash-build.log"]


@each_builder
def test_a_wheel_is_built_from_the_patched_archive_of_a_recipe(name, tmp_path):
    files = {f"spin-1.0/{path}": text for path, text in (projects.PURE | {"spin.py": "old\n"}).items()}
    archive = packages.tarball(tmp_path / "spin-1.0.tar.gz", files)
    recipe = f"package:\n  name: spin\n  version: '1.0'\nsource:\n  url: {archive.as_uri()}\n"
    recipe += f"  sha256: {hashlib.sha256(archive.read_bytes()).hexdigest()}\n  patches:\n    - new.patch\n"
    patch = "--- a/spin.py\n+++ b/spin.py\n@@ -1 +1 @@\n-old\n+new = 1\n"
    folder = projects.write(tmp_path / "recipe", {name: recipe, "new.patch": patch})
    document = report("build", folder, "--kind=wheel", "-o", tmp_path / "out", env=projects.with_builders(), exits=0)
    with zipfile.ZipFile(*document["artifacts"]) as wheel:
        assert wheel.read("spin.py") == b"new = 1\n"


def test_a_recipe_that_leans_on_the_global_pinning_builds(tmp_path):
    recipe = "package:\n  name: pinned\n  version: ${{ python_min }}\nbuild:\n  string: a\n"
    recipe += "requirements:\n  run_constraints:\n    - ${{ stdlib('c') }}\n"
    folder, out = projects.write(tmp_path / "feedstock", {"recipe/recipe.yaml": recipe}), tmp_path / "out"
    document = report("build", folder, "-o", out, "--python", "3.12", env=projects.with_builders(), exits=0)
    assert built(document, out) == ["linux-64/pinned-3.12-a.conda"]
    assert "sysroot_linux-64" in (out / "linux-64/repodata.json").read_text()


def test_a_recipe_that_skips_everything_is_not_a_pass(tmp_path):
    folder = projects.write(tmp_path, {"recipe.yaml": "package:\n  name: a\n  version: '1'\nbuild:\n  skip: linux\n"})
    done = libclash("build", folder, "-o", tmp_path / "out", env=projects.with_builders())
    assert done.returncode == 2
    assert "skips every variant for linux-64" in done.stderr


def test_a_missing_builder_is_provisioned_once(tmp_path):
    folders = [one for one in os.environ["PATH"].split(os.pathsep) if not Path(one, "rattler-build").exists()]
    env = {"PATH": os.pathsep.join(folders), "LIBCLASH_CACHE": str(tmp_path / "cache")}
    for out in (tmp_path / "first", tmp_path / "second"):
        assert len(report("build", repository(tmp_path, "recipe.yaml"), "-o", out, env=env, exits=0)["artifacts"]) == 2
        (builder,) = tmp_path.glob("cache/tools/*/bin/rattler-build")
        assert str(builder) in (out / "libclash-build.log").read_text()


def test_the_recipe_of_libclash_agrees_with_its_pyproject():
    project = tomli.loads((projects.REPOSITORY / "pyproject.toml").read_text())["project"]
    recipe = (projects.REPOSITORY / "recipes/libclash/meta.yaml").read_text()
    conda_names = {"build": "python-build", "lief": "py-lief", "uv": "python-uv", "zlib-ng": "python-zlib-ng"}
    wanted = [re.match(r"([\w.-]+)([^;]*)", line).groups() for line in project["dependencies"]]
    # What is optional in the conda package stands under run_constrained.
    _python, *listed = re.findall(r"- (.+)", recipe.partition("  run:")[2].partition("  test:")[0])
    assert sorted(listed) == sorted(f"{conda_names.get(name, name)} {bounds}".strip() for name, bounds in wanted)
    assert f'set version = "{project["version"]}"' in recipe


@pytest.mark.slow
def test_the_recipe_of_libclash_builds_and_passes_its_tests(tmp_path):
    recipe = projects.REPOSITORY / "recipes/libclash"
    sources = ("--channel", channels.with_abi3info(tmp_path / "channel"), "--channel", "conda-forge")
    document = report("build", recipe, "-o", tmp_path / "out", *sources, env=projects.with_builders(), exits=0)
    names = sorted(artifact.rsplit("-", 2)[0] for artifact in built(document, tmp_path / "out"))
    assert names == ["noarch/libclash", "noarch/libclash-launcher"]
    log = (tmp_path / "out/libclash-build.log").read_text()
    assert "No broken requirements found" in log
    assert "+ libclash check" in log


@pytest.mark.slow
def test_the_recipe_of_libclash_passes_the_lint():
    lint = [projects.builders() / "conda-smithy", "recipe-lint", projects.REPOSITORY / "recipes/libclash"]
    done = subprocess.run(lint, capture_output=True, text=True, env=os.environ | projects.with_builders())
    assert "is in fine form" in done.stdout, done.stdout + done.stderr
