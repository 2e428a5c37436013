"""Names and modules that one package imports from another. CPython gives each expected result."""

import subprocess
import sys
import zipfile

import pytest

import libclash
from helpers import native
from helpers.packages import wheel
from libclash.engine.imports import plain

pytestmark = pytest.mark.quick

FROM_DEP = "from dep import old"
FAILS = {
    "a name that is gone": (FROM_DEP, "def new(): pass", "missing-name"),
    "one that no star import brings": (FROM_DEP, "from .parts import *", "missing-name"),
    "one for type checkers": (
        FROM_DEP,
        "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n old = 1",
        "missing-name",
    ),
    "one for an older Python": (FROM_DEP, "import sys\nif sys.version_info < (3, 8):\n old = 1", "missing-name"),
    "one that is deleted": (FROM_DEP, "old = 1\ndel old", "missing-name"),
    "one that a list made by dir() lacks": (
        FROM_DEP,
        "from .wrapped import *\nfrom . import wrapped\n__all__ = wrapped.__all__\ndel api",
        "missing-name",
    ),
    "after a template with any field": (
        f"'{{function}}{{template}}'.format(function=1, template=2)\n{FROM_DEP}",
        "",
        "missing-name",
    ),
    "one for type checkers, beside a guarded import": (
        FROM_DEP,
        "import typing\ntry:\n import json\nexcept ImportError:\n pass\nif typing.TYPE_CHECKING:\n old = 1",
        "missing-name",
    ),
    "one that __all__ leaves out": (FROM_DEP, "from .listed import *", "missing-name"),
    "one of a module that only reads globals()": (FROM_DEP, "__all__ = [name for name in globals()]", "missing-name"),
    "one that only a relative has, which fills itself": (
        "import dep.filled\nfrom dep.parts import old",
        "",
        "missing-name",
    ),
    "behind a helper that rewords the error": (
        f"def fail(error): raise ImportError(error)\ntry:\n {FROM_DEP}\nexcept ImportError as error:\n fail(error)",
        "",
        "missing-name",
    ),
    "a version": ("from dep import __version__", "", "missing-name"),
    "in a context that swallows nothing": (
        f"import contextlib, threading\nwith contextlib.nullcontext(), threading.Lock():\n {FROM_DEP}",
        "",
        "missing-name",
    ),
    "a refusal beside a switch": ("import os\nDEBUG = os.getenv('DEBUG')\nraise ImportError", "", "refused-import"),
    "what a switch turns on": (
        "import os\nos.environ['PKG_OLD'] = '1'\nimport dep",
        "import os\nif os.getenv('PKG_OLD'):\n import pkg.old",
        "missing-name",
    ),
    "a submodule": ("import dep.old", "", "missing-name"),
    "a name of a submodule": ("from dep.parts import old", "", "missing-name"),
    "in a class body": (f"class C:\n {FROM_DEP}", "", "missing-name"),
    "in a function that is called": (f"def f():\n {FROM_DEP}\nf()", "", "missing-name"),
    "in the fallback too": (f"try:\n from dep import older\nexcept ImportError:\n {FROM_DEP}", "", "missing-name"),
    "under another error's guard": (f"try:\n {FROM_DEP}\nexcept KeyError:\n pass", "", "missing-name"),
    "a refusal of the version": (
        "import dep\ndef check():\n if dep.VERSION >= (2, 0):\n  raise ImportError('too new')\ncheck()",
        "VERSION = (2, 1)",
        "refused-import",
    ),
}
WORKS = {
    "a star import": ("from dep import other", "from .parts import *"),
    "a list made by dir()": ("from dep import other", "from .wrapped import *"),
    "globals()": (FROM_DEP, "for name in ['old']:\n globals()[name] = 1"),
    "__getattr__": (FROM_DEP, "def __getattr__(name): return 1"),
    "exec": (FROM_DEP, "exec('old = 1')"),
    "its own module object": (FROM_DEP, "import sys\nsetattr(sys.modules[__name__], 'o' + str(input)[:0] + 'ld', 1)"),
    "a global in a function": (f"import dep\ndep.start()\n{FROM_DEP}", "def start():\n global old\n old = 1"),
    "a patch by the importer": (f"import dep\ndep.old = 1\n{FROM_DEP}", ""),
    "an alias in sys.modules": ("import dep.old", "import sys\nfrom . import parts\nsys.modules['dep.old'] = parts"),
    "a guard": (f"try:\n {FROM_DEP}\nexcept ImportError:\n from dep.parts import other", ""),
    "a name that only a handler binds": (FROM_DEP, "try:\n from . import absent\nexcept ImportError:\n old = 1"),
    "a test that is not known": (f"import dep\nif hasattr(dep, 'old'):\n {FROM_DEP}", ""),
    "another module's flag": (
        "import dep\nif dep.HAS_PART:\n import dep.absent",
        "try:\n from . import absent\n HAS_PART = True\nexcept ImportError:\n HAS_PART = False",
    ),
    "a marker that an open package lacks": (
        "import dep",
        "names = globals()\ntry:\n from . import _gpu\nexcept ImportError:\n pass\nelse:\n import dep.absent",
    ),
    "a vendored copy": (
        "import os, sys\nsys.path.insert(0, os.path.dirname(__file__) + '/vendor')\nfrom dep.parts import old",
        "",
    ),
    "a second try that is not known to be made": (
        "import random\ntry:\n from dep import old\nexcept ImportError:\n pass\n"
        "if random.random() > 2:\n from dep import old",
        "",
    ),
    "a switch that the importer sets": (
        "import os\nos.environ.update(DEP_NEW='1')\nimport dep.choosing",
        "FAST = True",
    ),
    "a switch that the module sets for itself": (
        "import dep",
        "import os\nif 'DEP_ONCE' in os.environ:\n import pkg.old\nos.environ['DEP_ONCE'] = '1'\nimport json",
    ),
    "a name behind such a switch": (
        f"import os\nos.environ['DEP_OLD'] = '1'\n{FROM_DEP}",
        "import os\nif os.getenv('DEP_OLD'):\n old = 1",
    ),
    "a variable that the importer sets": ("import dep\ndep.FAST = False\nimport dep.choosing", "FAST = True"),
    "a package's own exception": (
        "from dep import Refusal\ntry:\n import dep.refusing\nexcept Refusal:\n pass",
        "class Refusal(Exception): pass",
    ),
    "an exception with two bases": (
        "try:\n import dep.refusing\nexcept ImportError:\n pass",
        "class Refusal(RuntimeError, ImportError): pass",
    ),
    "a registry that others fill": (
        "known = []\nclass Base:\n def __init_subclass__(cls): known.append(cls)\nclass One(Base): pass\nassert known",
        "",
    ),
    "a test for Windows by a name": (f"try:\n WindowsError\nexcept NameError:\n pass\nelse:\n {FROM_DEP}", ""),
    "a test for Windows by an attribute": (
        f"import os\ntry:\n os.add_dll_directory\nexcept AttributeError:\n pass\nelse:\n {FROM_DEP}",
        "",
    ),
    "a test for a GPU's driver": (
        f"import ctypes\ntry:\n ctypes.CDLL('libnvidia-none.so.1')\nexcept OSError:\n pass\nelse:\n {FROM_DEP}",
        "",
    ),
    "the interpreter's own files": ("import os, sys\nassert os.path.isfile(sys.executable)", ""),
    "a folder that it makes": (
        "import os\nos.mkdir(__path__[0] + '/new')\nassert os.path.isdir(__path__[0] + '/new')",
        "",
    ),
    "a stand-in": (
        "import sys\nsys.modules['dep.refusing'] = sys\nimport dep.refusing",
        "class Refusal(OSError): pass",
    ),
    "aliases in one call": ("import sys\nsys.modules.update({'dep.old': sys})\nimport dep.old", ""),
    "a plugin's folder": ("import dep\ndep.__path__.append(__path__[0] + '/vendor')\nimport dep.dep", ""),
    "a decorator that adds a name": (FROM_DEP, "def twin(f):\n f.__globals__['old'] = f\n@twin\ndef new(): pass"),
    "an assignment in a comprehension": (FROM_DEP, "[old := each for each in [1]]"),
    "a generator that never runs": ("later = (__import__(name) for name in ['dep.old'])", ""),
    "a return in finally": (f"def f():\n try:\n  {FROM_DEP}\n finally:\n  return\nf()", ""),
    "a method that a later base replaces": (
        f"class A:\n def f(self):\n  {FROM_DEP}\nclass B(A): pass\nclass C(A):\n def f(self): import os\n"
        "class D(B, C): pass\nD().f()",
        "",
    ),
    "globals() with a computed key": (FROM_DEP, "for name in ['_old']:\n globals()[name[1:]] = 1"),
    "a switch that is taken away": (
        f"import os\nos.environ['PKG_ON'] = '1'\ndel os.environ['PKG_ON']\nif 'PKG_ON' in os.environ:\n {FROM_DEP}",
        "",
    ),
    "a switch that is set after its test": ("import dep\nassert dep.FAST\nimport dep.slowing", "FAST = True"),
    "a driver under either of two names": (
        "import ctypes\ndef has():\n for name in ('libnvidia-a.so', 'libnvidia-b.so'):\n  try:\n"
        f"   ctypes.CDLL(name)\n   return True\n  except OSError:\n   pass\nif has():\n {FROM_DEP}",
        "",
    ),
    "a dictionary that exec fills": ("about = {'a': 1}\nexec('b = 2', about)\nassert 'b' in about", ""),
    "a placeholder for a submodule": ("import dep", "parts = None\nimport dep.parts\nassert parts"),
    "a switch that users set": ("import os\nif os.getenv('PKG_OFF'):\n raise ImportError", ""),
}


def judged(tmp_path, source, dependency):
    """Return whether the import really works, and the rules of the errors and warnings."""
    vendored = {"pkg/vendor/dep/__init__.py": "", "pkg/vendor/dep/parts.py": "old = 1"}
    parts = {
        "dep/parts.py": "other = 1",
        "dep/filled.py": "import sys\nold = 1\nsys.modules[__name__].__dict__['new'] = 1",
        "dep/slowing.py": "import dep\ndep.FAST = False",
        "dep/refusing.py": "from . import Refusal\nraise Refusal",
        "dep/choosing.py": "import dep, os\nif dep.FAST and not os.getenv('DEP_NEW'):\n import pkg.old",
        "dep/listed.py": "__all__ = ['other']\nother = old = 1",
        "dep/api.py": "from .listed import *\n__all__ = [name for name in dir() if name[0] != '_']",
        "dep/wrapped.py": "from . import api\n__all__ = api.__all__\nfor name in __all__:\n vars()[name] = 1",
    }
    wheels = [
        wheel(tmp_path, "pkg", {"pkg/__init__.py": source, **vendored}, "py3-none-any", requires=["dep"]),
        wheel(tmp_path, "dep", {"dep/__init__.py": dependency, **parts}, "py3-none-any"),
    ]
    for path in wheels:
        with zipfile.ZipFile(path) as archive:
            archive.extractall(tmp_path / "site")
    real = subprocess.run([sys.executable, "-SE", "-c", "import pkg"], cwd=tmp_path / "site", capture_output=True)
    report = libclash.check(wheels, orders="pkg")
    alarms = [finding.rule for finding in report.findings if finding.severity != "note"]
    assert (report.orders[0].verdict == "fails") is (not report.passed) is bool(alarms)
    return real.returncode == 0, alarms


@pytest.mark.parametrize("case", FAILS)
def test_what_really_fails_is_an_error(tmp_path, case):
    source, dependency, rule = FAILS[case]
    assert judged(tmp_path, source, dependency) == (False, [rule])


@pytest.mark.parametrize("case", WORKS)
def test_what_really_works_is_quiet(tmp_path, case):
    assert judged(tmp_path, *WORKS[case]) == (True, [])


@pytest.mark.parametrize(("python", "passes"), [("3.11", True), ("3.12", False)])
@pytest.mark.parametrize("module", ["imp", "pkg_resources"])
def test_a_solved_set_has_the_standard_library_and_the_venv_of_its_python(empty_index, module, python, passes):
    empty_index.wheel("pkg", files={"pkg/__init__.py": f"import {module}"})
    assert libclash.check(pip="pkg", index_url=empty_index.url, python=python).passed is passes


def test_the_table_has_this_pythons_standard_library():
    from libclash.knowledge import standard_library
    from libclash.model.platforms import OS

    listed = set().union(*(standard_library.modules_of(sys.version_info[:2], system) for system in OS))
    assert sys.stdlib_module_names - listed == set()


def test_a_library_of_the_machine(tmp_path):
    source = "import ctypes.util\nif not ctypes.util.find_library({!r}):\n raise ImportError"

    def alarms(name):
        path = wheel(tmp_path / name, "pkg", {"pkg.py": source.format(name)}, "py3-none-any")
        report = libclash.check(path, orders="pkg", platform="linux-64")
        return [(finding.id, finding.severity) for finding in report.findings]

    assert alarms("notthere") == [("missing-library:pkg:libnotthere", "warning")]
    assert alarms("m") == []


@pytest.mark.parametrize(("module", "passes"), [("pkg", False), ("pkgd", True)])
def test_only_the_main_module_must_do_without_extras(empty_index, module, passes):
    empty_index.wheel("pkg", files={"pkg/__init__.py": "", f"{module}/__init__.py": "import server_library"})
    assert libclash.check(pip="pkg", index_url=empty_index.url).passed is passes
    assert not libclash.check(pip="pkg", index_url=empty_index.url, orders=module).passed


@pytest.mark.parametrize(("absent", "verdict"), [("retired", "ok"), ("_speedups", "unknown")])
def test_an_absent_module_in_a_branch_that_may_be_dead(tmp_path, absent, verdict):
    files = {
        "pkg/__init__.py": f"import random\nfrom . import _core\nif random.random() > 2:\n from .{absent} import x",
        "pkg/_core.so": native.elf(tmp_path / "core", "void PyInit__core(void) {}"),
    }
    report = libclash.check(wheel(tmp_path, "pkg", files, "cp311-cp311-manylinux_2_28_x86_64"))
    assert [order.verdict for order in report.orders] == [verdict]


def test_a_compiled_main_module_is_the_main_module(tmp_path, empty_index):
    files = {
        "pkg/__init__.py": "",
        "pkg/__init__.cpython-311-x86_64-linux-gnu.so": native.elf(tmp_path / "core", "void PyInit_pkg(void) {}"),
        "pkgd/__init__.py": "import server_library",
    }
    empty_index.wheel("pkg", files=files, tag="cp311-cp311-manylinux_2_28_x86_64")
    assert libclash.check(pip="pkg", index_url=empty_index.url, platform="linux-64", python="3.11").passed


PRELOAD_AND_RETRY = """
try:
    from pkg import _core
except ImportError:
    import ctypes, os, re
    here = os.path.dirname(__file__)
    bundled = next(filter(lambda name: re.match("libx", name), sorted(os.listdir(here))), None)
    if not bundled:
        raise FileNotFoundError
    ctypes.CDLL(os.path.join(here, bundled))
    from pkg import _core
"""


@pytest.mark.parametrize(
    ("others", "verdict"), [(("libx.so", "libx.so.2.1"), "ok"), (("liby.so", "libz.so"), "unknown")]
)
def test_an_import_that_is_tried_again_after_an_unknown_load(tmp_path, others, verdict):
    library = native.elf(tmp_path / "libx.so.2", "void x(void) {}", soname="libx.so.2")
    core = native.elf(tmp_path / "core", "void x(void); void PyInit__core(void) { x(); }", needs=[library])
    files = {"pkg/__init__.py": PRELOAD_AND_RETRY, "pkg/_core.so": core, "pkg/libx.so.2": library}
    for name in others:
        files[f"pkg/{name}"] = library if name.startswith("libx") else native.elf(tmp_path / name, "", soname=name)
    report = libclash.check(wheel(tmp_path, "pkg", files, "cp311-cp311-manylinux_2_28_x86_64"))
    assert report.passed
    assert [order.verdict for order in report.orders] == [verdict]
    assert bool(report.findings) is (verdict == "unknown")


def test_a_function_that_was_made_a_decorator_waits_for_the_call(tmp_path):
    source = """
def decorator(caller):
    return lambda function: lambda: caller(function)
@decorator
def with_plots(function):
    from . import _plots
@with_plots
def draw(): pass
"""
    files = {"pkg/__init__.py": source, "pkg/_plots.so": native.elf(tmp_path / "core", "void PyInit__plots(void) {}")}
    (order,) = libclash.check(wheel(tmp_path, "pkg", files, "cp311-cp311-manylinux_2_28_x86_64")).orders
    assert not any("_plots" in path for path in order.loaded)


def test_a_fault_of_the_evaluator_costs_one_statement(tmp_path, monkeypatch):
    monkeypatch.setattr(plain, "method", None)
    package = wheel(tmp_path, "pkg", {"pkg/__init__.py": "'a'.upper()\nimport pkg.absent"}, "py3-none-any")
    report = libclash.check(package, orders="pkg")
    assert [finding.rule for finding in report.findings] == ["missing-module"]
    (skipped,) = report.skipped
    assert skipped.what.endswith("pkg/__init__.py:1")
    assert "TypeError" in skipped.why


def test_of_several_builds_that_a_flag_chooses_among_one_is_loaded(tmp_path):
    source = """import random
loaded = False
if random.random() > 0.5:
    from . import fast
    loaded = True
if random.random() > 0.5 and not loaded:
    from . import medium
    loaded = True
if not loaded:
    from . import plain
"""
    files = {"pkg/__init__.py": source}
    for name in ("fast", "medium", "plain"):
        files[f"pkg/{name}.so"] = native.elf(tmp_path / name, f"void PyInit_{name}(void) {{}}", "-nostdlib")
    (order,) = libclash.check(wheel(tmp_path, "pkg", files), orders="pkg").orders
    assert [path.rpartition("/")[2] for path in order.loaded if "/pkg/" in path] == ["fast.so"]
