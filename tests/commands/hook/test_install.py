"""`hook install` on the layouts that recipes have."""

import os
import subprocess
import sys

import pytest

from helpers.command import libclash, limited
from helpers.feedstock import HEAD, feedstock, hints, snapshot
from helpers.projects import REPOSITORY
from libclash.commands.hook import hook_lines
from libclash.commands.hook import install as installer
from libclash.support.errors import TargetError

SHELL = '(cd "$RECIPE_DIR" && libclash check --building --platform "$target_platform") || exit 1'
BATCH = '(cd /d "%RECIPE_DIR%" && call libclash check --building --platform "%target_platform%") || exit 1'
# A line that starts with + is added, and one that starts with ~ is taken away.
LAYOUTS = {
    "single values with selectors": """\
build:
~  script: python -m pip install .  # [unix]
+  script:  # [unix]
+    - python -m pip install .  # [unix]
+    - SHELL  # [unix]
~  script: nmake  # [win]
+  script:  # [win]
+    - nmake  # [win]
+    - if errorlevel 1 exit 1  # [win]
+    - BATCH  # [win]
requirements:
+  build:
+    - libclash-launcher
  # Keep this sorted.
  host:
    - python
""",
    "a block, and no requirements": """\
build:
~  script: |
+  script:
+  - |
    make  # [unix]
    make install
+  - SHELL  # [unix]
+  - if errorlevel 1 exit 1  # [win]
+  - BATCH  # [win]

+requirements:
+  build:
+    - libclash-launcher
+
# Who made it.
about:
  license: MIT
""",
    "lists that end in Jinja": """\
outputs:
  - name: libtoy
    build:
      script:
      - make
      {% if unix %}
      - make install
      {% endif %}
+      - SHELL  # [unix]
+      - if errorlevel 1 exit 1  # [win]
+      - BATCH  # [win]
    requirements:
      build:
        {% for tool in ["make"] %}
        - {{ tool }}
        {% endfor %}
+        - libclash-launcher
      {% if linux %}
      host:
        - zlib
      {% endif %}
  - name: toy-python
    build:
      noarch: python
      script: pip install .
""",
    "an output without requirements": """\
outputs:
  - name: libtoy
    build:
~      script:
~        make
+      script:
+      - make
+      - SHELL  # [unix]
+      - if errorlevel 1 exit 1  # [win]
+      - BATCH  # [win]
+    requirements:
+      build:
+        - libclash-launcher
  - name: toy-all
""",
    "recipe.yaml": """\
build:
  script:
    env:
      A: b
    content:
      - if: unix
        then: make
        else: nmake
+      - if: unix
+        then: SHELL
+      - if: win
+        then: if errorlevel 1 exit 1
+      - if: win
+        then: BATCH
requirements:
  build:
    - if: unix
      then:
        - make
+    - libclash-launcher
""",
}


def side(layout, dropped):
    lines = (line.lstrip("+~") for line in layout.splitlines(True) if not line.startswith(dropped))
    return HEAD + "".join(lines).replace("SHELL", SHELL).replace("BATCH", BATCH)


def install(folder, exits=0):
    """Install twice. The second time must change nothing."""
    done = libclash("hook", "install", folder)
    assert done.returncode == exits, done.stderr
    after = snapshot(folder)
    assert libclash("hook", "install", folder).stdout == "The check is already installed.\n"
    assert snapshot(folder) == after
    return done


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout, tmp_path):
    name = layout if layout == "recipe.yaml" else "meta.yaml"
    install(feedstock(tmp_path, {name: side(LAYOUTS[layout], "+")}))
    assert (tmp_path / "recipe" / name).read_text() == side(LAYOUTS[layout], "~")


def test_script_files_keep_their_endings_and_modes(tmp_path):
    forge = "build_platform:\n  osx_arm64: osx_64\ntest: native\n"
    folder = feedstock(tmp_path, {"meta.yaml": HEAD, "build.sh": "make", "conda-forge.yml": forge})
    (folder / "recipe/bld.bat").write_bytes(b"REM caf\xe9\r\nnmake\r\nexit /b 0\r\n")
    (folder / "recipe/build.sh").chmod(0o755)
    before = snapshot(folder)
    assert list(hints(folder)) == ["untested-platform"]
    planned = libclash("hook", "install", folder, "--dry-run").stdout
    assert f"+{SHELL}\n" in planned
    assert snapshot(folder) == before

    assert install(folder).stdout == planned
    after = snapshot(folder)
    assert after.keys() == before.keys()
    assert after["recipe/bld.bat"].startswith(b"REM caf\xe9\r\nnmake\r\nif errorlevel 1 exit 1\r\n")
    assert after["recipe/bld.bat"].endswith(BATCH.encode() + b"\r\n\r\nexit /b 0\r\n")
    assert os.access(folder / "recipe/build.sh", os.X_OK)
    assert hints(folder) == {}


def test_a_script_that_another_output_goes_on_from_is_checked_once_and_last(tmp_path):
    meta = HEAD + "outputs:\n  - name: toy-python\n    script: python.sh\n"
    files = {"meta.yaml": meta, "build.sh": "echo build\n", "python.sh": "source $RECIPE_DIR/build.sh\necho mend\n"}
    install(feedstock(tmp_path, files, ["linux-64"]))
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/libclash").write_text("#!/bin/sh\necho check\nexit 3\n")
    (tmp_path / "bin/libclash").chmod(0o755)
    for name, script, steps in (("toy", "build.sh", "build check"), ("toy-python", "python.sh", "build mend check")):
        env = os.environ | {"RECIPE_DIR": str(tmp_path / "recipe"), "PKG_NAME": name}
        env["PATH"] = f"{tmp_path}/bin:{env['PATH']}"
        done = subprocess.run(["bash", tmp_path / "recipe" / script], env=env, capture_output=True, text=True)
        assert (done.returncode, done.stdout.split()) == (1, steps.split())


def test_the_recipes_own_python_plays_no_part(tmp_path):
    meta = HEAD + "requirements:\n  build:\n    - python  # [build_platform != target_platform]\n"
    script = "cmake -DNUMPY=$(python -c 'import numpy')\npython setup.py install\n"
    files = {"meta.yaml": meta, "build.sh": script, "conda-forge.yml": "build_platform:\n  osx_arm64: osx_64\n"}
    folder = feedstock(tmp_path, files, python="3.10")
    assert install(folder).stderr.splitlines()[:3] == [
        "linux_64_0: checks toy",
        "osx_arm64_1: checks toy",
        "win_64_2: builds nothing that needs the check",
    ]
    assert (folder / "recipe/meta.yaml").read_text() == meta + "    - libclash-launcher\n"
    assert (folder / "recipe/build.sh").read_text().startswith(script)


def test_a_shell_script_that_windows_runs_from_a_batch_file_leaves_the_check_to_that(tmp_path):
    files = {"meta.yaml": HEAD, "build.sh": "echo built\n", "bld.bat": 'bash -lc "./build.sh"\n'}
    install(feedstock(tmp_path, files))
    assert BATCH in (tmp_path / "recipe/bld.bat").read_text()
    for platform, status in (("win-64", 0), ("linux-64", 1)):
        env = {"PATH": "/usr/bin:/bin", "RECIPE_DIR": str(tmp_path), "target_platform": platform}
        script = f"libclash() {{ false; }}; source {tmp_path}/recipe/build.sh"
        assert subprocess.run(["bash", "-c", script], env=env, capture_output=True).returncode == status


def test_a_job_that_an_earlier_install_left_out_is_named(tmp_path):
    meta = HEAD + "requirements:\n  build:\n    - libclash  # [py >= 311]\n"
    files = {"meta.yaml": meta, "build.sh": "make\npython -I -m libclash check --building\n"}
    folder = feedstock(tmp_path, files, ("linux-64", "osx-arm64"), python=("3.12", "3.10"))
    assert "osx_arm64_1: does NOT check toy" in install(folder, exits=1).stderr


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot limit the size of a file")
def test_a_failed_write_changes_nothing(tmp_path):
    before = snapshot(feedstock(tmp_path, {"meta.yaml": HEAD + "# A comment\n" * 200, "build.sh": "make\n"}))
    done = libclash("hook", "install", tmp_path, **limited("RLIMIT_FSIZE", 1024))
    assert (done.returncode, snapshot(tmp_path)) == (2, before)
    assert "File too large. Nothing was changed" in done.stderr


def test_a_failed_rename_puts_the_earlier_files_back(tmp_path, monkeypatch):
    before = snapshot(feedstock(tmp_path, {"meta.yaml": HEAD, "build.sh": "make\n"}))
    plan = installer.plan(tmp_path)
    rename = os.replace

    def refuse_the_recipe(source, target):
        if target.name == "meta.yaml":
            raise PermissionError(13, "Permission denied")
        rename(source, target)

    monkeypatch.setattr(os, "replace", refuse_the_recipe)
    with pytest.raises(TargetError, match="Nothing was changed"):
        plan.write()
    assert snapshot(tmp_path) == before


def test_the_manual_shows_the_lines_that_are_written():
    manual = (REPOSITORY / "docs/hook.md").read_text()
    for line in (*hook_lines.shell(), *hook_lines.batch()):
        assert f"    {line}\n" in manual


def test_a_script_in_python_is_named_as_left_out(tmp_path):
    files = {"meta.yaml": HEAD + "outputs:\n  - name: other\n    script: a.py\n", "build.sh": "make\n", "a.py": "1\n"}
    assert (
        "linux_64_0: checks toy; does NOT check other, which has a build script that is not"
        in install(feedstock(tmp_path, files), exits=1).stderr
    )


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("build:\n  noarch: python\n  script: pip install .\n", "nothing to check"),
        ("build:\n  script: make\nrequirements: {host: [zlib]}\n", "on lines of its own"),
        ("build:\n  script: &shared make\n", "with an anchor"),
        ("build:\n  script: make\nrequirements:\n  build:  # [linux]\n    - a  # [linux]\n  host:\n    - b\n", None),
    ],
)
def test_awkward_layouts_are_edited_soundly_or_not_at_all(rest, cause, tmp_path):
    before = snapshot(feedstock(tmp_path, {"meta.yaml": HEAD + rest}))
    if cause is None:
        install(tmp_path)
        assert "    - a  # [linux]\n    - libclash-launcher" in (tmp_path / "recipe/meta.yaml").read_text()
        return
    done = libclash("hook", "install", tmp_path)
    assert (done.returncode, snapshot(tmp_path)) == (2, before)
    assert cause in done.stderr
