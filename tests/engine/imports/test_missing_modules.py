"""A wheel that lacks what it imports, and the healthy ones that only look alike."""

import subprocess
import sys
import sysconfig
import textwrap
import zipfile

import pytest

import libclash
from helpers import real
from helpers.native import elf, macho, pe
from helpers.packages import wheel

LINUX = "cp311-cp311-manylinux_2_28_x86_64"
SITE = "lib/python3.11/site-packages"
CORE = "pkg/_core.cpython-311-x86_64-linux-gnu.so"
SEARCH = """
    import ctypes, os
    def find():
        here = os.path.dirname(__file__)
        found = [p for p in (os.path.join(here, d, "libpkg.so") for d in ("lib", "bin")) if os.path.isfile(p)]
        if not found:
            raise RuntimeError("no library")
        return found
    lib = ctypes.CDLL(find()[0])
"""
BACK_ENDS = """
    import importlib
    for name in ("_fast", "_core"):
        try:
            backend = importlib.import_module("." + name, __package__)
            break
        except ImportError:
            continue
    else:
        raise ImportError("no back end")
"""
FLAG = """
    import ctypes, os
    def load():
        loaded = False
        for path in [os.path.join(os.path.dirname(__file__), "lib", "libpkg.so")]:
            try:
                lib = ctypes.cdll.LoadLibrary(path)
                loaded = True
            except OSError:
                continue
        if not loaded:
            raise ValueError("it could not be loaded")
        return lib
    LIB = load()
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    gone = elf(folder / "libgone.so", soname="libgone.so")
    return {
        "core": elf(folder / "core", "void PyInit__core(void) {}"),
        "fast": elf(folder / "fast", "void PyInit__fast(void) {}"),
        "broken core": elf(folder / "broken-core", "void PyInit__core(void) {}", needs=[gone]),
        "broken fast": elf(folder / "broken-fast", "void PyInit__fast(void) {}", needs=[gone]),
        "library": elf(folder / "library"),
        "broken library": elf(folder / "broken-library", needs=[gone]),
        "registering": elf(folder / "r", "void PyImport_AddModule(); void PyInit__core() { PyImport_AddModule(); }"),
    }


def alarms(tmp_path, source, files=None, tag=LINUX, requires=()):
    files = {"pkg/__init__.py": textwrap.dedent(source)} | (files or {})
    report = libclash.check(wheel(tmp_path, "pkg", files, tag, requires=requires))
    return [(finding.id, str(finding.severity)) for finding in report.findings if finding.severity != "note"]


MISSING = [("missing-module:pkg:module", "error")]


@pytest.mark.parametrize(
    "source",
    [
        "from ._core import run",
        "from . import _core",
        "import pkg._core",
        "from . import _core\nsetattr(_core, 'name', 1)",
        "import importlib\nimportlib.import_module('._core', __package__)",
        "try:\n from ._core import run\nexcept ImportError as error:\n raise ImportError('rebuild it') from error",
        "try:\n from . import _core\nexcept ImportError:\n _core = None\nif _core is None:\n raise RuntimeError",
        "try:\n from ._fast import run\nexcept ImportError:\n from ._core import run",
        "import sys\ntry:\n from . import _core\nexcept ImportError as error:\n print(error)\n sys.exit(1)",
        "error = None\ntry:\n from . import _core\nexcept ImportError as e:\n error = e\nif error:\n raise error",
        "import importlib.util\nif importlib.util.find_spec('pkg._core') is None:\n raise ImportError",
        "import sys\nif 'sphinx' in sys.modules:\n _core = None\nelse:\n import pkg._core",
        BACK_ENDS,
    ],
)
def test_the_extension_was_left_out(tmp_path, built, source):
    assert alarms(tmp_path / "without", source) == MISSING
    assert alarms(tmp_path / "with", source, {CORE: built["core"]}) == []


@pytest.mark.parametrize(
    "source",
    [
        "try:\n from ._core import run\nexcept ImportError:\n pass",
        "import os\nERRORS = OSError if os.environ.get('X') else ImportError\ntry:\n from ._core import run\n"
        "except ERRORS:\n pass",
        "import contextlib\nwith contextlib.suppress(ImportError):\n from . import _core",
        "import os\nif os.cpu_count() > 8:\n from ._core import run",
        "import sys\nif sys.platform == 'win32':\n from ._core import run",
        "def later():\n from ._core import run",
        "import sys, types\nsys.modules[__name__ + '._core'] = types.ModuleType('x')\nimport pkg._core",
        "import os\n__path__.append(os.environ['BUILD'])\nfrom ._core import run",
        "_core = 1\nfrom . import _core",
        "def __getattr__(name):\n return 1\nfrom . import _core",
    ],
)
def test_a_guarded_or_made_module_is_not_missing(tmp_path, source):
    assert alarms(tmp_path, source) == []


def test_a_library_path_that_rests_on_a_guess(tmp_path, built):
    source = """
        import ctypes, os
        folder = "plain"
        if os.cpu_count() > 64:
            folder = "large"
        ctypes.CDLL(os.path.join(os.path.dirname(__file__), folder, "libpkg.so"))
    """
    assert alarms(tmp_path / "healthy", source, {"pkg/plain/libpkg.so": built["library"]}) == []
    broken = alarms(tmp_path / "broken", source, {"pkg/plain/libpkg.so": built["broken library"]})
    assert broken == [("missing-library:pkg:libgone", "error")]
    assert [severity for _, severity in alarms(tmp_path / "left out", source)] == ["error"]
    # The guess has no part in this path.
    misplaced = source.replace(', folder, "libpkg', ', "lib", "libpkg')
    found = alarms(tmp_path / "misplaced", misplaced, {"pkg/lib64/libpkg.so": built["library"]})
    assert found == [("missing-library:pkg:libpkg", "error")]


@pytest.mark.parametrize(
    ("source", "is_healthy"),
    [
        ("import os\ndef load(folder):\n os.add_dll_directory(folder)", True),
        ("", False),
        ("import os\nos.add_dll_directory(os.path.dirname(__file__) + '/sub')", False),
    ],
)
def test_dll_directories_in_code_that_is_not_followed(tmp_path, source, is_healthy):
    library = pe(tmp_path / "work.dll", "EXPORT int work() { return 1; }")
    core = pe(tmp_path / "core.pyd", "int work(); EXPORT int PyInit__core() { return work(); }", needs=[library])
    files = {"pkg/work.dll": library, "pkg/sub/__init__.py": "", "pkg/sub/_core.pyd": core}
    assert (alarms(tmp_path, source, files, "cp311-cp311-win_amd64") == []) is is_healthy


def test_what_an_extension_or_a_requirement_may_add_is_not_missing(tmp_path, built):
    assert alarms(tmp_path / "1", "from ._core.linalg import solve", {CORE: built["core"]}) == []
    source = "from . import _core\nimport pkg.extra"
    assert alarms(tmp_path / "2", source, {CORE: built["registering"]}) == []
    assert alarms(tmp_path / "3", source, {CORE: built["core"]}, requires=["pkg-extra"]) == []
    assert alarms(tmp_path / "4", source, {CORE: built["core"]}, requires=["numpy"]) == MISSING


@pytest.mark.parametrize(("attribute", "expected"), [("modules", []), ("argv", MISSING)])
def test_an_extension_that_imports_sys_may_register_only_if_it_names_modules(tmp_path, attribute, expected):
    body = f'PyImport_ImportModule("sys"); return "{attribute}";'
    core = elf(tmp_path / "core", "void PyImport_ImportModule(); char *PyInit__core() {" + body + "}")
    assert alarms(tmp_path, "from . import _core\nimport pkg.extra", {CORE: core}) == expected


def test_a_stub_shows_that_an_extension_was_lost(tmp_path, built):
    source = "from . import _core\ndef __getattr__(name): ...\nfrom . import extra"
    files = {CORE: built["registering"], "pkg/_core.pyi": "", "pkg/extra.pyi": ""}
    assert alarms(tmp_path / "1", source, files) == []
    assert alarms(tmp_path / "2", source, files | {"pkg/_fast.so": built["fast"], "pkg/_fast.pyi": ""}) == MISSING


@pytest.mark.parametrize("suffix", ["cpython-312-x86_64-linux-gnu.so", "cpython-311-x86_64-linux-musl.so", "pyd"])
def test_an_extension_named_for_another_python_or_libc(tmp_path, built, suffix):
    assert alarms(tmp_path, "from ._core import run", {f"pkg/_core.{suffix}": built["core"]}) == MISSING


@pytest.mark.parametrize(
    ("build", "name", "tag"),
    [
        (elf, "_core.so", LINUX),
        (macho, "_core.so", "cp311-cp311-macosx_11_0_arm64"),
        (pe, "_core.pyd", "cp311-cp311-win_amd64"),
    ],
)
def test_an_extension_without_its_init_function(tmp_path, build, name, tag):
    def with_function(function):
        source = f"#ifndef EXPORT\n#define EXPORT\n#endif\nEXPORT void {function}(void) {{}}"
        files = {f"pkg/{name}": build(tmp_path / function / name, source)}
        return alarms(tmp_path / function, "from . import _core", files, tag)

    assert with_function("PyInit_other") == [("missing-module:pkg:init-function", "error")]
    assert with_function("PyInit__core") == []


def test_a_file_that_ctypes_opens_needs_no_init_function(tmp_path, built):
    source = "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), '_core.so'))"
    assert alarms(tmp_path, source, {"pkg/_core.so": built["library"]}) == []


def test_a_search_that_finds_no_library(tmp_path, built):
    assert alarms(tmp_path / "without", SEARCH) == [("missing-module:pkg:library", "error")]
    assert alarms(tmp_path / "with", SEARCH, {"pkg/bin/libpkg.so": built["library"]}) == []


HERE = "import ctypes, glob, os, pathlib\nhere = os.path.dirname(__file__)\npath = os.path.join(here, 'libpkg.so')\n"


@pytest.mark.parametrize(
    "source",
    [
        "ctypes.CDLL(path)",
        "import cffi\ncffi.FFI().dlopen(path)",
        "import numpy\nnumpy.ctypeslib.load_library('libpkg', here)",
        "ctypes.CDLL(glob.glob(os.path.join(here, 'libpkg*.so'))[0])",
        "ctypes.CDLL(str(next(pathlib.Path(here).glob('libpkg*.so'))))",
        "if not os.path.isfile(path):\n raise OSError\nctypes.CDLL(path)",
    ],
)
def test_the_only_library_was_left_out(tmp_path, built, source):
    requires = ["cffi", "numpy"]
    assert alarms(tmp_path / "1", HERE + source, requires=requires) == [("missing-module:pkg:library", "error")]
    assert alarms(tmp_path / "2", HERE + source, {"pkg/libpkg.so": built["library"]}, requires=requires) == []


def test_a_library_that_is_sought_and_then_opened_is_one_finding(tmp_path, built):
    source = HERE + "if not os.path.isfile(path):\n raise OSError\nctypes.CDLL(path)"
    assert alarms(tmp_path, source, {CORE: built["core"]}) == [("missing-module:pkg:library", "error")]


@pytest.mark.parametrize(
    "source",
    [
        "try:\n ctypes.CDLL(path)\nexcept OSError:\n pass",
        "import ctypes.util\nfound = ctypes.util.find_library('pkg')\nif not found:\n found = path\nctypes.CDLL(found)",
        "from urllib import request\nif not os.path.exists(path):\n request.urlretrieve(URL, path)\nctypes.CDLL(path)",
        "ctypes.CDLL('libpkg.so')",
    ],
)
def test_a_pure_wheel_may_get_its_library_elsewhere(tmp_path, source):
    assert alarms(tmp_path, HERE + source, tag="py3-none-any") == []


@pytest.mark.parametrize(
    "source",
    [
        "names = globals()\nfrom . import _core",
        "import pkgutil\n__path__ = pkgutil.extend_path(__path__, __name__)\nfrom ._core import run",
    ],
)
def test_a_wheel_without_any_extension_gets_less_benefit_of_the_doubt(tmp_path, source):
    assert alarms(tmp_path / "1", source) == MISSING
    assert alarms(tmp_path / "2", source, tag="py3-none-any") == []


def test_a_public_module_of_a_wheel_without_any_extension(tmp_path):
    image = {"pkg/image.py": "try:\n from . import _core\nexcept ImportError:\n raise"}
    assert alarms(tmp_path / "1", "", image) == MISSING
    assert alarms(tmp_path / "2", "try:\n from . import image\nexcept ImportError:\n pass", image) == []


def test_a_wheel_with_nothing_to_import(tmp_path):
    def ids(folder, **options):
        path = wheel(tmp_path / folder, "pkg", {"pkg-stubs/__init__.pyi": ""}, **options)
        return [finding.id for finding in libclash.check(path).findings]

    assert ids("1", tag=LINUX) == ["missing-module:pkg:everything"]
    assert ids("2", tag=LINUX, requires=["pkg-core"]) == []
    assert ids("3", tag="py3-none-any") == []


def test_a_platform_wheel_that_is_left_to_the_machines_library(tmp_path):
    source = HERE + "def load(found):\n if not found:\n  raise OSError('cannot find libpkg')\n ctypes.CDLL(found)"
    assert alarms(tmp_path / "1", source) == [("missing-module:pkg:library", "warning")]
    assert alarms(tmp_path / "2", source, tag="py3-none-any") == []


def test_a_guard_that_ends_in_a_raise_is_no_guard(tmp_path, built):
    broken = [("missing-library:pkg:libgone", "error")]
    assert alarms(tmp_path / "1", FLAG, {"pkg/lib/libpkg.so": built["broken library"]}) == broken
    assert alarms(tmp_path / "2", FLAG, {"pkg/lib/libpkg.so": built["library"]}) == []
    files = {"pkg/_fast.so": built["broken fast"]}
    assert alarms(tmp_path / "3", BACK_ENDS, files | {"pkg/_core.so": built["broken core"]}) == broken
    assert alarms(tmp_path / "4", BACK_ENDS, files | {"pkg/_core.so": built["core"]}) == []


def test_a_subpackage_that_is_imported_lazily(tmp_path, built):
    files = {
        CORE: built["core"],
        "pkg/linalg/__init__.py": "from ._blas import *",
        "pkg/linalg/_blas.py": "from . import _fblas",
    }
    assert alarms(tmp_path, "from . import _core\n__all__ = ['linalg']", files) == MISSING
    assert alarms(tmp_path, "from . import _core", files) == [("missing-module:pkg:module", "warning")]
    back_end = {CORE: built["core"], "pkg/backend/cffi/__init__.py": "from ._cffi import lib"}
    assert alarms(tmp_path, "from . import _core", back_end) == []


def test_an_import_of_a_project_that_is_not_required(tmp_path):
    assert alarms(tmp_path / "1", "import yaml") == [("missing-module:pkg:requirement", "warning")]
    assert alarms(tmp_path / "2", "import yaml", requires=["pyyaml"]) == []


@pytest.mark.parametrize(
    ("more", "is_reported"),
    [
        ({}, True),
        ({f"{SITE}/yaml.py": ""}, False),
        ({f"{SITE}/project.pth": "/home/user/project"}, False),
        ({f"{SITE}/project.pth": "import __editable___project_finder"}, False),
        ({"pyvenv.cfg": "include-system-site-packages = true"}, False),
    ],
)
def test_an_import_of_a_project_that_is_not_installed(tmp_path, built, more, is_reported):
    files = {"pkg/__init__.py": "import yaml\nfrom . import _core", CORE: built["core"]}
    with zipfile.ZipFile(wheel(tmp_path, "pkg", files, LINUX)) as archive:
        archive.extractall(tmp_path / "venv" / SITE)
    for name, text in more.items():
        (tmp_path / "venv" / name).write_text(text)
    report = libclash.check(tmp_path / "venv")
    assert [finding.id for finding in report.findings] == ["missing-module:pkg:requirement"] * is_reported
    assert [order.verdict for order in report.orders] == ["fails" if is_reported else "ok"]


@pytest.mark.parametrize(
    ("file_name", "left_out", "module"),
    [
        ("lightgbm-4.6.0-py3-none-macosx_12_0_arm64.whl", "lib_lightgbm.dylib", "lib_lightgbm"),
        ("xgboost-2.1.4-py3-none-macosx_12_0_arm64.whl", "libxgboost.dylib", "libxgboost"),
        ("charset_normalizer-3.4.4-cp311-cp311-win_amd64.whl", "md__mypyc", "md__mypyc"),
        ("numpy-2.2.6-cp311-cp311-win_amd64.whl", "_multiarray_umath", "_multiarray_umath"),
    ],
)
def test_a_real_wheel_without_one_file(tmp_path, file_name, left_out, module):

    with zipfile.ZipFile(real.wheel(file_name)) as whole, zipfile.ZipFile(tmp_path / file_name, "w") as cut:
        for name in whole.namelist():
            if left_out not in name:
                cut.writestr(name, whole.read(name))
    errors = [finding for finding in libclash.check(tmp_path / file_name).findings if finding.severity == "error"]
    assert [(finding.rule, module in finding.message) for finding in errors] == [("missing-module", True)]
    assert libclash.check(real.wheel(file_name)).passed


def test_a_source_that_cython_includes_is_no_module():
    """This extension holds the string `uvloop.sslproto`, and lies beside a `sslproto.pxd`."""
    report = libclash.check(pip=["uvloop==0.22.1"], platform="linux-64", python="3.14")
    assert [(order.imports, order.verdict) for order in report.orders] == [(("uvloop",), "ok")]
    assert report.passed


def test_modules_that_are_linked_into_one_extension():
    """`cantera._cantera` holds `cantera._utils` and sixteen more, each with a stub file of its own."""
    assert libclash.check(real.wheel("cantera-3.2.0-cp312-cp312-win_amd64.whl", "3.12")).passed


def test_the_name_of_a_capsule_is_not_a_module():
    """pandas's extensions ask for `pandas._pandas_datetime_CAPI`, which another of them adds to the package."""
    assert libclash.check(real.wheel("pandas-2.2.2-cp311-cp311-win_amd64.whl")).passed


def test_cython_code_imports_too(tmp_path):
    cython = real.venv("cython==3.1.5") / "bin/cython"
    sources = {
        "__init__.py": "from . import user",
        "helper.pxd": "cdef int twice(int x)",
        "helper.pyx": "cdef int twice(int x): return 2 * x",
        "user.pyx": "from pkg.helper cimport twice\nfour = twice(2)",
    }
    (tmp_path / "pkg").mkdir()
    for name, source in sources.items():
        (tmp_path / "pkg" / name).write_text(source + "\n")
    files = {"pkg/helper.pxd": sources["helper.pxd"]}
    for name in ("user", "helper"):
        subprocess.run([cython, "-3", f"pkg/{name}.pyx"], cwd=tmp_path, check=True)
        command = [
            "cc",
            "-shared",
            "-fPIC",
            f"-I{sysconfig.get_path('include')}",
            f"pkg/{name}.c",
            "-o",
            f"pkg/{name}.so",
        ]
        subprocess.run(command, cwd=tmp_path, check=True)
        files[f"pkg/{name}.so"] = tmp_path / f"pkg/{name}.so"
        really_imports = subprocess.run([sys.executable, "-c", "import pkg"], cwd=tmp_path, capture_output=True)
        assert (really_imports.returncode == 0) is (name == "helper")
        assert alarms(tmp_path / name, sources["__init__.py"], files) == ([] if name == "helper" else MISSING)
