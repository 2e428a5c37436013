"""What is imported below the top level, and what it means when that fails."""

import sysconfig

import pytest

from helpers import native, packages, real
from helpers.command import findings, libclash, report
from helpers.smoke import extension, package_wheel

SEGFAULT = "import ctypes; ctypes.string_at(0)"


def failures(document):
    return {",".join(run["imports"]): run["outcome"] for run in document["runs"] if run["outcome"] != "passed"}


def test_public_modules_and_every_extension_are_imported(tmp_path):
    files = {
        "api.py": "",
        "sub/__init__.py": "",
        "sub/deeper.py": "1 / 0",
        "sub/_fast.so": extension(tmp_path, "_fast"),
        "sub/libplain.so": native.elf(tmp_path / "libplain.so"),
        "_private.py": "1 / 0",
    }
    (run,) = report("smoke", package_wheel(tmp_path, files), exits=0)["runs"]
    assert (run["imports"], run["modules"]) == (["demo"], ["demo.api", "demo.sub", "demo.sub._fast"])


def test_it_goes_on_after_a_crash_and_names_each_cause_once(tmp_path):
    files = {
        "a.py": SEGFAULT,
        "b.py": "from os.path import gone",
        "c.py": "from . import b",
        "d.py": "",
        "e/__init__.py": "",
        "e/_core.so": extension(tmp_path, "_core", "*(volatile int *)0 = 1;"),
    }
    document = report("gate", package_wheel(tmp_path, files), exits=1)
    assert failures(document) == {"demo.a": "crashed", "demo.b": "error", "demo.e._core": "crashed"}
    assert document["runs"][0]["modules"] == ["demo.d", "demo.e"]


def test_a_spare_build_for_a_newer_processor_is_skipped_and_no_other_crash_is(tmp_path):
    illegal = 'asm("ud2");'
    files = {
        "wrap_avx512.py": "from . import _core_avx512",
        "_core_avx512.so": extension(tmp_path, "_core_avx512", illegal),
        "_core_avx2.so": extension(tmp_path, "_core_avx2", "*(volatile int *)0 = 1;"),
        "_native.so": extension(tmp_path, "_native", illegal),
    }
    document = report("smoke", package_wheel(tmp_path, files), exits=1)
    assert failures(document) == {"demo._core_avx2": "crashed", "demo._native": "crashed"}
    assert [item["why"] for item in document["skipped"] if "optional" in item["what"]] == [
        "demo.wrap_avx512, demo._core_avx512 want a newer processor"
    ]


def test_a_module_that_spoils_the_exit_is_found(tmp_path):
    files = {"a.py": "", "b.py": "import atexit, os; atexit.register(os.abort)", "c.py": "", "d.py": ""}
    assert failures(report("smoke", package_wheel(tmp_path, files), exits=1)) == {"demo.b": "crashed"}


def test_a_module_that_fails_only_after_another_is_no_failure(tmp_path):
    files = {"a.py": "import os; del os.getlogin", "b.py": "from os import getlogin"}
    assert report("smoke", package_wheel(tmp_path, files), exits=0)["runs"][0]["modules"] == ["demo.a", "demo.b"]


def test_tests_and_scripts_never_run_and_no_file_is_left(tmp_path):
    mark = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    names = ["__main__.py", "tests/__init__.py", "test_all.py", "conftest.py", "setup.py", "scripts/__init__.py"]
    files = dict.fromkeys(names, mark) | {"tool.py": f"{mark}def main(): pass\nmain()", "log.py": "open('log', 'w')"}
    report("smoke", package_wheel(tmp_path, files), exits=0, cwd=tmp_path)
    assert not (tmp_path / "ran").exists()
    assert not (tmp_path / "log").exists()


def test_what_wants_another_machine_or_an_extra_is_skipped_with_the_reason(tmp_path):
    def needing(name, library):
        needed = native.elf(tmp_path / library, soname=library)
        return extension(tmp_path, name, needs=[needed])

    files = {
        "__init__.py": "def fast():\n    try:\n        from . import _quick\n    except ImportError:\n        pass",
        "plots.py": "try:\n    import yaml\nexcept ImportError:\n    raise RuntimeError('no plots')",
        "registry.py": "import winreg",
        "_moves.py": "",
        "zones.py": "from ._moves import winreg",
        "console.py": "from ctypes import windll",
        "viewer.py": "raise RuntimeError('cannot connect to a display')",
        "_device.so": needing("_device", "libcudart.so.99"),
        "_quick.so": needing("_quick", "libquick.so.1"),
    }
    wheel = package_wheel(tmp_path, files, requires=['PyYAML; extra == "config"'])
    document = report("smoke", wheel, "--strict", "--fail-on", "warning", exits=0)
    assert document["skipped"][0]["why"].split("; ") == [
        "demo.console, demo.registry, demo.zones want another platform",
        "demo.plots wants the extra demo[config]",
        "demo.viewer wants a display",
        "demo._device wants a GPU",
        "demo._quick wants the optional libquick.so.1",
    ]


def test_the_late_effects_of_an_absent_extra_are_skipped(tmp_path):
    asks_from_c = """extern void *PyExc_ImportError, *PyImport_ImportModule(char *), PyErr_SetString(void *, char *);
        if (!PyImport_ImportModule("plotting")) { PyErr_SetString(PyExc_ImportError, "no"); return 0; }"""
    files = {
        "_compat.py": "try:\n import plotting\nexcept ImportError:\n plotting = None\nelse:\n Axes = 1",
        "a.py": "from ._compat import plotting\nclass Plot(plotting.Axes): pass",
        "b.py": "from ._compat import Axes",
        "c.py": "try:\n from plotting import Axes\nexcept ImportError:\n pass\nclass Plot(Axes): pass",
        "d.py": "import importlib.metadata\nimportlib.metadata.version('plotting')",
        "e.py": "raise RuntimeError('run pip install demo[plots]')",
        "_f.so": extension(tmp_path, "_f", asks_from_c),
        "broken.py": "from . import _compat\nmistyped",
    }
    document = report("smoke", package_wheel(tmp_path, files, requires=['plotting; extra == "plots"']), exits=1)
    assert failures(document) == {"demo.broken": "error"}
    assert not document.get("findings")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import ctypes; ctypes.CDLL('kernel32.dll')", "skipped"),
        ("import subprocess; subprocess.STARTUPINFO", "skipped"),
        ("import os; print('could not connect to display', flush=True); os.abort()", "skipped"),
        ("import os; os.environ['DEMO_KEY']", "warning"),
        ("import sys; sys.argv[1]", "warning"),
        ("open('/etc/demo/absent.conf')", "warning"),
        ("import dep; dep.connect()", "warning"),
        ("try:\n import demo._core\nexcept ImportError:\n raise ImportError('it is gone')", "warning"),
        ("{}['key']", "failure"),
        ("open(__file__ + '.json')", "failure"),
        ("import ctypes; ctypes.CDLL('librocksdb.so.99')", "failure"),
        ("from dep import display", "failure"),
        ("raise ImportError('a newer dep is required')", "failure"),
        ("def setup(): 1 / 0\nsetup()", "failure"),
    ],
)
def test_what_a_lower_modules_error_means(tmp_path, source, expected):
    dep = packages.wheel(tmp_path, "dep", {"dep.py": "def connect(): raise ValueError('no login')"}, "py3-none-any")
    wheel = package_wheel(tmp_path, {"lower.py": source}, requires=["dep"])
    document = report("smoke", wheel, dep, exits=int(expected == "failure"))
    assert bool(document.get("findings")) is (expected == "warning")
    assert any("demo.lower" in item["why"] for item in document["skipped"]) is (expected == "skipped")


def test_a_module_is_optional_only_if_its_package_goes_on_without_it(tmp_path):
    needed = native.elf(tmp_path / "libgone.so.1", soname="libgone.so.1")
    files = {f"{name}.so": extension(tmp_path, name, needs=[needed]) for name in ("_spare", "_core")}
    files["__init__.py"] = (
        "import contextlib, sys\nwith contextlib.suppress(ImportError):\n from . import _spare\n"
        "if sys.version_info >= (4,):\n from . import future"
    )
    files["future.py"] = "syntax of python 4"
    files["api.py"] = "try:\n from . import _core\nexcept ImportError:\n raise ImportError('no core')"
    assert failures(report("smoke", package_wheel(tmp_path, files), exits=1)).keys() == {"demo._core"}


def test_files_that_the_package_loads_in_its_own_way_are_no_failures(tmp_path):
    """As cv2 does: it runs config.py with exec, and imports its extension once, as a top-level module."""
    loader = """
import importlib.util, os
here = os.path.dirname(__file__)
exec(open(os.path.join(here, "config.py")).read(), {"FOLDER": here})
native = importlib.util.module_from_spec(importlib.util.spec_from_file_location("_once", here + "/_once.so"))
"""
    once = extension(tmp_path, "_once", "static int calls; if (calls++) return 0;")
    report("smoke", package_wheel(tmp_path, {"__init__.py": loader, "config.py": "FOLDER", "_once.so": once}), exits=0)
    report("smoke", package_wheel(tmp_path, {"config.py": "FOLDER"}), exits=1)


def test_a_missing_library_fails(tmp_path):
    needed = native.elf(tmp_path / "libgone.so.1", soname="libgone.so.1")
    files = {
        "_core.so": extension(tmp_path, "_core", needs=[needed]),
        "z.py": "raise OSError('no zbar shared library')",
    }
    assert failures(report("smoke", package_wheel(tmp_path, files), exits=1)).keys() == {"demo._core", "demo.z"}


def test_a_requirement_that_refuses_or_is_refused_fails(tmp_path):
    dep = packages.wheel(tmp_path, "dep", {"dep.py": "raise RuntimeError('no')"}, "py3-none-any")
    files = {"a.py": "import dep", "b.py": "raise ImportError('this requires dep>=2')"}
    files["c.py"] = "raise ImportError('this requires other>=2')"
    document = report("smoke", package_wheel(tmp_path, files, requires=["dep"]), dep, exits=1)
    assert failures(document).keys() == {"dep", "demo.a", "demo.b"}


def test_an_undeclared_project_is_a_warning_below_the_top_level_and_a_failure_at_it(tmp_path):
    wheel = package_wheel(tmp_path, {"plots.py": "import plotting", "old.py": "raise ValueError('moved')"})
    assert findings(report("smoke", wheel, exits=0)) == [
        ("doubtful-import", "warning"),
        ("undeclared-import", "warning"),
    ]
    report("gate", wheel, "--fail-on", "warning", exits=1)
    report("gate", wheel, "--fail-on", "warning", "--baseline", wheel, exits=0)
    report("smoke", package_wheel(tmp_path, {"__init__.py": "import plotting"}), exits=1)


def test_the_parts_of_a_namespace_package_are_its_lower_modules(tmp_path):
    files = {"space/core/__init__.py": "", "space/plots/__init__.py": "import plotting"}
    document = report("smoke", packages.wheel(tmp_path, "space", files, "py3-none-any"), exits=0)
    assert [run["imports"] for run in document["runs"]] == [["space.core"]]
    assert findings(document) == [("undeclared-import", "warning")]
    del files["space/core/__init__.py"]
    report("smoke", packages.wheel(tmp_path, "space", files, "py3-none-any"), exits=1)


def test_the_pure_packages_of_an_environment_are_imported_and_solve_is_offered(tmp_path):
    loose = packages.wheel(tmp_path, "protos", {"space/api/http.py": "import os; os.gone"}, "py3-none-any")
    wheels = package_wheel(tmp_path, {"api.py": "import os.gone"}, tag="py3-none-any"), loose
    venv = real.venv(*wheels, at=tmp_path / "venv")
    document = report("smoke", venv, exits=1)
    assert failures(document) == {"space.api.http": "error"}
    assert findings(document, "note") == [("undeclared-import", "note")]
    assert document["runs"][-1]["diagnosis"]["solve"] == f"libclash solve {venv} --smoke"


@pytest.mark.skipif("x86_64" not in sysconfig.get_platform(), reason="it sets a register of x86-64")
@pytest.mark.parametrize(("bits", "words"), [(0x8040, "flushes subnormal"), (0x2000, "direction of rounding")])
def test_a_change_of_the_floating_point_state_names_its_file(tmp_path, bits, words):
    change = f"__builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | {bits});"
    files = {
        "__init__.py": "from . import _fast, _plain",
        "_fast.so": extension(tmp_path, "_fast", change),
        "_plain.so": extension(tmp_path, "_plain"),
    }
    (finding,) = report("smoke", package_wheel(tmp_path, files), exits=0)["findings"]
    assert words in finding["message"]
    assert finding["files"] == ["lib/python3.11/site-packages/demo/_fast.so"]


def test_what_a_project_imports_is_an_order(empty_index, tmp_path):
    files = {"dep/__init__.py": "", "dep/a/__init__.py": "", "dep/a/b.py": SEGFAULT, "dep/a/c.py": "1 / 0"}
    empty_index.wheel("dep", files=files)
    project = tmp_path / "project"
    sources = {
        "src/app/__init__.py": "import os, app.own, absent\nfrom dep.a import b\ntry:\n  import dep.a.c\nfinally: 0",
        "tests/__init__.py": "import dep.a.c",
        "pyproject.toml": '[project]\nname = "app"\nversion = "1"\ndependencies = ["dep"]\n',
    }
    for name, text in sources.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    asked = project / "pyproject.toml", "--index-url", empty_index.url, "--platform", "linux-64", "--python", "3.11"
    assert failures(report("smoke", *asked, exits=1)) == {"dep.a.b": "crashed"}
    assert [order["imports"] for order in report("check", *asked)["orders"]] == [["dep.a.b"]]


def test_check_says_that_nothing_ran_and_offers_a_command_that_runs(tmp_path):
    wheel = package_wheel(tmp_path, {})
    offered = libclash("check", wheel).stdout.partition("nothing was run. To run it here: libclash ")[2]
    assert libclash(*offered.splitlines()[0].split()).returncode == 0
    foreign = libclash("check", package_wheel(tmp_path, {}, tag="cp311-cp311-macosx_11_0_arm64")).stdout
    assert "nothing was run.\n" in foreign
