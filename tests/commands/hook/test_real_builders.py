"""A toy feedstock through real conda-smithy, conda-build and rattler-build, and the plugs under real conda."""

import os
import re
import shutil
import subprocess

import pytest

from helpers import channels, native, packages, projects, real
from helpers.command import findings, libclash, report
from helpers.feedstock import snapshot

pytestmark = pytest.mark.slow

META = """\
{% set version = "1.0" %}

package:
  name: spin
  version: "{{ version }}"

source:
  path: WHEELS

build:
  number: 0
  skip: true  # [not linux or py != 311]

requirements:
  host:
    - python
    - pip
    - llvm-openmp
  run:
    - python

test:
  commands:
    - python -c "import spin; assert spin.work() == 4999950000"

about:
  home: https://example.org/spin
  license: MIT
  license_file: LICENSE
  summary: Sums in parallel

extra:
  recipe-maintainers:
    - libclash
"""
LINKED = """\
package:
  name: toy
  version: "1.0"

source:
  path: SOURCE

build:
  number: 0
  skip: true  # [not linux]
  missing_dso_whitelist:
    - "*/libc.so.6"

requirements:
  host:
    - libpng
    - bzip2

about:
  license: MIT
"""
CROSS = """\
package:
  name: spin
  version: "1.0"
source:
  path: LIBRARIES
build:
  script: mkdir -p $PREFIX/lib/spin && cp *.dylib $PREFIX/lib/spin
"""


def run(*command, cwd=None, **env):
    env = os.environ | {"PATH": f"{projects.builders()}{os.pathsep}{os.environ['PATH']}"} | env
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    done = subprocess.run([*map(str, command)], cwd=cwd, env=env, **options)
    return done.returncode, done.stdout


def succeed(*command, **options):
    status, output = run(*command, **options)
    assert status == 0, output[-4000:]
    return output


@pytest.fixture(scope="module")
def channel(tmp_path_factory):
    """A local channel that holds libclash, built from recipes/libclash."""
    source, out = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("channel")
    for name in ("validator", "recipes/libclash"):
        shutil.copytree(projects.REPOSITORY / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(projects.REPOSITORY / name, source)
    channels.with_abi3info(out)
    succeed(
        "conda-build",
        source / "recipes/libclash",
        "--no-test",
        "--croot",
        out,
        "--override-channels",
        "-c",
        "conda-forge",
    )
    return out


def test_a_rerendered_feedstock_stops_on_a_bundled_libomp_and_passes_once_mended(channel, spin_wheel, tmp_path):
    (tmp_path / "wheels").mkdir()
    shutil.copy(spin_wheel, tmp_path / "wheels")
    files = {
        "recipe/meta.yaml": META.replace("WHEELS", str(tmp_path / "wheels")),
        "recipe/build.sh": "pip install --no-deps spin-*.whl\n",
        "recipe/LICENSE": "MIT\n",
        "conda-forge.yml": "conda_build:\n  pkg_format: '2'\n",
    }
    folder = projects.write(tmp_path / "spin-feedstock", files)
    succeed("git", "init", "--quiet", cwd=folder)
    assert libclash("hook", "install", folder).returncode == 0
    installed = snapshot(folder / "recipe")

    pinning = projects.builders().parent / "conda_build_config.yaml"
    succeed("conda-smithy", "rerender", "--no-check-uptodate", "-e", pinning, cwd=folder)
    assert "is in fine form" in succeed("conda-smithy", "recipe-lint", "recipe", cwd=folder)
    assert snapshot(folder / "recipe") == installed
    assert "already installed" in libclash("hook", "install", folder).stdout
    assert [one["what"] for one in report("hook", "run", folder, exits=0)["skipped"]] == ["the built packages"]

    (variant,) = folder.glob(".ci_support/linux_64*.yaml")
    build = ["conda-build", folder / "recipe", "-m", variant, "--croot", folder / "build_artifacts"]
    build += ["--override-channels", "-c", channel.as_uri(), "-c", "conda-forge"]
    status, output = run(*build, "--no-test")
    assert status and "error bundled-runtime" in output, output[-4000:]
    assert not list(folder.glob("build_artifacts/linux-64/spin-*"))

    script = folder / "recipe/build.sh"
    mend = "libclash fix --building\n"
    script.write_text(script.read_text().replace("# Stop if", mend + "# Stop if"))
    assert "check passed" in succeed(*build)
    document = report("hook", "run", folder, "--deps", exits=0)
    assert findings(document) == []
    assert document["orders"] and not any("libomp-" in path for one in document["orders"] for path in one["loaded"])


def test_a_rerendered_feedstock_is_stopped_for_an_undeclared_library(channel, tmp_path):
    """libpng brings libzlib. conda-build's own linking check is the witness, before and after the recipe is mended."""
    (tmp_path / "source").mkdir()
    (tmp_path / "source/toy.c").write_text(
        "int zlibVersion(), png_access_version_number();\n"
        "int main() { return !zlibVersion() || !png_access_version_number(); }\n"
    )
    link = '-L"$PREFIX/lib" -Wl,-rpath,"$PREFIX/lib" -lpng16 -l:libz.so.1'
    files = {
        "recipe/meta.yaml": LINKED.replace("SOURCE", str(tmp_path / "source")),
        "recipe/build.sh": f'mkdir -p "$PREFIX/bin"\n/usr/bin/cc -B/usr/bin -w toy.c {link} -o "$PREFIX/bin/toy"\n',
        "recipe/libclash.toml": 'fail-on = "warning"\n',
        "recipe/LICENSE": "MIT\n",
        "conda-forge.yml": "conda_build:\n  pkg_format: '2'\n",
    }
    folder = projects.write(tmp_path / "toy-feedstock", files)
    succeed("git", "init", "--quiet", cwd=folder)
    pinning = projects.builders().parent / "conda_build_config.yaml"
    succeed("conda-smithy", "rerender", "--no-check-uptodate", "-e", pinning, cwd=folder)
    (variant,) = folder.glob(".ci_support/linux_64*.yaml")
    build = ["conda-build", folder / "recipe", "-m", variant, "--croot", folder / "build_artifacts", "--no-test"]
    build += ["--override-channels", "-c", channel.as_uri(), "-c", "conda-forge"]

    witness = succeed(*build)
    assert re.search(r"libzlib.* not in reqs/run, \(i.e. it is overlinking\)", witness)
    assert re.search(r"bzip2.* in requirements/run but it is not used", witness)
    document = report("hook", "run", folder, "--deps", exits=1)
    assert {"undeclared-library:toy:libzlib", "unused-dependency:toy"} == {
        found["id"] for found in document["findings"]
    }
    assert "links to: bzip2." in document["findings"][-1]["message"]

    assert libclash("hook", "install", folder).returncode == 0
    succeed("conda-smithy", "rerender", "--no-check-uptodate", "-e", pinning, cwd=folder)
    status, output = run(*build)
    assert status and "warning undeclared-library" in output, output[-4000:]

    recipe = folder / "recipe/meta.yaml"
    recipe.write_text(recipe.read_text().replace("- bzip2", "- zlib"))
    output = succeed(*build)
    assert "check passed" in output
    assert not re.search("is overlinking|is overdepending|unused-dependency", output)


def test_a_cross_build_without_tests_is_stopped(channel, tmp_path):
    source = (
        "void __kmpc_fork_call(void) {} void __kmp_register_library_startup(void) {} int omp_get_max_threads(void) {}"
    )
    runtime = native.macho(tmp_path / "libraries/libomp.dylib", source)
    native.macho(tmp_path / "libraries/libspin.dylib", "int spin(void) { return 1; }")
    folder = projects.write(tmp_path / "spin", {"recipe/recipe.yaml": CROSS.replace("LIBRARIES", str(runtime.parent))})
    assert libclash("hook", "install", folder).returncode == 0
    build = ["rattler-build", "build", "--recipe", folder / "recipe", "--output-dir", tmp_path / "out", "--test=skip"]
    build += ["--target-platform", "osx-arm64", "-c", channel.as_uri(), "-c", "conda-forge", "--log-style", "plain"]
    status, output = run(*build)
    assert status and "error bundled-runtime" in output, output[-4000:]
    exemption = '[[exempt]]\nrule = "bundled-runtime"\npath = "libomp.dylib"\nreason = "A test"\n'
    (folder / "recipe/libclash.toml").write_text(exemption)
    assert "check passed" in run(*build)[1]


def test_the_plugs_run_under_conda(channel, spin_wheel, tmp_path):
    base = tmp_path / "base"
    options = ("--yes", "--quiet", "--override-channels", "-c", channel.as_uri(), "-c", "conda-forge")
    succeed("conda", "create", "--prefix", base, *options, "conda", "libclash", "python=3.11")
    conda = base / "bin/conda"
    assert "# duplicate-runtime" in succeed(conda, "libclash", "explain", "duplicate-runtime")
    assert "triage" in succeed(conda, "libclash", "--help")
    assert run(conda, "libclash", "check", tmp_path / "absent.whl")[0] == 2

    prefix = real.conda_prefix(*real.MKL_NUMPY, at=tmp_path / "environment")
    assert "✅ libclash found no clash" in succeed(conda, "doctor", "--prefix", prefix)
    real.pip_install(prefix, spin_wheel)
    output = succeed(conda, "doctor", "--prefix", prefix)
    assert "❌ libclash found problems" in output
    assert "error duplicate-runtime" in output
    assert run(conda, "libclash", "check", prefix)[0] == 1
    packages.zip_file(prefix / "conda-meta/broken-1-0.json", {})
    assert "libclash could not check" in succeed(conda, "doctor", "--prefix", prefix, "libclash")
