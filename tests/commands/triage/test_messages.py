"""Loader and runtime messages, and their look-alikes."""

import pytest

import libclash
from helpers.triage import case, verdict

pytestmark = pytest.mark.quick

UNKNOWN = ("unknown", "unknown", None)
CTYPES = (
    '  File "C:\\Python\\Lib\\ctypes\\__init__.py", line 390, in __init__\n    self._handle = _dlopen(name, mode)\n'
)
REFUSED = "code signature in <AB-CD> '/a/libz.dylib' not valid for use in process: mapped file has no cdhash"

PACKAGING = [
    ("missing-library", "libGL.so.1", "ImportError: libGL.so.1: cannot open shared object file: No such file"),
    ("missing-library", "libGL.so.1", "ImportError: libGL.so.1: cannot open sha\nred object file: No such file"),
    ("missing-library", "libz.so.2", "app: error while loading shared libraries: libz.so.2: 无法打开共享对象文件"),
    ("missing-library", "libz.so.1", "ImportError: Error loading shared library libz.so.1: No such file or directory"),
    ("missing-library", "libz.1.dylib", "dyld: Library not loaded: @rpath/li\nbz.1.dylib\n  Reason: image not found"),
    ("missing-library", "_core", "ImportError: DLL load failed while importing _core: 找不到指定的模块。"),
    ("missing-library", "nv.dll", 'OSError: [WinError 126] Error loading "C:\\new dir\\nv.dll" or one of its'),
    ("missing-library", "z.dll", "FileNotFoundError: Could not find module 'C:\\z.dll' (or one of its dependencies)."),
    ("missing-library", "z.dll", "java.lang.UnsatisfiedLinkError: C:\\tmp\\z.dll: Can't find dependent libraries"),
    (
        "missing-library",
        "libz.dylib",
        '"termination":{"details":["(ignore backtrace)"],"reasons":["Library not loaded: @rpath\\/libz.dylib","Reason',
    ),
    ("missing-symbol", "_a.so", "ImportError: Error relocating /env/_a.so: zinit: symbol not found"),
    ("missing-symbol", "_a.so", "ImportError: dlopen(/my env/_a.so, 0x0002): symbol not found in flat namespace '_f'"),
    ("missing-symbol", "libb.dylib", "dlopen(/_a.so, 2): Symbol not found: _f\n\n  Referenced from: /x y/libb.dylib\n"),
    ("missing-symbol", "_a", "ImportError: DLL load failed while importing _a: La procédure spécifiée est introuvable"),
    ("missing-symbol", None, "Exception Type: EXC_CRASH (SIGABRT)\nTermination Reason: DYLD, [0x4] Symbol missing"),
    ("symbol-version", "libm.so.6", "dlopen: **/lib/libm.so.6**: version `GLIBC_2.29' not found (required by /a.so)"),
    ("wrong-architecture", "libz.so", "OSError: /env/libz.so: wrong ELF class: ELFCLASS32"),
    ("wrong-architecture", "z.dll", f'    z = ctypes.CDLL("bin/z.dll")\n{CTYPES}OSError: [WinError 193] %1 ist keine'),
    (
        "wrong-architecture",
        "_a.so",
        "dlopen(/_a.so, 2): no suitable image found.\n/_a.so: mach-o, but wrong architecture",
    ),
    ("os-too-old", "b.so", "dyld: Symbol not found: _f\nReferenced from: /b.so (which was built for Mac OS X 11.0)"),
    (
        "code-signature",
        "libz.dylib",
        f"Library not loaded: libz.dylib\nReason: tried: '/b' (no such file), ({REFUSED})",
    ),
    ("code-signature", "libz.dylib", f"/a/libz.dylib: {REFUSED}"),
    ("static-tls", None, "ImportError: dlopen: cannot load any more object with static TLS"),
    ("executable-stack", "libz.so", "ImportError: libz.so: cannot enable executable stack as shared object requires"),
    ("duplicate-rpath", "libz.dylib", "Library not loaded: libz.dylib\nReason: tried: '/z' (duplicate LC_RPATH '/l')"),
    ("corrupt-binary", "_a.so", "ImportError: /var/task/_a.so: invalid ELF header"),
    ("duplicate-runtime", "libiomp5md.dll", "OMP: Error #15: Initializing libiomp5md.dll, but found libomp140.dll"),
]


@pytest.mark.parametrize(("cause", "library", "text"), PACKAGING)
def test_packaging_faults(cause, library, text):
    assert verdict(text) == ("packaging", cause, library)


@pytest.mark.parametrize(
    "text",
    [
        "    hp, ht = _winapi.CreateProcess(executable, args,\nOSError: [WinError 193] %1 is not a valid Win32 app",
        "ImportError: DLL load failed while importing _a: A dynamic link library (DLL) initialization routine failed.",
        '    msg << "[METAL] Command buffer execution failed: "',
        "ld.lld: error: undefined symbol: zinit",
        "io.py:13: UserWarning: Failed to load extension: libc10.so: cannot open shared object file\n  warn(",
        "libnuma.so.1: cannot open shared object file: No such file or directory, falling back to one node",
        "Could this be OMP: Error #15, an undefined symbol, or an incompatible architecture?",
        "ModuleNotFoundError: No module named 'torch'",
        "Illegal instruction: 4",
    ],
)
def test_look_alikes(text):
    assert verdict(text) == UNKNOWN


@pytest.mark.parametrize(
    "text",
    [
        'loc("add"("(mpsFileLoc): /MPSGraphUtilities.mm":228:0)): error: input types are not broadcast compatible',
        "-[_MTLCommandBuffer commit]:690: failed assertion `commit an already committed command buffer'",
        "RuntimeError: CUDA error: an illegal memory access was encountered",
    ],
)
def test_gpu_failures(text):
    assert verdict(text) == ("upstream", "gpu-kernel", None)


def test_a_miss_that_the_process_outlives_does_not_explain_its_crash():
    miss = "libcuda.so.1: cannot open shared object file: No such file or directory\n"
    assert verdict(miss + case("macos-mlx-stream-thread.txt")) == ("upstream", "memory-fault", "libmlx.dylib")


def test_a_guess_in_the_discussion_is_not_dylds_reason():
    text = case("py-macos-missing-libomp-wrapped.txt") + "\nPerhaps an incompatible architecture?\n"
    assert verdict(text) == ("packaging", "missing-library", "libomp.dylib")


def test_every_exception_of_a_chain_is_read():
    chain = case("py-linux-glibcxx-too-old.txt") + "During handling of the above exception, another one occurred:\n"
    chain += "ImportError: libfallback.so: cannot open shared object file: No such file or directory\n"
    assert verdict(chain) == ("packaging", "symbol-version", "libstdc++.so.6")


def test_duplicate_classes_count_only_when_the_crash_involves_their_library():
    warning = "objc[1]: Class SDLView is implemented in both /a/libSDL2.dylib (0x1) and /b/libSDL2.dylib (0x2). One\n"
    crash = case("macos-mlx-stream-thread.txt")
    assert verdict(warning + crash) == ("upstream", "memory-fault", "libmlx.dylib")
    inside = crash.replace("libmlx", "libSDL2")
    assert verdict(warning + inside) == ("packaging", "duplicate-objc-class", "libSDL2.dylib")


def test_an_absent_numpy_is_not_one_of_another_version():
    text = "ModuleNotFoundError: No module named 'numpy'\nImportError: numpy._core.multiarray failed to import"
    assert "found no such module" in libclash.triage(text=text).summary
