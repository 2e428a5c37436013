"""Packages that were built against another version of a partner, or that bundle one thing twice. Each has its twin."""

import sysconfig

import numpy
import pytest

from helpers import real
from helpers.native import elf, macho, pe
from helpers.packages import wheel
from helpers.pairs import INIT, LINUX, MAC, WINDOWS, alarms, run, with_extension, with_library
from libclash.knowledge import macos_symbols

PYTHON_HEADERS = "-I" + sysconfig.get_path("include")


def rules(*targets, **options):
    return [(finding.rule, finding.severity) for finding in alarms(*targets, **options)[0]]


def holding(*strings):
    """C code that holds these constants."""
    return "".join(f'const char *text{number}(void) {{ return "{text}"; }}' for number, text in enumerate(strings))


def fake_numpy(folder, version):
    return wheel(folder, "numpy", {"numpy/__init__.py": ""}, "py3-none-any", version)


NUMPY_1 = ("_ARRAY_API", "numpy.core._multiarray_umath", "module compiled against ABI version 0x%x")


@pytest.mark.parametrize(
    ("strings", "version", "expected"),
    [
        (NUMPY_1, "2.0.0", [("numpy-abi", "error")]),
        (NUMPY_1, "1.26.4", []),
        ((*NUMPY_1, "numpy._core._multiarray_umath"), "2.0.0", []),
        (("_ARRAY_API", "numpy.core.multiarray"), "2.0.0", [("numpy-abi", "warning")]),
    ],
)
def test_an_extension_for_numpy_1(tmp_path, strings, version, expected):
    package = with_extension(tmp_path, "a", elf(tmp_path / "core", INIT + holding(*strings)))
    assert rules(package, fake_numpy(tmp_path, version)) == expected


def test_a_module_of_boost_python_may_survive_numpy_2(tmp_path):
    start = "_ZN5boost6python6detail11init_moduleER11PyModuleDefPFvvE"
    boost = elf(tmp_path / "libboost.so", f"void {start}(void) {{}}", soname="libboost.so")
    source = f"void {start}(void); void PyInit__core(void) {{ {start}(); }}" + holding(*NUMPY_1)
    core = elf(tmp_path / "core", source, needs=[boost], rpath="$ORIGIN")
    package = wheel(tmp_path, "a", {"a/__init__.py": "from . import _core", "a/_core.so": core, "a/libboost.so": boost})
    assert rules(package, fake_numpy(tmp_path, "2.0.0")) == [("numpy-abi", "warning")]


def test_msvc_keeps_the_strings_of_c_among_the_variables(tmp_path):
    variables = "".join(f'EXPORT char text{number}[] = "{text}";' for number, text in enumerate(NUMPY_1))
    package = with_extension(tmp_path, "a", pe(tmp_path / "core.dll", "EXPORT " + INIT + variables), WINDOWS)
    assert rules(package, fake_numpy(tmp_path, "2.0.0")) == [("numpy-abi", "error")]


IMPORT_ARRAY = """
#include <Python.h>
#include <numpy/arrayobject.h>
PyMODINIT_FUNC PyInit__core(void) { import_array(); return NULL; }
"""


def with_real_headers(folder, headers, *options):
    core = elf(folder / "core", IMPORT_ARRAY, compiler=("cc", "-O2", PYTHON_HEADERS, f"-I{headers}", *options))
    return with_extension(folder, "a", core)


def test_an_extension_for_a_newer_c_api(tmp_path):
    package = with_real_headers(tmp_path, numpy.get_include(), "-DNPY_TARGET_VERSION=NPY_2_1_API_VERSION")
    (finding,), verdicts = alarms(package, fake_numpy(tmp_path, "2.0.2"))
    assert (finding.rule, verdicts) == ("numpy-abi", {"a": "fails"})
    assert "numpy>=2.1" in finding.remedy
    assert rules(package, fake_numpy(tmp_path, "2.1.0")) == []


def test_one_optional_extension_may_ask_for_a_newer_c_api(tmp_path):
    compiler = ("cc", "-O2", PYTHON_HEADERS, f"-I{numpy.get_include()}")
    newer_source = "#define NPY_TARGET_VERSION NPY_2_1_API_VERSION" + IMPORT_ARRAY.replace("_core", "_newer")
    files = {
        "a/__init__.py": "from . import _core",
        "a/_core.so": elf(tmp_path / "core", IMPORT_ARRAY, compiler=compiler),
        "a/_newer.so": elf(tmp_path / "newer", newer_source, compiler=compiler),
    }
    old_numpy = fake_numpy(tmp_path, "2.0.2")
    assert rules(wheel(tmp_path / "optional", "a", files), old_numpy) == []
    files["a/__init__.py"] = "from . import _core, _newer"
    assert rules(wheel(tmp_path / "required", "a", files), old_numpy) == [("numpy-abi", "error")]


def test_numpy_1_leaves_the_version_only_in_the_code(tmp_path):
    (headers,) = real.venv("numpy==1.24.4").glob("lib/*/site-packages/numpy/core/include")
    package = with_real_headers(tmp_path, headers)
    assert "numpy>=1.23" in alarms(package, fake_numpy(tmp_path, "1.22.4"))[0][0].remedy
    assert rules(package, fake_numpy(tmp_path, "1.23.0")) == []


def binder(folder, name, *strings, registry="v4_gcc", **options):
    """Holds what a pybind11 module that registers classes does."""
    source = holding(f"__pybind11_internals_{registry}__", r"\" is already registered!", *strings)
    return with_extension(folder, name, elf(folder / name / "core", INIT + source), **options)


SETTINGS = ("N3kit8SettingsE", "Settings")


def test_one_type_in_one_registry(tmp_path):
    first = binder(tmp_path, "a", *SETTINGS)
    (finding,), verdicts = alarms(first, binder(tmp_path, "b", *SETTINGS))
    assert (finding.rule, finding.symbols) == ("duplicate-pybind11-type", ("kit::Settings",))
    assert verdicts == {"a,b": "risk", "b,a": "risk"}
    assert rules(first, binder(tmp_path, "c", *SETTINGS, registry="v5_gcc")) == []
    assert rules(first, binder(tmp_path, "d", "N4mine8SettingsE", "Settings")) == []
    assert rules(first, binder(tmp_path, "e", *SETTINGS, requires=["a"])) == []


@pytest.mark.parametrize("strings", [("N3kit6detail3keyE", "key"), ("N3kit10type_errorE", "type_error")])
def test_private_classes_and_exceptions_are_not_taken_to_be_bound(tmp_path, strings):
    assert rules(binder(tmp_path, "a", *strings), binder(tmp_path, "b", *strings)) == []


def test_one_class_in_a_module_that_both_make(tmp_path):
    def maker(name, namespace, registry):
        type_name = f"N4absl{len(namespace)}{namespace}10StatusCodeE"
        strings = (f"__pybind11_internals_{registry}__", r"\" is already registered!", type_name, "StatusCode")
        source = 'void *PyImport_AddModule(const char *); void *make(void) { return PyImport_AddModule("%s"); }'
        core = elf(tmp_path / name / "core", INIT + holding(*strings) + source % "pybind11_abseil.status")
        return with_extension(tmp_path, name, core)

    first = maker("a", "lts_2021", "v4_gcc")
    for other in (maker("b", "lts_2023", "v4_gcc"), maker("c", "lts_2021", "v4_clang")):
        (finding,), verdicts = alarms(first, other)
        assert "define it in the module pybind11_abseil.status" in finding.message
        assert list(verdicts.values()) == ["risk", "risk"]
    assert rules(first, binder(tmp_path, "d", "N4absl8lts_202310StatusCodeE", "StatusCode")) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("version", "binding", "options"),
    [
        ("2.13.6", "class_<Settings>", ("-O2", "-s")),
        ("3.0.1", "class_<Settings>", ("-O2", "-s")),
        ("3.0.1", "class_<Settings>", ("-O0",)),
        ("2.13.6", "enum_<kit::Mode>", ("-O2",)),
    ],
)
def test_a_module_local_binding_is_told_from_a_shared_one(tmp_path, version, binding, options):
    (headers,) = real.venv(f"pybind11=={version}").glob("lib/*/site-packages/pybind11/include")
    python_name = "Mode" if "Mode" in binding else "Settings"

    def compiled(name, option):
        source = tmp_path / f"{name}.cpp"
        source.write_text(
            "#include <pybind11/pybind11.h>\nstruct Settings {}; namespace kit { enum Mode { fast }; }"
            f'PYBIND11_MODULE(_core, m) {{ pybind11::{binding}(m, "{python_name}"{option}); }}'
        )
        flags = (*options, "-fPIC", "-fvisibility=hidden", PYTHON_HEADERS, f"-I{headers}")
        return elf(tmp_path / name, "", *flags, source, compiler=("g++",))

    shared = compiled("shared", "")
    local = compiled("local", ", pybind11::module_local()")
    wheels = [with_extension(tmp_path, name, core) for name, core in (("a", shared), ("b", shared), ("c", local))]
    assert "is already registered" in run(tmp_path, wheels, "import a, b").stderr
    assert rules(wheels[0], wheels[1]) == [("duplicate-pybind11-type", "warning")]
    assert run(tmp_path, wheels, "import a, c").returncode == 0
    assert rules(wheels[0], wheels[2]) == []


@pytest.mark.parametrize(
    ("strings", "registry", "expected"),
    [
        (("N3kit8SettingsE", "solver"), "v5_gcc", [("pybind11-abi", "warning")]),
        (("N3kit8SettingsE", "solver"), "v4_gcc", []),
        (("N3kit8SettingsE",), "v5_gcc", []),
        (("solver",), "v5_gcc", []),
    ],
)
def test_a_partners_types_in_another_registry(tmp_path, strings, registry, expected):
    user = binder(tmp_path, "user", *strings, registry=registry)
    assert rules(binder(tmp_path, "solver", *SETTINGS), user) == expected


def with_libxml2(folder, name, version, *strings):
    source = holding("", "__pyx_capi__", "Extra content at the end of the document", version, *strings)
    return with_extension(folder, name, elf(folder / name / "core", INIT + source))


@pytest.mark.parametrize(
    ("version", "strings", "expected"),
    [
        ("21404", ["trees._core"], [("mismatched-copies", "warning")]),
        ("21302", ["trees._core"], []),
        ("21404", [], []),
    ],
)
def test_objects_handed_between_two_versions(tmp_path, version, strings, expected):
    signer = with_libxml2(tmp_path, "signer", version, *strings)
    assert rules(with_libxml2(tmp_path, "trees", "21308"), signer) == expected


@pytest.mark.parametrize(
    ("symbol", "absent", "is_reported"),
    [
        ("_ZN6engine3newEv", "libgpu.so.1", True),
        ("_ZN2at3newEv", "libgpu.so.1", True),
        ("_ZN2at3newEv", "libengine_gpu.so", False),
        ("_ZN5other3newEv", "libgpu.so.1", False),
        ("_ZN2at3f10Ev", "libgpu.so.1", False),
    ],
)
def test_a_partners_lacking_symbol_is_seen_past_an_absent_library(tmp_path, symbol, absent, is_reported):
    functions = "".join(f"void _ZN2at3f{number}Ev(void) {{}}" for number in range(10, 99))
    needs = [elf(tmp_path / absent, soname=absent)]
    engine = elf(tmp_path / "libengine.so", functions, needs=needs, soname="libengine.so")
    source = f"void {symbol}(void); void work(void) {{ {symbol}(); }}"
    plugin = elf(tmp_path / "libtext.so", source, needs=[engine], rpath="$ORIGIN/../engine")
    wheels = with_library(tmp_path, "engine", engine), with_library(tmp_path, "text", plugin)
    assert (("missing-symbol", "error") in rules(*wheels)) is is_reported


SETS_PLUGIN_PATH = 'import os\nos.environ["QT_QPA_PLATFORM_PLUGIN_PATH"] = os.path.dirname(__file__) + "/qt"'


def with_qt(folder, name, core_name, code=""):
    qt = elf(folder / name / core_name, soname=core_name)
    files = {
        f"{name}/__init__.py": f"from . import _core\n{code}",
        f"{name}/_core.so": elf(folder / name / "core", INIT, needs=[qt], rpath="$ORIGIN"),
        f"{name}/{core_name}": qt,
        f"{name}/qt/platforms/libqxcb.so": elf(folder / name / "xcb", needs=[qt], rpath="$ORIGIN/../.."),
    }
    return wheel(folder, name, files, LINUX)


@pytest.mark.parametrize(
    ("other_qt", "code", "expected"),
    [
        ("libQt5Core.so.5", SETS_PLUGIN_PATH, [("foreign-plugins", "warning")]),
        ("libQt5Core.so.5", "", []),
        ("libQt6Core.so.6", SETS_PLUGIN_PATH, []),
    ],
)
def test_two_qts_and_one_plugin_path(tmp_path, other_qt, code, expected):
    vision = with_qt(tmp_path, "vision", "libQt5Core-0a1b2c3d.so.5", code)
    assert rules(vision, with_qt(tmp_path, "widgets", other_qt)) == expected


def with_helper(folder, name, base_name):
    """Bundles a helper under a fixed hashed name, and the library that both it and the package's own code use."""
    base = elf(folder / name / base_name, soname=base_name)
    helper_name = "libwire-shm-0a1b2c3d.so.0"
    helper = elf(folder / name / helper_name, needs=[base], soname=helper_name, rpath="$ORIGIN")
    own = elf(folder / name / f"lib{name}.so", needs=[helper, base], rpath="$ORIGIN")
    return with_library(folder, name, own, [helper, base])


def test_one_hashed_name_for_files_with_different_needs(tmp_path):
    first = with_helper(tmp_path, "a", "libwire-11111111.so.1")
    (finding,), verdicts = alarms(first, with_helper(tmp_path, "b", "libwire-22222222.so.1"))
    assert (finding.id, verdicts) == ("shadowed-library:hashed:a+b", {"a,b": "risk", "b,a": "risk"})
    assert alarms(first, with_helper(tmp_path, "c", "libwire-11111111.so.1")) == ([], {})


@pytest.mark.parametrize(
    ("library", "symbol", "attribute", "tag", "is_reported"),
    [
        ("libc++.1.dylib", "_ZNSt3__113__hash_memoryEPKvm", "", "15_0", True),
        ("libc++.1.dylib", "_ZNSt3__113__hash_memoryEPKvm", "__attribute__((weak_import))", "15_0", False),
        ("libSystem.B.dylib", "mkfifoat", "", "12_0", True),
        ("libSystem.B.dylib", "mkfifoat", "", "13_0", False),
    ],
)
def test_a_symbol_newer_than_the_macos_tag(tmp_path, library, symbol, attribute, tag, is_reported):
    system = macho(tmp_path / library, f"void {symbol}(void) {{}}", name=f"/usr/lib/{library}")
    source = f"{INIT} {attribute} void {symbol}(void); void work(void) {{ {symbol}(); }}"
    package = with_extension(tmp_path, "a", macho(tmp_path / "core", source, needs=[system]), MAC.replace("11_0", tag))
    assert rules(package) == [("os-too-old", "warning")] * is_reported


@pytest.mark.parametrize(
    ("library", "symbol", "macos"),
    [
        ("libSystem.B.dylib", "aligned_alloc", (10, 15)),
        ("libSystem.B.dylib", "preadv", (11, 0)),
        ("libc++.1.dylib", "_ZNKSt3__14__fs10filesystem18directory_iterator13__dereferenceEv", (10, 15)),
        ("libc++.1.dylib", "_ZNSt3__122__libcpp_verbose_abortEPKcz", (13, 3)),
    ],
)
def test_the_table_agrees_with_public_reports(library, symbol, macos):
    assert macos_symbols.arrivals(f"/usr/lib/{library}")[symbol].earliest == macos


def test_thread_local_variables_are_older_than_their_headers_say():
    assert not {"_tlv_bootstrap", "_tlv_atexit"} & macos_symbols.arrivals("/usr/lib/libSystem.B.dylib").keys()
