"""What each operating system provides, where this machine cannot be asked."""

import re

from libclash.model.platforms import Version

GLIBC = re.compile(
    r"(ld-linux[\w.-]*|ld64|ld)\.so\.\d|lib(c|m|mvec|dl|rt|pthread|util|resolv|nsl|anl|BrokenLocale)\.so\.\d"
)
MUSL = re.compile(r"ld-musl-[\w-]+\.so\.1|libc\.musl-[\w-]+\.so\.1|lib(c|m|dl|rt|pthread|util|xnet)\.so(\.\d+)?")
NOT_IN_MUSL = re.compile(
    r"__\w+_(chk|finite)|__isoc23_\w+|__cxa_(thread_atexit_impl|at_quick_exit)|__register_atfork|__strn?dup|dlvsym"
    r"|__libc_single_threaded|backtrace(_symbols(_fd)?)?|gnu_get_libc_\w+|mall(info2?|opt|oc_trim)|dlmopen"
    r"|(get|set|make|swap)context"
)
"""glibc's own symbols, which code that was compiled against its headers brings along."""
ZLIB = "libz.so.1"
LINUX_PYTHON_NEEDS = ("libm.so.6", "libpthread.so.0", "libdl.so.2", "libutil.so.1", "libc.so.6")
CONDA_PYTHON_RPATH = "lib"
"""conda-forge's Python has a run path to this folder of its prefix, on Linux and macOS."""
CXX_RUNTIME = re.compile(r"libstdc\+\+\.so\.6|libgcc_s\.so\.1|libatomic\.so\.1")

# The other libraries of the manylinux policies (PEP 600, as auditwheel lists them), and of musllinux (PEP 656).
MANYLINUX = frozenset(
    {"libX11.so.6", "libXext.so.6", "libXrender.so.1", "libICE.so.6", "libSM.so.6", "libGL.so.1", "libz.so.1"}
    | {"libgobject-2.0.so.0", "libgthread-2.0.so.0", "libglib-2.0.so.0", "libexpat.so.1"}
)
MUSLLINUX = frozenset({"libz.so.1"})

# The newest libstdc++ versions that every system with at least this glibc has. A test holds them to auditwheel's.
_LIBSTDCXX_BY_GLIBC: dict[Version, dict[str, Version]] = {
    (2, 5): {"GLIBCXX": (3, 4, 8), "CXXABI": (1, 3, 1)},
    (2, 12): {"GLIBCXX": (3, 4, 13), "CXXABI": (1, 3, 3)},
    (2, 17): {"GLIBCXX": (3, 4, 19), "CXXABI": (1, 3, 7)},
    (2, 24): {"GLIBCXX": (3, 4, 22), "CXXABI": (1, 3, 10)},
    (2, 26): {"GLIBCXX": (3, 4, 24), "CXXABI": (1, 3, 11)},
    (2, 31): {"GLIBCXX": (3, 4, 28), "CXXABI": (1, 3, 12)},
    (2, 34): {"GLIBCXX": (3, 4, 29), "CXXABI": (1, 3, 13)},
    (2, 35): {"GLIBCXX": (3, 4, 30), "CXXABI": (1, 3, 13)},
    (2, 39): {"GLIBCXX": (3, 4, 33), "CXXABI": (1, 3, 15)},
}
_NEWEST_POLICY = (2, 41)
_LIBSTDCXX_EXCEPTIONS: dict[tuple[Version, str], dict[str, Version]] = {
    ((2, 26), "x86_64"): {"GLIBCXX": (3, 4, 22), "CXXABI": (1, 3, 10)},
    ((2, 39), "loongarch64"): {"GLIBCXX": (3, 4, 32), "CXXABI": (1, 3, 15)},
}
GLIBC_REFUSES_EXECUTABLE_STACK = (2, 41)
STATIC_TLS_RESERVE = 1664
"""glibc's default surplus for libraries that are opened at run time."""
STATIC_TLS_FOR_DESCRIPTORS = 512
GLIBC_RATIONS_STATIC_TLS = (2, 32)
"""From this glibc on, TLS descriptors take only their share of the surplus. Before, they take all that they can."""

# No package may ship these: they come with the hardware's driver.
DRIVERS = re.compile(
    r"lib(cuda|nvidia-[\w-]+|nvcuvid|OpenCL|vulkan|ze_loader|amdhip64)\.so(\.\d+)?"
    r"|(nvcuda|nvml|opencl|vulkan-1|ze_loader)\.dll"
)

LIBSYSTEM = "/usr/lib/libSystem.B.dylib"
MACOS_PACKAGE_MANAGERS = ("/opt/homebrew/", "/usr/local/opt/", "/usr/local/Cellar/", "/usr/local/lib/", "/opt/local/")
DYLD_FALLBACK_FOLDERS = ("/usr/local/lib", "/usr/lib")
DYLD_NO_FALLBACK_FROM_SDK = (14, 0)

# Symbols that libraries in every macOS process export, so that a flat lookup finds them unlinked.
MACOS_ALWAYS_LOADED = re.compile(
    r"_|k?(CF|NS|SC|IO|CG|Sec)[A-Z]|OBJC_|objc_|sel_|class_|dyld_|environ$|(in|de)flate|(un)?compress|crc32|adler32"
    r"|gz[a-z]+$|zlibVersion|zError|(lib)?iconv|xml[A-Z]|sqlite3_|BZ2_|lzma_"
)
# How Apple's frameworks name their symbols: with capitals, as in BLAS and LAPACK, or with one of a few prefixes.
MACOS_FRAMEWORK_SYMBOL = re.compile(
    r".*[A-Z]|[a-z\d]+_?$|(nw|sec|dispatch|os|xpc|cblas|catlas|sparse|la|gss|krb5|hv|es|vmnet|swift|au|cups)_"
)
PYTHON_API = re.compile(r"_?Py")
STANDARD_CXX = re.compile(
    r"_Z(T[VISThvcT][n\d_]*|G[VR]|Z)*(NK?)?(S[tsdioab]|\d+__(gnu_cxx|cxxabiv1))"
    r"|_Z(n[wa]|d[la])|_ZT[IS]P?K?D?[a-z]$"
)

WINDOWS_API_SETS = ("api-ms-", "ext-ms-")
WINDOWS_REDISTRIBUTABLE = re.compile(
    r"(vcruntime140(_1|_threads)?|msvcp140(_\w+)?|vcomp140|vcamp140|mfcm?140u?|concrt140|vccorlib140)\.dll"
)
_WINDOWS_NAMES = """
    aclui activeds advapi32 advpack amsi apphelp atl audioses authz avicap32 avifil32 avrt bcd bcrypt bcryptprimitives
    bluetoothapis cabinet cfgmgr32 cldapi clfsw32 clusapi combase comctl32 comdlg32 computecore comsvcs coremessaging
    credui crypt32 cryptbase cryptnet cryptsp cryptui cryptxml d2d1 d3d10 d3d10_1 d3d11 d3d12 d3d8 d3d9 d3dcompiler_47
    davclnt dbgcore dbgeng dbghelp dcomp ddraw deviceaccess devobj dhcpcsvc dhcpcsvc6 dinput dinput8 directml dnsapi
    dpapi dsound dsparse dsrole dsuiext dwmapi dwrite dxcore dxgi dxva2 elscore esent evr faultrep fltlib fontsub
    fwpuclnt gdi32 gdiplus glmf32 glu32 hid hlink httpapi icm32 icmui icu icuin icuuc iertutil imagehlp imm32
    inkobjcore iphlpapi iscsidsc kerberos kernel32 kernelbase ksuser ktmw32 loadperf logoncli lz32 magnification
    mapi32 mf mfcore mfplat mfplay mfreadwrite mfsensorgroup mfsrcsnk mgmtapi mi mmdevapi mpr mprapi msacm32 mscms
    mscoree msctf msdelta msdmo msi msimg32 msls31 mspatcha msports mstask msvcp_win msvcrt msvfw32 mswsock ncrypt
    netapi32 netprofm netutils newdev ninput normaliz nsi ntdll ntdsapi ntmarta ntshrui odbc32 odbccp32 ole32 oleacc
    oleaut32 oledlg opengl32 p2p pathcch pdh peerdist powrprof prntvpt profapi propsys psapi quartz query qwave
    rasapi32 rasdlg resutils riched20 rometadata rpcns4 rpcrt4 rstrtmgr rtutils rtworkq samcli scarddlg schannel
    sechost secur32 sensapi sensorsapi setupapi sfc shcore shdocvw shell32 shfolder shlwapi slc snmpapi srclient
    srvcli sspicli t2embed tapi32 tbs tdh tokenbinding traffic twinapi txfw32 ucrtbase uiautomationcore urlmon user32
    userenv usp10 uxtheme version virtdisk vssapi wcmapi wdscore webauthn webservices websocket wecapi wer wevtapi
    win32u winbio windowscodecs winfax winhttp winhvplatform wininet winml winmm winscard winsta wintrust wintypes
    winusb wkscli wlanapi wldap32 wldp wmi wmvcore wofutil ws2_32 wscapi wsdapi wsmsvc wsnmp32 wsock32 wtsapi32
    xaudio2_8 xaudio2_9 xinput1_4 xinput9_1_0 xmllite xolehlp xpsprint
"""
_KNOWN_DLL_NAMES = """
    advapi32 bcrypt bcryptprimitives cfgmgr32 clbcatq combase comctl32 comdlg32 coml2 crypt32 difxapi gdi32 gdi32full
    gdiplus imagehlp imm32 kernel32 kernelbase msctf msvcp_win msvcrt normaliz nsi ntdll ole32 oleaut32 psapi rpcrt4
    sechost setupapi shcore shell32 shlwapi ucrtbase user32 win32u wintrust wldap32 ws2_32
"""
KNOWN_DLLS = frozenset(f"{name}.dll" for name in _KNOWN_DLL_NAMES.split())
"""The KnownDLLs of Windows 10 and 11, with those that they import. Only these beat a package's file of their name."""
WINDOWS_SYSTEM = KNOWN_DLLS | {f"{name}.dll" for name in _WINDOWS_NAMES.split()} | {"winspool.drv", "bthprops.cpl"}
CONDA_DLL_FOLDERS = ("Library/mingw-w64/bin", "Library/usr/bin", "Library/bin", "Scripts", "bin")
WINDOWS_CXX_RUNTIME = re.compile(r"msvcp140(_\w+)?(-[0-9a-f]{8,32})?\.dll")
MSVC_MUTEX_CHANGE = (14, 40)
"""From this toolset on, std::mutex crashes with an older runtime."""
MSVC_MUTEX_LOCK = "_Mtx_lock"
MSVC_MUTEX_SETUP = "_Mtx_init_in_situ"

FIPS_SELF_TEST = "fips-self-test"
FIPS_SELF_TEST_MARKER = b"FATAL FIPS SELFTEST FAILURE\0"
"""The OpenSSL 1 of Red Hat and of SUSE has this. In OpenSSL 3 the test is in a provider, which wheels do not bundle."""


def musl_loader(machine: str) -> str:
    """Return the path of musl's loader, which is also its whole C library."""
    return f"/lib/ld-musl-{machine.replace('arm64', 'aarch64')}.so.1"


def is_libpython(name: str, program_name: str) -> bool:
    """Whether a library is the one that comes with the Python of this name, such as `python3.11`."""
    own = f"lib{program_name}"
    return name.startswith((own + ".so", own + "m.so", own + "-c.so", "libpython3.so"))


def is_third_party_cxx(symbol: str) -> bool:
    """Whether a symbol is a C++ name that no system's standard library defines."""
    return symbol.startswith("_Z") and "@" not in symbol and not STANDARD_CXX.match(symbol)


def libstdcxx_limits(glibc: Version, machine: str) -> dict[str, Version]:
    """Return the newest GLIBCXX and CXXABI versions that a manylinux tag allows. Empty beyond the known policies."""
    if (glibc, machine) in _LIBSTDCXX_EXCEPTIONS:
        return _LIBSTDCXX_EXCEPTIONS[glibc, machine]
    reached = [version for version in _LIBSTDCXX_BY_GLIBC if version <= glibc]
    if not reached or glibc > _NEWEST_POLICY:
        return {}
    return _LIBSTDCXX_BY_GLIBC[max(reached)]
