"""Each recipe rule, on a recipe that has the pattern and on its legitimate look-alike."""

import pytest

from helpers.command import report
from helpers.feedstock import HEAD, feedstock, hints
from libclash.commands.hook import hints as rules
from libclash.engine.rules import catalogue

pytestmark = pytest.mark.quick

LINK = 'ln -sf "$PREFIX/lib/$f" "$SP_DIR/toy/lib/$f"'
WHEEL = "https://example.org/toy-1.0-cp312-cp312-win_amd64.whl"
EXTENSION = """
requirements:
  build:
    - {{ compiler('c') }}
  host:
    - llvm-openmp
    - numpy
test:
  imports:
    - toy
"""


def test_every_rule_has_a_page():
    assert sorted(rules.RULES) == list(catalogue.names("recipe"))


def test_lines_survive_jinja_and_selectors(tmp_path):
    meta = """\
    {% set names = [
        "a", "b",
    ] %}
    {% set runtime = "libgomp" %}  # [linux]
    {% set runtime = "llvm-openmp" %}  # [not linux]
    package:
      name: {{ "toy" | lower }}
      version: {{ load_setup_py_data().get("version") }}
    build:
      skip: true  # [win or py<39]
    requirements:
      build:
        {%- for name in names %}
        - {{ name }}
        {%- endfor %}
        {# a comment
           on two lines #}
        - {{ runtime }}
      host:
        - libblas
        - libgomp  # [linux]
    test:
      commands:
        - |
          echo start
          pytest || true  # [linux and mpi == "openmpi"]
    """
    assert hints(feedstock(tmp_path, {"meta.yaml": meta}, mpi="openmpi")) == {
        "openmp-not-in-host": ("- {{ runtime }}", "osx-arm64"),
        "unpinned-openblas": ("- libblas", "linux-64"),
        "swallowed-test-failure": ('pytest || true  # [linux and mpi == "openmpi"]', "linux-64"),
    }


def test_recipe_yaml(tmp_path):
    recipe = f"""\
    context:
      number: -1
      runtime: ${{{{ "libgomp" if linux else "llvm-openmp" }}}}
    recipe:
      name: toys
    build:
      skip: match(python, "<3.11")
    outputs:
      - package:
          name: toy
        build:
          script:
            file: make
            env:
              KMP_DUPLICATE_LIB_OK: "TRUE"
        requirements:
          build:
            - if: number < 0 and unix
              then:
                - ${{{{ runtime }}}}
          host:
            - if: not linux
              then: zlib
              else: libgomp
        tests:
          - script:
              - if: win
                then: pytest || exit 0
    source:
      - if: osx
        then:
          url: {WHEEL}
    """
    folder = feedstock(tmp_path, {"recipe.yaml": recipe, "make.sh": "make\n", "make.bat": f"pip install {WHEEL}\n"})
    assert hints(folder, "--ignore", "prebuilt-wheel") == {
        "duplicate-lib-ok": ('KMP_DUPLICATE_LIB_OK: "TRUE"', "linux-64, osx-arm64, win-64"),
        "openmp-not-in-host": ("- ${{ runtime }}", "osx-arm64"),
        "swallowed-test-failure": ("then: pytest || exit 0", "win-64"),
    }
    wheels = [one for one in report("hook", "run", folder)["findings"] if one["rule"] == "prebuilt-wheel"]
    assert {(*one["files"], one["group"]) for one in wheels} == {
        ("recipe/make.bat", "win-64"),
        ("recipe/recipe.yaml", "osx-arm64"),
    }


@pytest.mark.parametrize(
    "script",
    [
        f'if [[ "$megabuild" == true ]]; then\n  {LINK}\nelse\n  pip install toy-*.whl\nfi\n',
        f'make\nif [ "$(uname)" = Darwin ]; then echo\nelse\n  {LINK}\nfi\n',
        f'make\ncase "${{target_platform}}" in\n  osx-*|win-*) ;;\n  *)\n    {LINK}\n    ;;\nesac\n',
        f"make\nif [[ $target_platform != osx-* || $megabuild == true ]]\nthen\n  {LINK}\nfi\n",
    ],
)
def test_unbundling_under_some_variants(script, tmp_path):
    files = {"meta.yaml": HEAD, "build.sh": 'source "$RECIPE_DIR/inner.sh"\n', "inner.sh": script, "bld.bat": "nmake\n"}
    folder = feedstock(tmp_path, files, megabuild=("true", "false", "false"))
    assert hints(folder) == {"partial-unbundling": (LINK, "osx-arm64")}


def test_a_batch_branch_of_another_python_is_left_out(tmp_path):
    batch = f'if "%PY_VER%"=="3.9" (\n  pip install {WHEEL}#old\n) else (\n  pip install ^\n {WHEEL}\n)\n'
    folder = feedstock(tmp_path, {"meta.yaml": HEAD, "bld.bat": batch})
    assert hints(folder) == {"prebuilt-wheel": ("pip install ^", "win-64")}


def test_legitimate_patterns_are_quiet(tmp_path):
    meta = f"""{HEAD}
build:
  missing_dso_whitelist:
    - "*/libcuda.so*"
requirements:
  build:
    - {{{{ compiler('c') }}}}
    - libgomp  # [linux]
    - llvm-openmp
  host:
    - libgomp  # [linux]
    - llvm-openmp
    - libblas
    - numpy
  run_constrained:
    - libopenblas * openmp_*
test:
  imports:
    - toy
  commands:
    # - set KMP_DUPLICATE_LIB_OK=TRUE  # [win]
    - rm -r cache || true
    - python -c "import toy; import numpy"
    - python -c "import numpy, toy"
"""
    shell = f"""\
python -m build --wheel  # export KMP_DUPLICATE_LIB_OK=TRUE
unset KMP_DUPLICATE_LIB_OK
pip install dist/*.whl https://example.org/pure-1.0-py3-none-any.whl
# pip install {WHEEL}
if [[ "$target_platform" == osx-* ]]; then rm "$SP_DIR/toy/libomp.dylib"; rm $PREFIX/lib/libopenblas*; fi
"""
    batch = f"REM pip install {WHEEL}\n:: set KMP_DUPLICATE_LIB_OK=TRUE\npip install dist\\toy.whl\n"
    assert hints(feedstock(tmp_path, {"meta.yaml": meta, "build.sh": shell, "bld.bat": batch})) == {}


def test_a_declared_repack_is_quiet(tmp_path):
    meta = f"{HEAD}source:\n  url: {WHEEL}\nbuild:\n  binary_relocation: false\nrequirements:\n  build:\n  - libgomp\n"
    assert hints(feedstock(tmp_path, {"meta.yaml": meta})) == {}


@pytest.mark.parametrize(
    ("mode", "untested"),
    [("all", set()), ("native_and_emulated", {"osx-arm64"}), ("native", {"osx-arm64", "linux-aarch64"})],
)
def test_cross_builds_without_tests(mode, untested, tmp_path):
    forge = (
        f"build_platform:\n  linux_aarch64: linux_64\n  osx_arm64: osx_64\n  linux_ppc64le: linux_64\ntest: {mode}\n"
    )
    files = {"meta.yaml": HEAD, "build.sh": "make\n", "conda-forge.yml": forge}
    found = report("hook", "run", feedstock(tmp_path, files, ("linux-64", "linux-aarch64", "osx-arm64")))["findings"]
    assert {one["group"] for one in found} == untested
    assert all(one["location"]["file"] == "conda-forge.yml" for one in found)


@pytest.mark.parametrize(
    ("other", "keys", "where"),
    [
        ("intel-openmp  # [linux]", {}, "linux-64"),
        ("mkl-devel", {"mkl": "2023"}, "win-64"),
        ("mkl-devel", {"mkl": "2025"}, None),
        ("zlib", {"c_compiler": ("gcc", "clang", "vs2017")}, "win-64"),
    ],
)
def test_two_providers(other, keys, where, tmp_path):
    meta = HEAD + EXTENSION.replace("numpy", other)
    expected = {"two-openmp-providers": ("- llvm-openmp", where)} if where else {}
    assert hints(feedstock(tmp_path, {"meta.yaml": meta}, **keys)) == expected


def test_bare_imports(tmp_path):
    folder = feedstock(tmp_path, {"meta.yaml": HEAD + EXTENSION}, ["osx-arm64"])
    assert hints(folder) == {"single-import-order": ("- toy", "osx-arm64")}


def test_zipped_keys_vary_together(tmp_path):
    variant = "target_platform:\n- linux-64\na:\n- x\n- y\nb:\n- x\n- y\n"
    meta = HEAD + "requirements:\n  build:\n    - libgomp  # [a != b]\n"
    for zipped, expected in (("", 1), ("zip_keys:\n- - a\n  - b\n", 0)):
        files = {"meta.yaml": meta, ".ci_support/linux_64_.yaml": variant + zipped, ".ci_support/clobber_x.yaml": "["}
        assert len(hints(feedstock(tmp_path, files, ()))) == expected


def test_an_activation_script_that_sets_the_override(tmp_path):
    files = {
        "meta.yaml": HEAD,
        "build.sh": 'cp "$RECIPE_DIR"/scripts/*activate.sh "$PREFIX/etc/conda/activate.d"\n',
        "recipe/scripts/activate.sh": "export KMP_DUPLICATE_LIB_OK=1\n",
        "recipe/scripts/deactivate.sh": "unset KMP_DUPLICATE_LIB_OK\n",
    }
    expected = {"duplicate-lib-ok": ("export KMP_DUPLICATE_LIB_OK=1", "linux-64, osx-arm64")}
    assert hints(feedstock(tmp_path, files)) == expected
