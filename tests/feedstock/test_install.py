"""`hook install` on the layouts that recipes have."""

import os
import subprocess

import pytest

from support.command import libclash
from support.feedstock import HEAD, feedstock, hints, snapshot

SHELL = '(cd "$RECIPE_DIR" && "$BUILD_PREFIX/bin/python" -I -m libclash check --building --platform "$target_platform") || exit 1'  # noqa: E501
BATCH = '(cd /d "%RECIPE_DIR%" && "%BUILD_PREFIX%\\python.exe" -I -m libclash check --building || exit 1)'
# A line that starts with + is added, and one that starts with ~ is taken away.
LAYOUTS = {
    "single values with selectors": """\
build:
~  script: python -m pip install .  # [unix]
+  script:  # [unix]
+    - {{ PYTHON }} -m pip install .  # [unix]
+    - SHELL  # [unix]
~  script: nmake  # [win]
+  script:  # [win]
+    - nmake  # [win]
+    - if errorlevel 1 exit 1  # [win]
+    - BATCH  # [win]
requirements:
+  build:
+    - libclash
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
+    - libclash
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
+        - libclash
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
+        - libclash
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
+    - libclash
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
    (tmp_path / "bin/python").write_text("#!/bin/sh\necho check\nexit 3\n")
    (tmp_path / "bin/python").chmod(0o755)
    for name, script, steps in (("toy", "build.sh", "build check"), ("toy-python", "python.sh", "build mend check")):
        env = os.environ | {"RECIPE_DIR": str(tmp_path / "recipe"), "BUILD_PREFIX": str(tmp_path), "PKG_NAME": name}
        done = subprocess.run(["bash", tmp_path / "recipe" / script], env=env, capture_output=True, text=True)
        assert (done.returncode, done.stdout.split()) == (1, steps.split())


def test_a_cross_build_for_an_old_python_stays_solvable(tmp_path):
    meta = HEAD + "requirements:\n  build:\n    - python  # [build_platform != target_platform]\n"
    files = {"meta.yaml": meta, "build.sh": "make\n", "conda-forge.yml": "build_platform:\n  osx_arm64: osx_64\n"}
    folder = feedstock(tmp_path, files, ("linux-64", "osx-arm64", "osx-arm64"), python=("3.10", "3.10", "3.12"))
    assert "toy is not checked on osx-arm64 for Python before 3.11" in install(folder).stderr
    assert "- libclash  # [py >= 311 or build_platform == target_platform]" in (folder / "recipe/meta.yaml").read_text()
    assert 'test ! -x "$BUILD_PREFIX/bin/libclash" || ' in (folder / "recipe/build.sh").read_text()


def test_a_script_in_python_is_named_as_left_out(tmp_path):
    files = {"meta.yaml": HEAD + "outputs:\n  - name: other\n    script: a.py\n", "build.sh": "make\n", "a.py": "1\n"}
    assert "Left out other" in install(feedstock(tmp_path, files), exits=1).stderr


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
        assert "    - a  # [linux]\n    - libclash" in (tmp_path / "recipe/meta.yaml").read_text()
        return
    done = libclash("hook", "install", tmp_path)
    assert (done.returncode, snapshot(tmp_path)) == (2, before)
    assert cause in done.stderr
