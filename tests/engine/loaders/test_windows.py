"""The Windows loader's rules as small packages, judged by the model and imported for real: on Windows, or under Wine.

The rules are those of Microsoft's "Dynamic-link library search order". Where Wine differs from it, that page wins.
"""

import zipfile

import pytest

import libclash
from helpers import graphs, packages
from helpers.native import pe
from helpers.running_loaders import windows_python
from helpers.scenarios import CALLS, DEFINES, Package, module_source, opens
from libclash.knowledge import systems

IMPORT = "from . import ext\n"
LIBS = "os.path.join(here, 'libs')"
ON_PATH = f"os.environ['PATH'] = {LIBS} + os.pathsep + os.environ['PATH']\n"
SCENARIOS = []
# Windows refuses a DLL that imports a function which is not there. Wine loads it, and fails at the call.
CALL_EACH_EXTENSION = """
import ctypes, sys
for name, module in list(sys.modules.items()):
    if name.startswith("pkg."):
        getattr(ctypes.CDLL(module.__file__), "ask", int)()
"""


class WindowsPackage(Package):
    tag = "cp311-abi3-win_amd64"
    after_import = CALL_EACH_EXTENSION

    def dll(self, path, source="", *flags, needs=()):
        return pe(self.root / path, source, *flags, needs=needs)

    def extension(self, source="", *flags, needs=(), module="ext", folder="pkg"):
        python = self.dll("elsewhere/python3.dll", "EXPORT void PyModule_Create2(void) {}")
        return self.dll(f"{folder}/{module}.pyd", source + module_source(module), *flags, needs=[*needs, python])


@pytest.fixture(scope="module")
def python():
    with windows_python() as run:
        yield run


def scenario(function):
    SCENARIOS.append(function)
    return function


@scenario
def an_import_searches_added_directories_while_they_last(pkg):
    pkg.extension(CALLS, needs=[pkg.dll("pkg/libs/x.dll", DEFINES)])
    add = f"os.add_dll_directory({LIBS})"
    return {
        IMPORT: False,
        ON_PATH + IMPORT: False,
        f"{add}\n{IMPORT}": True,
        f"with {add}:\n    {IMPORT}": True,
        f"with {add}:\n    pass\n{IMPORT}": False,
        f"added = {add}\nadded.close()\n{IMPORT}": False,
        f"{add}\nwith {add}:\n    pass\n{IMPORT}": True,
        f"if os.environ.get('PATH') is not None:\n    {add}\n{IMPORT}": True,
        f"if 'PATH' in os.environ:\n    {add}\n{IMPORT}": True,
    }


@scenario
def winmode_zero_searches_path_and_no_added_directory(pkg):
    pkg.dll("pkg/user.dll", CALLS, needs=[pkg.dll("pkg/libs/x.dll", DEFINES)])
    standard = opens("user.dll", "winmode=0")
    return {
        standard: False,
        ON_PATH + standard: True,
        f"os.environ['PATH'] += ';' + {LIBS}\n" + standard: True,
        f"os.add_dll_directory({LIBS})\n" + standard: False,
        ON_PATH + opens("user.dll"): False,
    }


@scenario
def the_flags_decide_whether_the_opened_files_folder_is_searched(pkg):
    pkg.dll("pkg/user.dll", CALLS, needs=[pkg.dll("pkg/x.dll", DEFINES)])
    return {opens("user.dll", f"winmode={mode}"): mode in (None, 0x8, 0x1100) for mode in (None, 0x8, 0x1000, 0x1100)}


@scenario
def a_loaded_name_answers_from_any_folder(pkg):
    pkg.extension(CALLS, needs=[pkg.dll("pkg/x.dll", DEFINES)])
    pkg.dll("pkg/libs/X.dll", "EXPORT int other;")
    return {IMPORT: True, opens("libs/X.dll") + IMPORT: False}


@scenario
def letter_case_never_matters(pkg):
    pkg.extension(CALLS, needs=[pkg.dll("elsewhere/X.DLL", DEFINES)])
    pkg.dll("pkg/libs/x.dll", DEFINES)
    added = "os.add_dll_directory(os.path.join(here, 'LIBS'))\n"
    tested = f"if os.path.isdir(os.path.join(here, 'LIBS')):\n    {added}"
    return {added + IMPORT: True, tested + IMPORT: True, opens("Libs/X.dll") + IMPORT: True, opens("libs/x"): True}


@scenario
def a_delay_load_cannot_stop_the_import(pkg):
    late = pkg.dll("pkg/late.dll", CALLS, needs=[pkg.dll("elsewhere/x.dll", DEFINES)])
    source = "void __delayLoadHelper2(void) {} int ask(void); EXPORT int later(void) { return ask(); }"
    pkg.extension(source, "/delayload:late.dll", needs=[late])
    pkg.extension(source, needs=[late], module="eager")
    return {IMPORT: True, "from . import eager": False}


@scenario
def a_forwarder_needs_its_target(pkg):
    pkg.dll("pkg/back.dll", DEFINES)
    pkg.extension(CALLS, needs=[pkg.dll("pkg/front.dll", "", "/export:answer=back.answer")])
    pkg.extension(CALLS, needs=[pkg.dll("pkg/dangling.dll", "", "/export:answer=absent.answer")], module="broken")
    return {opens("back.dll") + IMPORT: True, "from . import broken": False}


@scenario
def a_system_dll_that_is_not_a_known_dll_loses_to_the_packages(pkg):
    own = pkg.dll("pkg/websocket.dll", CALLS, needs=[pkg.dll("elsewhere/x.dll", DEFINES)])
    pkg.extension("int ask(void); EXPORT int go(void) { return ask(); }", needs=[own])
    return {IMPORT: False}


@pytest.mark.parametrize("build", SCENARIOS)
def test_the_model(build, tmp_path):
    package = WindowsPackage(tmp_path)
    expected = build(package)
    assert {code: package.is_predicted_to_import(code) for code in expected} == expected


@pytest.mark.parametrize("folder", [*systems.CONDA_DLL_FOLDERS, "Library/lib"])
def test_condas_python_adds_five_dll_directories(folder, tmp_path):
    package = WindowsPackage(tmp_path)
    library = package.dll("elsewhere/x.dll", DEFINES)
    package.extension(CALLS, needs=[library])
    provider = packages.conda_package(tmp_path, "x", {f"{folder}/x.dll": library}, "win-64")
    (order,) = package.check(IMPORT, provider).orders
    assert (order.verdict == "fails") is (folder == "Library/lib")


def test_a_known_dll_beats_the_packages_own(tmp_path):
    package = WindowsPackage(tmp_path)
    package.extension(CALLS, needs=[package.dll("pkg/shlwapi.dll", DEFINES)])
    (order,) = package.check(IMPORT).orders
    assert [path for path in order.loaded if "shlwapi" in path] == ["C:/Windows/System32/shlwapi.dll"]


@pytest.mark.slow
@pytest.mark.parametrize("build", SCENARIOS)
def test_the_loader_itself(build, python, tmp_path):
    package = WindowsPackage(tmp_path)
    expected = build(package)
    assert {code: package.imports(code, python) for code in expected} == expected


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(300, 315))
def test_the_model_agrees_on_a_random_graph(seed, python, tmp_path):
    graph = graphs.WindowsGraph(tmp_path, seed)
    assert graph.predicted() == graph.observed(python)


COUNTING_RUNTIME = """
const char *marker = "__KMP_REGISTERED_LIB_"; static int forks;
EXPORT int __kmpc_fork_call(void) { return ++forks; }
"""
FORKS = """
import ctypes, one, two
print([ctypes.CDLL(package.ext.__file__).work() for package in (one, two)])
"""


@pytest.mark.slow
def test_a_mended_pe_file_runs_with_one_runtime(python, tmp_path):
    """The names differ in length, so the editor has to find room for the longer one."""
    builder = WindowsPackage(tmp_path)
    wheels = []
    for name, runtime in (("one", "libiomp5md.dll"), ("two", "libomp140.x86_64.dll")):
        library = builder.dll(f"{name}/{runtime}", COUNTING_RUNTIME)
        source = "int __kmpc_fork_call(void); EXPORT int work(void) { return __kmpc_fork_call(); }"
        files = {f"{name}/ext.pyd": builder.extension(source, needs=[library], folder=name)}
        files |= {f"{name}/{runtime}": library, f"{name}/__init__.py": IMPORT}
        wheels.append(packages.wheel(tmp_path, name, files, builder.tag))
    report = libclash.fix(wheels, output=tmp_path / "out")
    assert [repair.status for repair in report.repairs] == ["done"]
    mended = {path.name.partition("-")[0]: path for path in (*wheels, *(tmp_path / "out").glob("*.whl"))}
    for site, installed, counts in (("before", wheels, "[1, 1]"), ("after", mended.values(), "[1, 2]")):
        for wheel in installed:
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(tmp_path / site)
        done = python(FORKS, tmp_path / site)
        assert done.stdout.strip() == counts, done.stderr
