"""`hook run`: its settings, built packages, and bad or hostile feedstocks."""

import pytest

from helpers import native, packages
from helpers.command import findings, libclash, report
from helpers.feedstock import HEAD, feedstock, hints
from libclash.packages.recipes import reading
from libclash.packages.recipes.folder import RecipeError, locate

RISKY = {"meta.yaml": HEAD, "build.sh": "make\nexport KMP_DUPLICATE_LIB_OK=TRUE\n"}
FOUND = {"duplicate-lib-ok": ("export KMP_DUPLICATE_LIB_OK=TRUE", "linux-64, osx-arm64")}


def test_policy(tmp_path):
    folder = feedstock(tmp_path, RISKY)
    assert findings(report("hook", "run", folder / "recipe", exits=0)) == [("duplicate-lib-ok", "warning")]
    report("hook", "run", folder, "--fail-on", "warning", exits=1)
    settings = 'fail-on = "note"\n[[exempt]]\nrule = "duplicate-lib-ok"\npath = "build.sh"\nreason = "Known"\n'
    (folder / "recipe/libclash.toml").write_text(settings)
    assert report("hook", "run", folder, exits=0)["findings"] == []
    assert report("hook", "run", folder, "--strict", exits=1)["skipped"][0]["what"] == "the built packages"


def test_built_packages_are_checked_and_downloads_are_not(tmp_path):
    folder = feedstock(tmp_path / "feedstock", {"meta.yaml": HEAD, "libclash.toml": 'pip = ["no-such-package"]\n'})
    runtime = native.macho(tmp_path / "libomp.dylib", "void __kmpc_fork_call(void) {}")
    for root, name in (("build_artifacts/pkg_cache", "cached"), ("../elsewhere/osx-arm64", "other")):
        packages.conda_package(folder / root, name, {"lib/x/libomp.dylib": runtime}, "osx-arm64")
    shared = {"CONDA_BLD_PATH": str(tmp_path / "elsewhere")}
    assert report("hook", "run", folder, env=shared, exits=0)["findings"] == []
    assert findings(report("hook", "run", folder, "--artifacts", tmp_path / "elsewhere")) == [
        ("bundled-runtime", "error")
    ]
    assert "no conda package" in libclash("hook", "run", folder, "--artifacts", folder).stderr

    packages.conda_package(folder / "build_artifacts/osx-arm64", "toy", {"lib/x/libomp.dylib": runtime}, "osx-arm64")
    (finding,) = report("hook", "run", folder, exits=1)["findings"]
    assert (finding["rule"], finding["location"]) == ("bundled-runtime", {"file": "recipe/meta.yaml", "line": 2})


def test_a_recipe_without_a_feedstock(tmp_path):
    document = report("hook", "run", feedstock(tmp_path, RISKY, ()) / "recipe")
    assert document["findings"][0]["location"] == {"file": "build.sh", "line": 2}
    assert "no .ci_support" in document["skipped"][0]["why"]


def test_files_saved_on_windows(tmp_path):
    for path in [one for one in feedstock(tmp_path, RISKY).rglob("*") if one.is_file()]:
        path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert hints(tmp_path) == FOUND


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("README", "", "is not a feedstock"),
        ("meta.yaml", "", "neither a `package` nor"),
        ("meta.yaml", HEAD + "{% if %}\n", "recipe/meta.yaml:4 cannot be rendered"),
        ("meta.yaml", HEAD + "a: b: c\n", "recipe/meta.yaml:4 is not valid YAML"),
        ("meta.yaml", HEAD + "a: b  # [linux and]\n", "recipe/meta.yaml:4: cannot work out the selector"),
        ("meta.yaml", HEAD + "{% include '../conda-forge.yml' %}\n", "cannot be rendered"),
        ("meta.yaml", HEAD + "a: {{ 'x' * 2 ** 31 }}\n", "MemoryError"),
        ("recipe.yaml", "- a\n", "is not a YAML mapping"),
        ("recipe.yaml", HEAD + "a: &a [*a]\n", "nested too deeply"),
        ("recipe.yaml", HEAD + "a: ${{ 1 | nonsense }}\n", "recipe/recipe.yaml:4 cannot be rendered"),
    ],
)
def test_a_recipe_that_cannot_be_read_is_no_pass(name, text, cause, tmp_path):
    done = libclash("hook", "run", feedstock(tmp_path, {name: text}))
    assert done.returncode == 2
    assert cause in done.stderr


def test_a_variant_that_cannot_be_read_is_listed(tmp_path):
    files = RISKY | {"meta.yaml": HEAD + "a: b: c  # [win]\n", ".ci_support/osx_64_.yaml": "a: [\n"}
    document = report("hook", "run", feedstock(tmp_path, files))
    assert [one["what"] for one in document["skipped"][:2]] == ["the variant osx_64_", "the variant win_64_2"]
    assert findings(document) == [("duplicate-lib-ok", "warning")]


def test_no_recipe_code_runs(tmp_path):
    mark = tmp_path / "ran"
    code = f"open({str(mark)!r}, 'w')"
    escape = f"cycler.__init__.__globals__['__builtins__'].open({str(mark)!r}, 'w')"
    files = {
        "setup.py": code,
        "./ruamel.py": code,
        "./pickle.py": code,
        "build.sh": f"if [[ $(touch {mark}) ]]; then :; fi",
    }
    tails = [f"a: {{{{ {escape} }}}}", f"a: b  # [{code}]", f"a: !!python/object/apply:os.mkdir [{mark}]"]
    for tail in [*tails, "a: {{ load_setup_py_data(from_recipe_dir=True) }}"]:
        folder = feedstock(tmp_path / "feedstock", files | {"meta.yaml": HEAD + tail})
        libclash("hook", "run", cwd=folder, env={"PYTHONSAFEPATH": "1"})
        assert not mark.exists()


def test_nothing_outside_reaches_the_report(tmp_path):
    (tmp_path / "outside.sh").write_text(RISKY["build.sh"])
    meta = HEAD.replace("toy", "toy{{ environ.get('HIDDEN', '') }}{{ HIDDEN }}") + "test:\n  commands: pytest || true"
    folder = feedstock(tmp_path / "feedstock", {"meta.yaml": meta})
    (folder / "recipe/build.sh").symlink_to(tmp_path / "outside.sh")
    document = report("hook", "run", folder, env={"HIDDEN": "-secret"})
    assert [one["id"] for one in document["findings"]] == ["swallowed-test-failure:toy"]
    assert "leads out of the feedstock" in document["skipped"][0]["why"]


def test_an_endless_template_is_stopped(tmp_path):
    loops = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
    with pytest.raises(RecipeError, match="still being rendered"):
        reading.read(locate(feedstock(tmp_path, {"meta.yaml": HEAD + loops})), seconds=1)
