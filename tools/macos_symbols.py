"""Print knowledge/macos_symbols.txt: the first macOS that has each newer symbol of libc++ and libSystem.

Usage: macos_symbols.py ZIGLANG_WHEEL > validator/libclash/knowledge/macos_symbols.txt

It needs clang, and fetches conda-forge's libcxx. The table holds only names and version numbers, from these sources:
- libSystem: the availability attributes in Apple's headers (APSL 2.0), and libSystem.tbd, both from the ziglang wheel.
- libc++: the exports of conda-forge's build; which LLVM added each, after libcxx/lib/abi/CHANGELOG.TXT; and which macOS
  first shipped that LLVM, from __configuration/availability.h in the wheel (both Apache-2.0 WITH LLVM-exception).
"""

import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import rattler.package_streaming

from libclash.installs.resolve import conda
from libclash.installs.resolve.download import download_one
from libclash.model.platforms import dotted, parse_platform

LIBCXX_VERSION = "22.1.3"
OLDEST_MACOS = (10, 9)
HEADERS = "ziglang/lib/libc/include/any-darwin-any/"
STUB = "ziglang/lib/libc/darwin/libSystem.tbd"
AVAILABILITY = "ziglang/lib/libcxx/include/__configuration/availability.h"
HEADER_FOLDERS = ("", "sys", "os", "dispatch", "mach", "mach-o", "malloc", "libkern", "pthread", "CommonCrypto", "xpc")

ADDED_IN_LLVM = {
    12: r"_Z(NK?|T[CISTV]N)St3__1\d+basic_(filebuf|[io]fstream|stringbuf|[io]?stringstream)Ic|codecvt\w*ID[is]Du",
    14: r"_ZNSt3__18to_charsEPcS0_[def]|17bad_function_call|5ctypeIcE10table_size",
    15: r"22__libcpp_verbose_abort",
    16: r"St3__13pmr",
    18: r"19__is_posix_terminal|^__cxa_init_primary_exception",
    19: r"19bad_expected_access",
    20: r"27__from_chars_floating_point",
    21: r"13__hash_memory",
    22: r"__atomic_(monitor_global|wait_global_table|wait_native|notify_(one|all)_(native|global_table))",
}
ADDED_IN_MACOS = {
    # Today's header has dropped these systems. The versions are those of LLVM 16's <__availability>.
    (10, 12): r"St3__119__shared_mutex_base|St3__118shared_timed_mutex|St19uncaught_exceptions",
    (10, 13): r"St19bad_optional_access|St18bad_variant_access|St12bad_any_cast|^_Z(n[wa]m|d[la]Pvm?)St11align_val_t",
    (10, 15): r"St3__14__fs10filesystem",
    (11, 0): r"__libcpp_atomic_(wait|monitor)|__cxx_atomic_notify|barrier_algorithm_base",
}
RENUMBERED = {(10, 16): (11, 0), (16, 0): (26, 0)}
RE_EXPORTED = ("__cxa_init_primary_exception",)
"""Apple's libc++ passes this on from libc++abi."""
UNDECLARED = {"___chkstk_darwin": (10, 14)}
"""The compiler emits this call itself, so no header has it. Crash reports show that macOS 10.13 lacks it."""
DECLARED_LATE = {"_tlv_atexit": (10, 7), "_tlv_bootstrap": (10, 7)}
"""The headers say 10.10. Compilers emit these for thread-local variables, which clang allows from macOS 10.7."""


def shipped_llvm(wheel):
    """Return the first macOS with each LLVM release that the header knows to be shipped."""
    text = wheel.read(AVAILABILITY).decode()
    entry = r"// LLVM (\d+)\n(?://.*\n)*#  if \(defined\(__ENVIRONMENT_MAC_OS_X\w+\) && \w+ < (\d\d)(\d\d)\d\d\)"
    found = re.findall(entry, text)
    return {int(llvm): (int(major), int(minor)) for llvm, major, minor in found}


def libcxx_exports():
    records = conda.records_of("libcxx", (), parse_platform("osx-64"))
    record = next(record for record in records if str(record.version) == LIBCXX_VERSION)
    with tempfile.TemporaryDirectory() as folder:
        rattler.package_streaming.extract(download_one(conda.ref_of(record)), Path(folder))
        libraries = [Path(folder, "lib", name) for name in ("libc++.1.0.dylib", "libc++abi.1.0.dylib")]
        command = ["llvm-nm", "--defined-only", "--extern-only", "-j", *filter(Path.exists, libraries)]
        listed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return {name[1:] for name in listed.split() if name.startswith("_")} | set(RE_EXPORTED)


def libcxx_rows(wheel):
    shipped = shipped_llvm(wheel)
    patterns = {pattern: dotted(macos) for macos, pattern in ADDED_IN_MACOS.items()}
    for llvm, pattern in ADDED_IN_LLVM.items():
        # A release that has no entry came with the next one that has.
        later = [macos for release, macos in shipped.items() if release >= llvm]
        patterns[pattern] = dotted(min(later)) if later else ">" + dotted(max(shipped.values()))
    exports = sorted(libcxx_exports())
    for pattern, since in patterns.items():
        symbols = [name for name in exports if re.search(pattern, name)]
        if not symbols:
            sys.exit(f"libcxx {LIBCXX_VERSION} exports nothing like {pattern}")
        yield from (("libc++", since, name) for name in symbols)


def declarations(headers):
    """Yield each function and variable that has an availability for macOS, with the version that introduced it."""
    for header in sorted(path for folder in HEADER_FOLDERS for path in (headers / folder).glob("*.h")):
        if "AVAILAB" not in header.read_text(encoding="latin-1"):
            continue
        command = ["clang", "-target", "x86_64-apple-macos10.9", "-isystem", headers, "-fblocks", "-fsyntax-only", "-w"]
        command += ["-ferror-limit=0", "-Xclang", "-ast-dump", "-fno-color-diagnostics", "-xc", header]
        # Some headers do not compile alone, and the declarations that do are still wanted.
        tree = subprocess.run(command, capture_output=True, text=True, check=False).stdout
        for node in re.split(r"\n[|`]-", tree):
            name = re.match(r"(?:Function|Var)Decl [^'\n]* (\w+) '", node)
            since = re.search(r"\n[| ] [|`]-AvailabilityAttr .* macos (\d+)(?:[._](\d+))?", node)
            if name and since:
                yield name[1], (int(since[1]), int(since[2] or 0))


def libsystem_rows(wheel):
    exported = set(re.findall(r"(?<![\w$])_([\w$]+)", wheel.read(STUB).decode()))
    introduced = UNDECLARED | DECLARED_LATE
    with tempfile.TemporaryDirectory() as folder:
        wheel.extractall(folder, [name for name in wheel.namelist() if name.startswith(HEADERS)])
        for name, since in declarations(Path(folder, HEADERS)):
            macos = RENUMBERED.get(since, since)
            introduced[name] = min(macos, introduced.get(name, macos))
    for name, since in sorted(introduced.items(), key=lambda item: (item[1], item[0])):
        if since > OLDEST_MACOS and name in exported:
            yield "libSystem", dotted(since), name


def main():
    path = Path(sys.argv[1])
    zig = "-".join(path.name.split("-")[:2])
    print(f"# Made by tools/macos_symbols.py from {zig} and conda-forge's libcxx {LIBCXX_VERSION}.")
    print("# Library, first macOS, symbol. `>` marks a symbol that this macOS still lacks.")
    with zipfile.ZipFile(path) as wheel:
        for row in (*libcxx_rows(wheel), *libsystem_rows(wheel)):
            print(*row)


if __name__ == "__main__":
    main()
