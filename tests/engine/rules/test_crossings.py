"""Symbols that cross between packages, beside the twins that must stay quiet. The Linux ones are also run."""

import shutil
import subprocess
from pathlib import Path

import pytest

import libclash
from helpers.native import elf, macho
from helpers.pairs import INIT, MAC, alarms, run, with_extension, with_library


def cxx(path, source, *flags, defines=()):
    """`elf` compiles C, so the C++ goes in as a file of its own."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".cpp").write_text(source)
    return elf(path, "", "-fPIC", *defines, path.with_suffix(".cpp"), *flags, compiler=("g++",))


def scaling_pair(folder, mode="RTLD_GLOBAL", attribute="", flags=(), first_flags=()):
    first = elf(folder / "libfirst.so", "int scale(void) { return 1; }", *first_flags)
    source = f"{attribute} int scale(void) {{ return 2; }} int answer(void) {{ return scale(); }}"
    second = elf(folder / "libsecond.so", source, *flags)
    return with_library(folder, "first", first, mode=mode), with_library(folder, "second", second)


def answer(folder, wheels, order="first, second"):
    done = run(folder, wheels, f"import {order}; print(second.lib.answer())")
    assert done.returncode == 0, done.stderr
    return int(done.stdout)


def test_one_packages_function_answers_the_others_call(tmp_path):
    wheels = scaling_pair(tmp_path)
    assert (answer(tmp_path, wheels), answer(tmp_path, wheels, "second, first")) == (1, 2)
    (finding,), verdicts = alarms(*wheels)
    assert (finding.id, finding.severity, finding.symbols) == ("interposed-symbol:first+second", "warning", ("scale",))
    assert verdicts == {"first,second": "risk"}
    assert set(finding.packages) == {"first", "second"}
    assert "-fvisibility=hidden" in finding.remedy
    assert "`import second; import first`" in finding.remedy


@pytest.mark.parametrize(
    "cure",
    [
        {"mode": "RTLD_LOCAL"},
        {"attribute": '__attribute__((visibility("hidden")))'},
        {"attribute": '__attribute__((visibility("protected")))'},
        {"flags": ["-Wl,-Bsymbolic"]},
        {"flags": ["-Wl,--default-symver,-soname,libsecond.so"], "first_flags": ["-Wl,--default-symver,-soname,x"]},
    ],
    ids=["local", "hidden", "protected", "symbolic", "versions"],
)
def test_each_cure_keeps_the_call_at_home(tmp_path, cure):
    wheels = scaling_pair(tmp_path, **cure)
    assert answer(tmp_path, wheels) == 2
    assert alarms(*wheels, orders=["first,second"]) == ([], {})


def test_a_global_library_displaces_a_bundled_one_and_the_family_is_named(tmp_path):
    first = elf(tmp_path / "libfirst.so", "int ZSTD_versionNumber(void) { return 1; }")
    zstd = elf(
        tmp_path / "libzstd-0a1b2c3d.so", "int ZSTD_versionNumber(void) { return 2; }", soname="libzstd-0a1b2c3d.so"
    )
    source = "int ZSTD_versionNumber(void); int answer(void) { return ZSTD_versionNumber(); }"
    second = elf(tmp_path / "libsecond.so", source, needs=[zstd], rpath="$ORIGIN")
    wheels = (
        with_library(tmp_path, "first", first, mode="RTLD_GLOBAL"),
        with_library(tmp_path, "second", second, [zstd]),
    )
    assert answer(tmp_path, wheels) == 1
    (finding,), _ = alarms(*wheels)
    assert "Symbols of zstd in first" in finding.message


def unique_pair(folder, first_type, first_value, second_type, second_value, extra=("", "")):
    """Each has a static variable in an inline function, which GCC makes GNU-unique."""
    wheels = []
    for name, kind, value, more in zip(
        ("first", "second"), (first_type, second_type), (first_value, second_value), extra, strict=True
    ):
        source = f"namespace kit {{ inline {kind} &limit() {{ static {kind} n = {value}; return n; }} {more} }}"
        source += 'extern "C" int answer() { return kit::limit(); }'
        wheels.append(with_library(folder, name, cxx(folder / f"lib{name}.so", source)))
    return wheels


@pytest.mark.parametrize(
    ("first_type", "first_value", "words"),
    [("int", 1, "different values"), ("long", 1, "disagree on the size"), ("int", 2, None)],
)
def test_a_unique_variable_crosses_without_any_flag(tmp_path, first_type, first_value, words):
    wheels = unique_pair(tmp_path, first_type, first_value, "int", 2)
    assert answer(tmp_path, wheels) == first_value
    found, verdicts = alarms(*wheels)
    if words is None:
        assert (found, verdicts) == ([], {})
        assert [finding.rule for finding in libclash.check(wheels).findings] == ["interposed-symbol"]
    else:
        assert words in found[0].message
        assert verdicts == {"first,second": "risk", "second,first": "risk"}


@pytest.mark.parametrize(("second_parameter", "is_reported"), [("long", True), ("int", False)])
def test_copies_with_other_interfaces_must_not_share_state(tmp_path, second_parameter, is_reported):
    functions = "void open({0}) {{}} void read({0}) {{}} void close({0}) {{}}"
    wheels = unique_pair(tmp_path, "int", 0, "int", 0, (functions.format("int"), functions.format(second_parameter)))
    found, _ = alarms(*wheels)
    assert ["different interfaces" in finding.message for finding in found] == [True] * is_reported


def mac_package(folder, name, source, *flags, **options):
    source = f'extern "C" {{ {INIT} }} const char *{name} = "{name}"; {source}'
    core = macho(folder / name / "core", source, *flags, language="c++", bundle=True)
    return with_extension(folder, name, core, MAC, **options)


PROTOBUF = """
namespace absl {{ struct Cord; }}
namespace google {{ namespace protobuf {{ namespace internal {{
    struct ShutdownData {{ static int *get() {{ static int data; return &data; }} }};
    struct LogMessage {{ void Finish(); }};
    int *use() {{ return ShutdownData::get(); }}
    {}
}} }} }}
"""
OLD_PROTOBUF = PROTOBUF.format("void LogMessage::Finish() {}")
NEW_PROTOBUF = PROTOBUF.format("void Parse(absl::Cord *) {}")


def test_dyld_merges_the_state_of_two_protobuf_generations(tmp_path):
    (finding,), verdicts = alarms(mac_package(tmp_path, "a", OLD_PROTOBUF), mac_package(tmp_path, "b", NEW_PROTOBUF))
    assert (finding.rule, finding.severity) == ("interposed-symbol", "error")
    assert verdicts == {"a,b": "fails", "b,a": "fails"}
    assert "protobuf 21 or earlier" in finding.message
    assert "exported_symbols_list" in finding.remedy


def test_one_generation_or_an_export_list_is_quiet(tmp_path):
    old = mac_package(tmp_path, "a", OLD_PROTOBUF)
    assert alarms(old, mac_package(tmp_path, "b", OLD_PROTOBUF)) == ([], {})
    assert alarms(old, mac_package(tmp_path, "c", NEW_PROTOBUF, "-exported_symbol", "_PyInit__core")) == ([], {})


@pytest.mark.parametrize(
    ("function", "expected"),
    [("AbslInternalPerThreadSemWait_lts_1", {"a,b": "risk", "b,a": "risk"}), ("AbslInternalSleepFor_lts_1", {})],
)
def test_only_inline_code_with_private_state_splits_a_library(tmp_path, function, expected):
    source = f'extern "C" __attribute__((weak)) void {function}() {{}} void block() {{ {function}(); }}'
    _, verdicts = alarms(mac_package(tmp_path, "a", source), mac_package(tmp_path, "b", source))
    assert verdicts == expected


SOLVER = """
struct Solver {{
    int size() {{ return count; }}
    void open({0}); void read({0}); void close({0});
    {0} first; int count;
}};
void Solver::open({0}) {{}} void Solver::read({0}) {{}} void Solver::close({0}) {{}}
int (Solver::*kept)() = &Solver::size;
"""


@pytest.mark.parametrize(("parameter", "expected"), [("long", {"a,b": "risk", "b,a": "risk"}), ("int", {})])
def test_inline_code_must_not_cross_between_other_interfaces(tmp_path, parameter, expected):
    first = mac_package(tmp_path, "a", SOLVER.format("int"))
    found, verdicts = alarms(first, mac_package(tmp_path, "b", SOLVER.format(parameter)))
    assert verdicts == expected
    assert [finding.symbols for finding in found] == [("Solver::size()",)] * bool(expected)


APPEND = "_ZNSt3__112basic_stringIcNS_11char_traitsIcEENS_9allocatorIcEEE6appendEPKcm"


@pytest.mark.parametrize(
    ("arch", "attributes", "expected"),
    [
        ("x86_64", "weak", {"user,holder": "risk"}),
        ("x86_64", 'weak, visibility("hidden")', {}),
        ("arm64", "weak", {}),
    ],
)
def test_a_static_libcxx_must_be_hidden(tmp_path, arch, attributes, expected):
    def package(name, source, needs=()):
        core = macho(tmp_path / name / "core", INIT + source, arch=arch, needs=needs)
        return with_extension(tmp_path, name, core, MAC.replace("arm64", arch))

    system = macho(tmp_path / "libc++.1.dylib", f"void {APPEND}(void) {{}}", arch=arch, name="/usr/lib/libc++.1.dylib")
    call = f"void work(void) {{ {APPEND}(); }}"
    user = package("user", f"void {APPEND}(void); {call}", [system])
    holder = package("holder", f"__attribute__(({attributes})) void {APPEND}(void) {{}} {call}")
    found, verdicts = alarms(user, holder)
    assert verdicts == expected
    assert [finding.id for finding in found] == ["split-cxx-runtime:holder"] * bool(expected)
    assert all("`import holder; import user`" in finding.remedy for finding in found)


@pytest.mark.parametrize(("flags", "expected"), [(["-flat_namespace"], {"a,b": "risk"}), ([], {})])
def test_a_flat_lookup_takes_the_first_definition(tmp_path, flags, expected):
    first = mac_package(tmp_path, "a", "int scale() { return 1; }")
    second = mac_package(tmp_path, "b", "int scale() { return 2; } int answer() { return scale(); }", *flags)
    assert alarms(first, second)[1] == expected


STREAMS = (
    '#include <sstream>\nextern "C" int answer() { std::ostringstream text; text << 2.5; return text.str().size(); }'
)


@pytest.mark.parametrize(("flags", "rules"), [([], ["split-cxx-runtime"]), (["-Wl,--exclude-libs,ALL"], [])])
def test_a_static_libstdcxx_must_be_hidden(tmp_path, flags, rules):
    first = with_library(tmp_path, "first", cxx(tmp_path / "libfirst.so", STREAMS, "-static-libstdc++", *flags))
    second = with_library(tmp_path, "second", cxx(tmp_path / "libsecond.so", STREAMS))
    assert [finding.rule for finding in alarms(first, second)[0]] == rules


MATCHING = """
#include <regex>
#include <sstream>
extern "C" int answer() {
    std::ostringstream text;
    text << 2.5;
    return std::regex_match(text.str(), std::regex("[a-z]+[[=a=]]"));
}
"""


def test_a_second_libstdcxx_that_is_opened_by_its_path(tmp_path):
    system = subprocess.check_output(["g++", "-print-file-name=libstdc++.so.6"], text=True).strip()
    bundled = Path(shutil.copy(system, tmp_path))
    first = with_library(tmp_path, "first", cxx(tmp_path / "libfirst.so", "#include <iostream>"))
    later = cxx(tmp_path / "liblater.so", MATCHING)
    opening = "later = ctypes.CDLL(os.path.join(os.path.dirname(__file__), 'liblater.so'))"
    second = with_library(tmp_path, "second", bundled, [later], mode="RTLD_GLOBAL", more_code=opening)
    work = "second.later.answer()"
    assert run(tmp_path, [first, second], f"import first, second; {work}").returncode != 0
    assert run(tmp_path, [first, second], f"import second, first; {work}").returncode == 0
    found, verdicts = alarms(first, second)
    assert [finding.id for finding in found] == ["split-cxx-runtime:second"]
    assert verdicts == {"first,second": "risk"}


DEVICE = "_ZNSt13random_device"
NEW_INIT = f"{DEVICE}7_M_initERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
OLD_INIT = f"{DEVICE}7_M_initERKSs"
REST = (f"{DEVICE}9_M_getvalEv", f"{DEVICE}7_M_finiEv")


@pytest.mark.parametrize(
    ("held", "mode", "string_abi", "crashes"),
    [
        ((NEW_INIT, OLD_INIT, *REST), "RTLD_GLOBAL", 0, False),
        ((NEW_INIT, OLD_INIT, *REST), "RTLD_LOCAL", 0, True),
        ((NEW_INIT, OLD_INIT, *REST), "RTLD_LOCAL", 1, False),
        ((OLD_INIT,), "RTLD_GLOBAL", 0, True),
        ((OLD_INIT,), "RTLD_LOCAL", 0, False),
    ],
)
def test_a_part_of_libstdcxx_breaks_only_if_it_is_split(tmp_path, held, mode, string_abi, crashes):
    # Like an old copy, these leave something in the object that today's library takes for a function's address.
    source = "".join(f"int {name}(long *device) {{ device[0] = device[1] = 1; return 0; }}" for name in held)
    holder = elf(tmp_path / "libfirst.so", source, "-lstdc++")
    rolling = '#include <random>\nextern "C" int answer() { return std::random_device()(); }'
    victim = cxx(tmp_path / "libsecond.so", rolling, defines=[f"-D_GLIBCXX_USE_CXX11_ABI={string_abi}"])
    wheels = with_library(tmp_path, "first", holder, mode=mode), with_library(tmp_path, "second", victim)
    assert bool(run(tmp_path, wheels, "import first, second; second.lib.answer()").returncode) is crashes
    found, verdicts = alarms(*wheels)
    assert [finding.rule for finding in found] == ["split-cxx-runtime"] * crashes
    assert verdicts == ({"first,second": "risk"} if crashes else {})
