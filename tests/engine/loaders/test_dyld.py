"""dyld's rules as small packages. The model judges them on every host, and a Mac also imports them for real.

Each scenario names the function of apple-oss-distributions/dyld that it is taken from.
"""

import platform
import struct
import sys

import pytest

from helpers import packages
from helpers.native import macho
from helpers.running_loaders import own_python
from helpers.scenarios import CALLS, DEFINES, Package, module_source, opens
from libclash.model.platforms import host_os_version
from libclash.packages.binaries.edits import Edits
from libclash.packages.binaries.rewrite import rewrite

IS_MAC = sys.platform == "darwin"
ARCH = platform.machine() if IS_MAC else "arm64"
WEAK = "__attribute__((weak)) "
IMPORT = "from . import ext\n"
HERE = ["@loader_path"]
STUB = """--- !tapi-tbd
tbd-version: 4
targets: [ {arch}-macos ]
install-name: '{name}'
exports:
  - targets: [ {arch}-macos ]
    symbols: [ {symbol} ]
...
"""
SCENARIOS = []


class MacPackage(Package):
    tag = f"cp311-abi3-macosx_11_0_{ARCH}"

    def stub(self, name, symbol):
        """Describe a library of the system to the linker, where it also looks for those of other libraries."""
        path = self.root / name.lstrip("/@").replace(".dylib", ".tbd")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(STUB.format(arch=ARCH, name=name, symbol=symbol))
        return path

    def dylib(self, path, source="", *flags, needs=(), system=True, **options):
        if system:
            needs = [*needs, self.stub("/usr/lib/libSystem.B.dylib", "dyld_stub_binder")]
        flags = "-syslibroot", self.root, *flags
        return macho(self.root / path, "#define EXPORT\n" + source, *flags, needs=needs, arch=ARCH, **options)

    def extension(self, source="", *flags, module="ext", **options):
        return self.dylib(f"pkg/{module}.abi3.so", source + module_source(module), *flags, bundle=True, **options)


def patch(path, old, new):
    """Change bytes that no linker would write, and sign the file again."""
    data = path.read_bytes()
    assert old in data
    path.write_bytes(data.replace(old, new, 1))
    rewrite({path: Edits(sign=True)})


def scenario(function=None, *, from_macos=(12,)):
    if function is None:
        return lambda function: scenario(function, from_macos=from_macos)
    SCENARIOS.append(pytest.param(function, from_macos, id=function.__name__))
    return function


@scenario
def a_loaded_rpath_name_answers_without_a_search(pkg):
    """Loader::getLoader"""
    library = pkg.dylib("pkg/sub/libx.dylib", DEFINES)
    pkg.extension(CALLS, needs=[library])
    return {IMPORT: False, opens("sub/libx.dylib") + IMPORT + "ctypes.CDLL('libx.dylib')": True}


@scenario
def a_loaded_image_answers_to_any_install_name(pkg):
    """JustInTimeLoader::matchesPath"""
    expected = {}
    for module, name in (("bare", "libbare.dylib"), ("relative", "out/librelative.dylib"), ("full", "/b/libf.dylib")):
        pkg.extension(CALLS, needs=[pkg.dylib(f"pkg/lib{module}.dylib", DEFINES, name=name)], module=module)
        expected[f"from . import {module}"] = False
        expected[opens(f"lib{module}.dylib") + f"from . import {module}"] = True
    return expected


@scenario
def rpaths_come_from_ancestors_and_not_from_siblings(pkg):
    """JustInTimeLoader::loadDependents"""
    user = pkg.dylib("pkg/libuser.dylib", CALLS, needs=[pkg.dylib("pkg/sub/libx.dylib", DEFINES)])
    sibling = pkg.dylib("pkg/libsibling.dylib", rpaths=["@loader_path/sub"])
    pkg.extension(needs=[sibling, user], rpaths=HERE)
    pkg.extension(needs=[user], rpaths=[*HERE, "@loader_path/sub/"], module="parent")
    return {IMPORT: False, "from . import parent": True}


@scenario
def only_rtld_local_hides_and_only_the_opened_file(pkg):
    """APIs::dlopen_from"""
    pkg.dylib("pkg/libtop.dylib", needs=[pkg.dylib("pkg/libx.dylib", DEFINES)], rpaths=HERE)
    pkg.extension(CALLS)
    return {
        opens("libx.dylib") + IMPORT: False,
        opens("libx.dylib", "os.RTLD_NOW") + IMPORT: True,
        opens("libx.dylib", "os.RTLD_GLOBAL | os.RTLD_LOCAL") + IMPORT: False,
        opens("libx.dylib") + opens("libx.dylib", "ctypes.RTLD_GLOBAL") + IMPORT: True,
        opens("libtop.dylib") + IMPORT: True,
    }


@scenario
def an_import_is_visible_unless_the_flags_say_local(pkg):
    """APIs::dlopen_from"""
    pkg.extension(DEFINES, module="provider")
    pkg.extension(CALLS)
    both = "from . import provider, ext"
    return {both: True, "sys.setdlopenflags(os.RTLD_NOW | os.RTLD_LOCAL)\n" + both: False}


@scenario
def a_flat_lookup_skips_a_hidden_dependency(pkg):
    """Loader::resolveSymbol"""
    pkg.extension(CALLS, "-flat_namespace", needs=[pkg.dylib("pkg/libx.dylib", DEFINES)], rpaths=HERE)
    return {IMPORT: True, opens("libx.dylib") + IMPORT: False}


@scenario
def a_hidden_weak_definition_serves_opcodes_and_not_chained_fixups(pkg):
    """Loader::resolveSymbol"""
    library = pkg.dylib("pkg/libx.dylib", WEAK + DEFINES)
    pkg.extension(CALLS, "-no_fixup_chains", needs=[library], rpaths=HERE)
    pkg.extension(CALLS, "-fixup_chains", needs=[library], rpaths=HERE, module="chained", minos="12.0")
    hide = opens("libx.dylib")
    return {hide + IMPORT: True, "from . import chained": True, hide + "from . import chained": False}


@scenario
def rtld_lazy_forgives_a_function_and_not_a_variable(pkg):
    """Loader::resolveSymbol"""
    pkg.extension(CALLS, "-no_fixup_chains")
    pkg.extension("extern int absent; int get(void) { return absent; }", "-no_fixup_chains", module="data")
    lazily = "sys.setdlopenflags(os.RTLD_LAZY)\n"
    return {IMPORT: False, lazily + IMPORT: True, lazily + "from . import data": False}


@scenario
def rtld_noload_loads_nothing(pkg):
    """Loader::getLoader"""
    pkg.extension(CALLS, needs=[pkg.dylib("pkg/sub/libx.dylib", DEFINES)])
    asks = f"try:\n    {opens('sub/libx.dylib', 'os.RTLD_NOLOAD')}except OSError:\n    "
    return {asks + "pass\n" + IMPORT: False, asks + opens("sub/libx.dylib") + IMPORT: True}


@scenario
def a_two_level_import_looks_only_in_its_library_and_its_reexports(pkg):
    """Loader::hasExportedSymbol"""
    linked = pkg.dylib("elsewhere/libx.dylib", DEFINES)
    pkg.dylib("pkg/libx.dylib")
    other = pkg.dylib("pkg/libother.dylib", DEFINES, name="@loader_path/libother.dylib")
    pkg.extension(CALLS, needs=[linked, other], rpaths=HERE)
    front = pkg.dylib("pkg/libfront.dylib", "", "-reexport_library", other)
    pkg.extension(CALLS, needs=[front], rpaths=HERE, module="through")
    return {IMPORT: False, "from . import through": True}


@scenario
def an_undefined_symbol_that_nothing_binds_is_not_looked_up(pkg):
    """Fixups::forEachBindTarget"""
    linked = pkg.dylib("elsewhere/libx.dylib", "int gone(void) { return 1; }")
    pkg.dylib("pkg/libx.dylib")
    calls = "int gone(void); int use(void) { return gone(); }"
    expected = {}
    for encoding, flags in (("default", ()), ("chained", ("-fixup_chains",))):
        pkg.extension("", "-u", "_gone", *flags, needs=[linked], rpaths=HERE, module=f"lists_{encoding}")
        pkg.extension(calls, *flags, needs=[linked], rpaths=HERE, module=f"calls_{encoding}")
        expected[f"from . import lists_{encoding}"] = True
        expected[f"from . import calls_{encoding}"] = False
    return expected


@scenario
def a_weak_dylib_may_be_absent(pkg):
    """JustInTimeLoader::loadDependents"""
    pkg.extension(CALLS, "-weak_library", pkg.dylib("elsewhere/libx.dylib", DEFINES), rpaths=HERE)
    return {IMPORT: True}


@scenario(from_macos=(14,))
def usr_lib_is_a_fallback_before_sdk_14(pkg):
    """PathOverrides::forEachDylibFallback"""
    zlib = pkg.stub("@rpath/libz.1.dylib", "_zlibVersion")
    source = "int zlibVersion(void); int ask(void) { return zlibVersion(); }"
    pkg.extension(source, needs=[zlib], sdk="13.3", rpaths=HERE)
    pkg.extension(source, needs=[zlib], sdk="14.0", rpaths=HERE, module="newer")
    return {IMPORT: True, "from . import newer": False}


@scenario
def usr_lib_holds_only_what_macos_ships(pkg):
    """Loader::getLoader, with the shared cache's list of libraries"""
    names = {"searched": "@rpath/liblapack.3.dylib", "named": "/usr/lib/libomp.dylib", "real": "/usr/lib/libz.1.dylib"}
    for module, name in names.items():
        pkg.extension(needs=[pkg.dylib(f"elsewhere/{module}.dylib", name=name)], sdk="11.0", module=module)
    return {f"from . import {module}": module == "real" for module in names}


@scenario
def executable_path_is_not_in_a_venv(pkg):
    """Loader::expandAtExecutablePath"""
    name = "@executable_path/../lib/python3.11/site-packages/pkg/libx.dylib"
    pkg.extension(CALLS, needs=[pkg.dylib("pkg/libx.dylib", DEFINES, name=name)])
    return {IMPORT: False}


@scenario
def the_file_system_ignores_case(pkg):
    """APFS, as macOS formats it"""
    pkg.extension(CALLS, needs=[pkg.dylib("pkg/sub/libx.dylib", DEFINES, name="@loader_path/SUB/libX.dylib")])
    return {IMPORT: True}


@scenario
def a_bundle_is_passed_over_unless_it_is_loaded(pkg):
    """JustInTimeLoader::makeJustInTimeLoaderDisk"""
    pkg.dylib("pkg/libx.dylib", DEFINES, bundle=True)
    library = pkg.dylib("pkg/sub/libx.dylib", DEFINES)
    pkg.extension(CALLS, needs=[library], rpaths=HERE)
    pkg.extension(CALLS, needs=[library], rpaths=[*HERE, "@loader_path/sub"], module="further")
    return {IMPORT: False, opens("libx.dylib") + IMPORT: True, "from . import further": True}


@scenario
def versions_are_not_compared(pkg):
    """Loader::getLoader and Loader::tooNewErrorAddendum"""
    linked = pkg.dylib("elsewhere/libx.dylib", DEFINES, "-compatibility_version", "9", "-current_version", "9")
    pkg.dylib("pkg/libx.dylib", DEFINES, "-no_fixup_chains", minos="99.0")
    pkg.extension(CALLS, needs=[linked], rpaths=HERE)
    return {IMPORT: True}


def by_sdk(build, accepted, refused):
    build(module="accepted", sdk=accepted)
    build(module="refused", sdk=refused)
    return {"from . import accepted": True, "from . import refused": False}


@scenario(from_macos=(15, 4))
def no_uuid(pkg):
    """Header::validSemanticsUUID"""
    return by_sdk(lambda **options: pkg.extension("", "-no_uuid", **options), "11.3", "12.0")


@scenario(from_macos=(15, 4))
def no_linked_dylib(pkg):
    """Header::validSemanticsLinkedDylibs"""
    return by_sdk(lambda **options: pkg.extension("", "-bind_at_load", system=False, **options), "15.2", "15.4")


@scenario(from_macos=(15, 4))
def a_repeated_dylib(pkg):
    """Header::validSemanticsLinkedDylibs"""
    both = [pkg.dylib("pkg/libx.dylib"), pkg.dylib("elsewhere/liby.dylib")]

    def build(**options):
        patch(pkg.extension(needs=both, rpaths=HERE, **options), b"liby", b"libx")

    return by_sdk(build, "14.5", "26.0")


@scenario(from_macos=(15, 4))
def a_repeated_rpath(pkg):
    """Header::validSemanticsRPath"""
    return by_sdk(
        lambda **options: patch(pkg.extension(rpaths=["/aa", "/bb"], **options), b"/bb", b"/aa"), "15.2", "26.0"
    )


@scenario(from_macos=(15, 4))
def data_const_without_its_flag(pkg):
    """Header::validSegment"""

    def build(**options):
        path = pkg.extension("extern int environ; void *get(void) { return &environ; }", **options)
        data = path.read_bytes()
        start = data.index(b"__DATA_CONST")
        header = data[start : start + 64]
        assert header.endswith(struct.pack("<I", 0x10))
        patch(path, header, header[:-4] + bytes(4))

    return by_sdk(build, "15.5", "26.0")


@pytest.mark.parametrize(("build", "from_macos"), SCENARIOS)
def test_the_model(build, from_macos, tmp_path):
    package = MacPackage(tmp_path)
    expected = build(package)
    assert {code: package.is_predicted_to_import(code) for code in expected} == expected


@pytest.mark.skipif(not IS_MAC, reason="only a Mac has dyld")
@pytest.mark.parametrize(("build", "from_macos"), SCENARIOS)
def test_dyld_itself(build, from_macos, tmp_path):
    if host_os_version() < from_macos:
        pytest.skip(f"dyld does this from macOS {from_macos}")
    package = MacPackage(tmp_path)
    expected = build(package)
    assert {code: package.imports(code, own_python) for code in expected} == expected


@pytest.mark.parametrize(
    ("build", "identity"),
    [
        (no_uuid, "refused-mach-o:pkg:no-uuid"),
        (no_linked_dylib, "refused-mach-o:pkg:no-dylib"),
        (a_repeated_dylib, "refused-mach-o:pkg:duplicate-dylib"),
        (data_const_without_its_flag, "refused-mach-o:pkg:data-const"),
        (a_bundle_is_passed_over_unless_it_is_loaded, "refused-mach-o:pkg:not-a-dylib"),
    ],
)
def test_a_refused_file_is_one_error(build, identity, tmp_path):
    package = MacPackage(tmp_path)
    failing = next(code for code, imports in build(package).items() if not imports)
    assert [(finding.id, finding.severity) for finding in package.check(failing).findings] == [(identity, "error")]


@pytest.mark.parametrize(("floor", "rules"), [("13.0", ["os-too-old"]), ("13.3", [])])
def test_condas_osx_requirement_has_a_minor_version(floor, rules, tmp_path):
    package = MacPackage(tmp_path)
    files = {"lib/libx.dylib": package.dylib("elsewhere/libx.dylib", minos="13.3")}
    subdir = "osx-arm64" if ARCH == "arm64" else "osx-64"
    library = packages.conda_package(tmp_path, "libx", files, subdir, depends=[f"__osx >={floor}"])
    assert [finding.rule for finding in package.check("", library).findings] == rules
