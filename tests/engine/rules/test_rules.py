"""Each rule on small real binaries, beside the healthy look-alike that must stay quiet."""

import hashlib
import subprocess
import sys

import pytest

import libclash
from helpers.native import elf, fat, macho, pe
from helpers.packages import conda_package, wheel, zip_file

LINUX, MAC, WINDOWS = "cp311-cp311-linux_x86_64", "cp311-cp311-macosx_11_0_arm64", "cp311-cp311-win_amd64"
INIT = "void PyInit__core(void) {}"
KMP = 'const char *marker(void) { return "__KMP_REGISTERED_LIB_%d"; } EXPORTED void __kmpc_fork_call(void) {}'
USES_KMP = "void __kmpc_fork_call(void); void work(void) { __kmpc_fork_call(); }"
SLEEP = "__attribute__((weak)) void __kmp_suspend_64(void) {} void worker(void) { __kmp_suspend_64(); }"


def package(folder, name, tag, core, others=(), source="from . import _core", **options):
    files = {f"{name}/__init__.py": source, f"{name}/_core{'.pyd' if tag == WINDOWS else '.so'}": core}
    return wheel(folder, name, files | {f"{name}/{path.name}": path for path in others}, tag, **options)


def judge(*targets, **options):
    """The findings above a note, and the verdicts that are not ok."""
    report = libclash.check(targets, **options)
    found = [(one.rule, one.severity) for one in report.findings if one.severity != "note"]
    return found, {",".join(order.imports): order.verdict for order in report.orders if order.verdict != "ok"}


def mac_with_runtime(folder, name, request, extra=""):
    runtime = macho(folder / name / "libomp.dylib", KMP.replace("EXPORTED", "") + extra)
    stub = macho(folder / name / "stub.dylib", KMP.replace("EXPORTED", ""), name=request)
    core = macho(folder / name / "core", INIT + USES_KMP, needs=[stub], rpaths=["@loader_path"])
    return package(folder, name, MAC, core, [runtime])


@pytest.mark.parametrize(
    ("request_of_b", "extra", "expected"),
    [
        ("@rpath/libomp.dylib", SLEEP, ([], {})),
        ("@loader_path/libomp.dylib", SLEEP, ([("duplicate-runtime", "error")], {"a,b": "fails"})),
        ("@loader_path/libomp.dylib", "", ([("duplicate-runtime", "warning")], {"a,b": "risk"})),
    ],
)
def test_dyld_reuses_only_rpath_names_and_weak_symbols_decide(tmp_path, request_of_b, extra, expected):
    a = mac_with_runtime(tmp_path, "a", "@rpath/libomp.dylib", extra)
    assert judge(a, mac_with_runtime(tmp_path, "b", request_of_b, extra)) == expected


def test_homebrews_runtime_is_reported_and_then_assumed_present(tmp_path):
    brew = "/opt/homebrew/opt/libomp/lib"
    stub = macho(tmp_path / "libomp.dylib", KMP.replace("EXPORTED", ""))
    b = package(tmp_path, "b", MAC, macho(tmp_path / "core", INIT + USES_KMP, needs=[stub], rpaths=[brew]))
    assert judge(b) == ([("missing-library", "warning")], {})
    a = mac_with_runtime(tmp_path, "a", "@loader_path/libomp.dylib", SLEEP)
    assert judge(a, b) == ([("duplicate-runtime", "error"), ("missing-library", "warning")], {"b,a": "fails"})


def test_windows_follows_a_forwarder_to_the_one_runtime(tmp_path):
    uses = "EXPORT " + INIT + USES_KMP
    runtime = pe(tmp_path / "libomp.dll", "EXPORT " + KMP.replace("EXPORTED", "EXPORT"))
    a = package(tmp_path, "a", WINDOWS, pe(tmp_path / "a.pyd", uses, needs=[runtime]), [runtime])
    real = pe(tmp_path / "real/libiomp5md.dll", "EXPORT " + KMP.replace("EXPORTED", "EXPORT"))
    forwarder = pe(tmp_path / "libiomp5md.dll", "", "/export:__kmpc_fork_call=libomp.__kmpc_fork_call")
    core = pe(tmp_path / "b.pyd", uses, needs=[real])
    assert judge(a, package(tmp_path, "b", WINDOWS, core, [real]))[1] == {"a,b": "fails", "b,a": "fails"}
    assert judge(a, package(tmp_path, "b", WINDOWS, core, [forwarder, runtime])) == ([], {})


def test_windows_searches_only_the_folders_that_were_added(tmp_path):
    helper = pe(tmp_path / "Helper.DLL", "EXPORT int help(void) { return 1; }")
    core = pe(tmp_path / "core.pyd", "int help(void); EXPORT void PyInit__core(void) { help(); }", needs=[helper])
    add = "import os\nos.add_dll_directory(os.path.join(os.path.dirname(__file__), 'libs'))\n"
    for first, expected in ((add, ([], {})), ("", ([("missing-library", "error")], {"a": "fails"}))):
        files = {"a/__init__.py": first + "from . import _core", "a/_core.pyd": core, "a/libs/helper.dll": helper}
        assert judge(wheel(tmp_path, "a", files, WINDOWS)) == expected


@pytest.mark.parametrize(("build", "tag"), [(elf, LINUX), (macho, MAC), (pe, WINDOWS)])
def test_an_older_copy_shadows_a_newer(tmp_path, build, tag):
    export = "EXPORT " if build is pe else ""
    name = {elf: "libshared.so", macho: "libshared.dylib", pe: "shared.dll"}[build]
    own_name = {"soname": name} if build is elf else {}
    search = {elf: {"rpath": "$ORIGIN"}, macho: {"rpaths": ["@loader_path"]}, pe: {}}[build]
    wheels = []
    for owner, functions in (("a", ["old"]), ("b", ["old", "new"])):
        shared = build(tmp_path / owner / name, "".join(f"{export}void {f}(void) {{}}" for f in functions), **own_name)
        source = f"void {functions[-1]}(void); {export}void PyInit__core(void) {{ {functions[-1]}(); }}"
        wheels.append(
            package(
                tmp_path, owner, tag, build(tmp_path / owner / "core.x", source, needs=[shared], **search), [shared]
            )
        )
    assert judge(*wheels) == ([("shadowed-library", "error")], {"a,b": "fails"})


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ([("missing-library", "error")], {"a": "fails"})),
        ({"requires": ["provider"]}, ([("missing-library", "warning")], {"a": "unknown"})),
        ({"source": "try:\n from . import _core\nexcept ImportError:\n pass"}, ([("missing-library", "warning")], {})),
        ({"source": ""}, ([("missing-library", "warning")], {})),
    ],
)
def test_a_missing_library_is_as_severe_as_its_load(tmp_path, options, expected):
    core = elf(tmp_path / "core", INIT, needs=[elf(tmp_path / "libgone.so", soname="libgone.so")])
    assert judge(package(tmp_path, "a", LINUX, core, **options)) == expected


@pytest.mark.parametrize(("build", "tag"), [(elf, LINUX), (macho, MAC)])
def test_a_global_lookup_needs_a_global_provider(tmp_path, build, tag):
    provider = build(tmp_path / "libprovider.bin", "void provided(void) {}")
    core = build(
        tmp_path / "core", "void provided(void), Py_Init(void); void PyInit__core(void) { provided(); Py_Init(); }"
    )
    source = "import ctypes\nctypes.CDLL(__path__[0] + '/libprovider.bin', ctypes.{})\nfrom . import _core"
    assert judge(package(tmp_path, "a", tag, core, [provider], source.format("RTLD_GLOBAL"))) == ([], {})
    local = package(tmp_path, "a", tag, core, [provider], source.format("RTLD_LOCAL"))
    assert judge(local) == ([("missing-symbol", "error")], {"a": "fails"})


def test_an_absent_requirement_does_not_excuse_a_mismatch_with_a_partner(tmp_path):
    engine = elf(tmp_path / "libengine.so", "void old(void) {}", soname="libengine.so")
    partner = wheel(tmp_path, "engine", {"engine/libengine.so": engine}, LINUX)
    source = "void newer(void); void PyInit__core(void) { newer(); }"
    for needs, expected in (([engine], ("error", "fails")), ([], ("warning", "unknown"))):
        core = elf(tmp_path / "core", source, needs=needs, rpath="$ORIGIN/../engine")
        found, verdicts = judge(package(tmp_path, "a", LINUX, core, requires=["engine", "absent"]), partner)
        assert (found, verdicts) == ([("missing-symbol", expected[0])], {"a": expected[1]})


def test_dyld_follows_reexports_and_tolerates_a_missing_weak_library(tmp_path):
    inner = macho(tmp_path / "libinner.dylib", "void deep(void) {}", name="@loader_path/libinner.dylib")
    outer = macho(tmp_path / "libouter.dylib", "", "-reexport_library", inner, name="@loader_path/libouter.dylib")
    absent = macho(tmp_path / "libabsent.dylib", "void maybe(void) {}")
    source = "void deep(void), maybe(void); void PyInit__core(void) { deep(); maybe(); }"
    core = macho(tmp_path / "core", source, "-weak_library", absent, needs=[outer])
    assert judge(package(tmp_path, "a", MAC, core, [inner, outer])) == ([], {})
    macho(inner, "void other(void) {}", name="@loader_path/libinner.dylib")
    assert judge(package(tmp_path, "a", MAC, core, [inner, outer]))[0] == [("missing-symbol", "error")]


@pytest.mark.parametrize(
    ("symbol", "expected"),
    [
        ("zip_reader_open", ([("missing-symbol", "error")], {"a": "fails"})),
        ("CVPixelBufferGetWidth", ([], {})),
        ("nw_connection_send", ([], {})),
        ("dgemm_", ([], {})),
    ],
)
def test_a_linked_framework_excuses_only_symbols_that_could_be_apples(tmp_path, symbol, expected):
    framework = macho(tmp_path / "Cocoa", name="/System/Library/Frameworks/Cocoa.framework/Versions/A/Cocoa")
    source = f"void {symbol}(void); void PyInit__core(void) {{ {symbol}(); }}"
    assert judge(package(tmp_path, "a", MAC, macho(tmp_path / "core", source, needs=[framework]))) == expected
    between = macho(tmp_path / "libui.dylib", needs=[framework], name="@loader_path/libui.dylib")
    assert judge(package(tmp_path, "a", MAC, macho(tmp_path / "core", source, needs=[between]), [between])) == expected


def test_windows_binds_a_symbol_whose_name_is_not_ascii(tmp_path):
    library = pe(tmp_path / "x.dll", "EXPORT void eval_\u03c8(void) {}")
    source = "void eval_\u03c8(void); EXPORT void PyInit__core(void) { eval_\u03c8(); }"
    assert judge(package(tmp_path, "a", WINDOWS, pe(tmp_path / "a.pyd", source, needs=[library]), [library])) == (
        [],
        {},
    )


@pytest.mark.parametrize(("version", "loads"), [("V1", True), ("V2", False)])
def test_a_request_without_a_version_gets_the_oldest_even_if_it_is_hidden(tmp_path, version, loads):
    core = elf(
        tmp_path / "core",
        "void f(void); void PyInit__core(void) { f(); }",
        needs=[elf(tmp_path / "libv.so", "void f(void) {}", soname="libv.so")],
        rpath="$ORIGIN",
    )
    (script := tmp_path / "map").write_text("V1 { local: old; }; V2 {} V1;")
    source = f'void old(void) {{}} __asm__(".symver old, f@{version}");'
    library = elf(tmp_path / "libv.so", source, f"-Wl,--version-script={script}", soname="libv.so")
    real = subprocess.run([sys.executable, "-c", f"import ctypes; ctypes.CDLL({str(core)!r})"], capture_output=True)
    assert (real.returncode == 0) is loads
    assert judge(package(tmp_path, "a", LINUX, core, [library]))[1] == ({} if loads else {"a": "fails"})


@pytest.mark.parametrize(
    ("symbol", "expected"),
    [("__cxa_thread_atexit_impl", ([("missing-symbol", "error")], {"a": "fails"})), ("__stack_chk_fail", ([], {}))],
)
def test_musl_lacks_glibcs_own_symbols(tmp_path, symbol, expected):
    core = elf(tmp_path / "core", f"void {symbol}(void); void PyInit__core(void) {{ {symbol}(); }}", "-nostdlib")
    assert judge(package(tmp_path, "a", "cp311-cp311-musllinux_1_2_x86_64", core)) == expected


def test_a_failed_preload_is_blamed_and_not_the_load_that_relies_on_it(tmp_path):
    library = elf(tmp_path / "libx.so", "void absent(void); void f(void) { absent(); }", soname="libx.so")
    source = """
import ctypes, os
try:
    ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libx.so"))
except OSError:
    pass
from . import _core
"""
    target = package(tmp_path, "a", LINUX, elf(tmp_path / "core", INIT, needs=[library]), [library], source)
    assert judge(target) == ([("missing-symbol", "error")], {"a": "fails"})


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from . import _core", ([("missing-library", "error")], {"a": "fails"})),
        (
            "try:\n  from . import _core\nexcept ImportError:\n  raise ImportError('built without it')",
            ([("missing-library", "warning")], {}),
        ),
    ],
)
def test_a_submodule_that_explains_a_failed_import_makes_it_optional(tmp_path, source, expected):
    core = elf(tmp_path / "core", INIT, needs=[elf(tmp_path / "libgone.so", soname="libgone.so")])
    files = {"a/__init__.py": "", "a/extra.py": source, "a/_core.so": core}
    assert judge(wheel(tmp_path, "a", files, LINUX)) == expected


def test_symbol_versions_against_the_library_and_the_tag(tmp_path):
    def versioned(version):
        (tmp_path / "map").write_text(version + " { global: f; };")
        return elf(tmp_path / "libv.so", "void f(void) {}", f"-Wl,--version-script={tmp_path}/map", soname="libv.so")

    core = elf(
        tmp_path / "core", "void f(void); void PyInit__core(void) { f(); }", needs=[versioned("V2")], rpath="$ORIGIN"
    )
    assert judge(package(tmp_path, "a", LINUX, core, [versioned("V1")])) == (
        [("symbol-version", "error")],
        {"a": "fails"},
    )
    core = elf(tmp_path / "core", "int getrandom(); void PyInit__core(void) { getrandom(); }")
    assert judge(package(tmp_path, "a", "cp311-cp311-manylinux2014_x86_64", core)) == (
        [("symbol-version", "warning")],
        {},
    )
    assert judge(package(tmp_path, "a", "cp311-cp311-manylinux_2_28_x86_64", core)) == ([], {})


@pytest.mark.parametrize(
    ("flags", "options", "expected"),
    [
        ((), {"minos": "11.3"}, ([], {})),
        ((), {"minos": "13.0"}, ([("os-too-old", "warning")], {})),
        (("-no_adhoc_codesign",), {}, ([("code-signature", "error")], {"a": "fails"})),
        ((), {"arch": "x86_64"}, ([("wrong-architecture", "error")], {"a": "fails"})),
    ],
)
def test_defects_of_one_macho_file(tmp_path, flags, options, expected):
    assert judge(package(tmp_path, "a", MAC, macho(tmp_path / "core", INIT, *flags, **options))) == expected


def test_an_edit_after_signing_is_found(tmp_path):
    edited = macho(tmp_path / "core", INIT, rpaths=["/aa"]).read_bytes().replace(b"/aa\0", b"/bb\0")
    assert judge(package(tmp_path, "a", MAC, edited))[0] == [("code-signature", "error")]


@pytest.mark.parametrize(("sdk", "severity"), [("14.5", "note"), ("15.4", "error")])
def test_a_duplicate_rpath_depends_on_the_sdk(tmp_path, sdk, severity):
    system = macho(tmp_path / "system", name="/usr/lib/libSystem.B.dylib", arch="x86_64")
    core = macho(tmp_path / "core", INIT, needs=[system], rpaths=["/aa", "/bb"], arch="x86_64", sdk=sdk).read_bytes()
    target = package(tmp_path, "a", "cp311-cp311-macosx_11_0_x86_64", core.replace(b"/bb\0", b"/aa\0"))
    assert [(one.rule, one.severity) for one in libclash.check(target).findings] == [("duplicate-rpath", severity)]


def test_each_slice_of_a_fat_file_is_judged_alone(tmp_path):
    intel = macho(tmp_path / "intel", INIT, arch="x86_64", needs=[macho(tmp_path / "libgone.dylib", arch="x86_64")])
    core = fat(tmp_path / "core", intel, macho(tmp_path / "arm", INIT))
    report = libclash.check(package(tmp_path, "a", "cp311-cp311-macosx_11_0_universal2", core))
    assert {order.group: order.verdict for order in report.orders} == {
        "osx-64/py3.11": "fails",
        "osx-arm64/py3.11": "ok",
    }


def test_objective_c_classes_but_not_protocols_clash(tmp_path):
    def built(name, class_name):
        source = f"@protocol Shared @end __attribute__((objc_root_class)) @interface {class_name} <Shared> @end"
        source += f" @implementation {class_name} @end {INIT}"
        return package(tmp_path, name, MAC, macho(tmp_path / name, source, language="objective-c"))

    assert judge(built("a", "One"), built("b", "Other")) == ([], {})
    assert judge(built("a", "One"), built("b", "One")) == (
        [("duplicate-objc-class", "warning")],
        {"a,b": "risk", "b,a": "risk"},
    )


def test_a_metal_library_must_be_there_and_old_enough(tmp_path):
    metal = macho(tmp_path / "Metal", name="/System/Library/Frameworks/Metal.framework/Versions/A/Metal")
    core = macho(tmp_path / "core", INIT + 'const char *path(void) { return "/k.metallib"; }', needs=[metal])
    assert judge(package(tmp_path, "a", MAC, core))[0] == [("missing-resource", "warning")]
    for major, expected in ((11, []), (15, [("os-too-old", "warning")])):
        (tmp_path / "k.metallib").write_bytes(b"MTLB" + bytes(8) + bytes([major]) + bytes(80))
        assert judge(package(tmp_path, "a", MAC, core, [tmp_path / "k.metallib"]))[0] == expected


def test_executable_stack_and_static_tls(tmp_path):
    stack = elf(tmp_path / "stack", INIT, "-Wl,-z,execstack")
    assert judge(package(tmp_path, "a", LINUX, stack), system="tag") == ([("executable-stack", "warning")], {})
    tls = '__attribute__((tls_model("initial-exec"))) __thread char t[%d]; char *PyInit__core(void) { return t; }'
    small = elf(tmp_path / "small", tls % 64, "-nostdlib")
    assert judge(package(tmp_path, "a", LINUX, small)) == ([], {})
    assert judge(package(tmp_path, "a", LINUX, elf(tmp_path / "large", tls % 4096))) == (
        [("static-tls", "warning")],
        {},
    )
    musl = package(tmp_path, "a", "cp311-cp311-musllinux_1_2_x86_64", small)
    assert judge(musl) == ([("static-tls", "error")], {"a": "fails"})


def test_only_its_provider_may_carry_a_runtime_in_conda(tmp_path):
    files = {"lib/libomp.so": elf(tmp_path / "libomp.so", KMP.replace("EXPORTED", ""))}
    assert judge(conda_package(tmp_path, "llvm-openmp", files))[0] == []
    assert judge(conda_package(tmp_path, "solver", files))[0] == [("bundled-runtime", "error")]


def test_a_clobber_needs_different_bytes(tmp_path):
    a = wheel(tmp_path, "a", {"shared/__init__.py": "x = 1"})
    assert judge(a, wheel(tmp_path, "b", {"shared/__init__.py": "x = 1"}))[0] == []
    assert judge(a, wheel(tmp_path, "b", {"shared/__init__.py": "x = 2"}))[0] == [("file-clobber", "warning")]


@pytest.mark.parametrize(("content", "rules"), [("a = 1", []), ("a = 2", ["broken-record"])])
def test_a_record_in_hexadecimal(tmp_path, content, rules):
    record = f"a.py,sha256={hashlib.sha256(b'a = 1').hexdigest()},5\na-1.dist-info/METADATA,,\n"
    files = {"a.py": content, "a-1.dist-info/METADATA": "Name: a", "a-1.dist-info/RECORD": record}
    report = libclash.check(zip_file(tmp_path / "a-1-py3-none-any.whl", files))
    assert [finding.rule for finding in report.findings] == rules


def test_a_record_that_lies(tmp_path):
    record = "a/changed.py,sha256=AAAA,1\na/absent.py,,\na-1.dist-info/METADATA,,\n"
    files = {
        "a/changed.py": "",
        "a/unlisted.py": "",
        "a-1.dist-info/METADATA": "Name: a",
        "a-1.dist-info/RECORD": record,
    }
    (finding,) = libclash.check(zip_file(tmp_path / "a-1-py3-none-any.whl", files)).findings
    assert finding.rule == "broken-record"
    assert finding.message.splitlines()[1:] == [
        "Changed: a/changed.py.",
        "Listed but absent: a/absent.py.",
        "Not listed: a/unlisted.py.",
    ]


@pytest.mark.parametrize("keep", [0, 3, 100, 5000])
def test_a_truncated_extension_is_corrupt(tmp_path, keep):
    core = elf(tmp_path / "core", INIT).read_bytes()[:keep]
    assert judge(package(tmp_path, "a", LINUX, core)) == ([("corrupt-binary", "error")], {"a": "fails"})
