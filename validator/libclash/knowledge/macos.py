"""What macOS keeps in /usr/lib, and which flaws in a file each dyld refuses."""

import posixpath
import re
from typing import NamedTuple

from libclash.model.platforms import Version, dotted

# The libraries whose names a package could also have. Each is there without a version, and with those listed.
_USR_LIB = """
    System:B apr-1:0 aprutil-1:0 archive:2 auditd:0 blas boringssl bsm:0 bz2:1.0:1.0.5:1.0.8 c c++:1 c++abi cblas
    charset:1:1.0.0 clapack cmph com_err compression coretls crypto:0.9.7:0.9.8:35:41:42:44:46 cups:2 cupscgi:1
    cupsimage:2 cupsmime:1 cupsppdc:1 curl:3:4 curses dbm des425 dl dns_services dtrace ecpg:6 edit:2:3:3.0
    energytrace expat:1 exslt:0 f77lapack ffi form:5.4 gcc_s:1 germantok gmalloc gssapi_krb5 heimdal-asn1
    hunspell-1.2:0:0.0.0 iconv:2:2.4.0 icucore:A info iodbc:2:2.1.18 iodbcinst:2:2.1.18 ipconfig ipsec:A k5crypto krb4
    krb5 krb524 krb5support ktrace langid lapack lber ldap ldap_r lzma:5 m mecab mecabra menu:5.4 mx:A ncurses:5:5.4
    netsnmp:5:15:25 network networkextension objc:A odmodule pam:1:2 panel:5.4 pcap:A pcre:0 pcreposix:0 pmenergy
    pmsample poll prequelite proc pthread quit readline resolv:9 rpcsvc ruby:2.6 sandbox:1 sasl2:2:2.0.1:2.0.15:2.0.21
    spindump sqlite3:0 ssl:0.9.7:0.9.8:35:43:44:46:48 stdc++:6:6.0.9 sysmon systemstats tailspin tcl tcl8.5 termcap
    tidy:A tk tk8.5 util:1.0 util1.0 xar:1 xcselect xml2:2 xo xslt:1 z:1:1.1.3:1.2.5:1.2.8:1.2.11:1.2.12
"""
_APPLES_OWN_NAME = re.compile(r"[^.]*[A-Z]")
"""Apple has hundreds of private libraries there, and names nearly all of them with capitals."""


def _file_names() -> frozenset[str]:
    names = set()
    for entry in _USR_LIB.split():
        stem, *versions = entry.split(":")
        names.add(f"lib{stem}.dylib")
        names.update(f"lib{stem}.{version}.dylib" for version in versions)
    return frozenset(names)


_USR_LIB_FILES = _file_names()


def ships(path: str) -> bool:
    """Whether macOS is known to have a library at this path. A search finds nothing else there."""
    folder, name = posixpath.split(posixpath.normpath(path))
    if folder == "/usr/lib":
        return name in _USR_LIB_FILES
    if folder == "/usr/lib/swift":
        return name.startswith("libswift")
    return path.startswith("/System/Library/Frameworks/") and ".framework/" in path


def may_ship(path: str) -> bool:
    """Whether a library that is asked for by its full path can be one of the system's."""
    folder, name = posixpath.split(path)
    if folder == "/usr/lib":
        return name in _USR_LIB_FILES or bool(_APPLES_OWN_NAME.match(name))
    return path.startswith(("/usr/lib/", "/System/"))


class Enforcement(NamedTuple):
    """dyld began to validate libraries in macOS 15.4, and programs in 26. It spares files from older SDKs."""

    macos_15_4: Version | None
    """The oldest SDK whose files macOS 15.4 to 15.7 refuse."""
    macos_26: Version


_PROGRAMS_FROM_SDK = (26, 0)
DUPLICATE_RPATH = Enforcement((15, 4), (26, 0))
DUPLICATE_DYLIB = Enforcement((15, 0), (26, 0))
NO_UUID = Enforcement((12, 0), (12, 0))
NO_DYLIB = Enforcement((15, 4), (15, 4))
TEXT_PERMISSIONS = Enforcement((10, 15), (10, 15))
DATA_PERMISSIONS = Enforcement((26, 0), (26, 0))
DUPLICATE_SEGMENT = Enforcement(None, (26, 0))


def is_refused(enforcement: Enforcement, sdk: Version | None, *, is_library: bool) -> bool:
    """Whether some macOS refuses a flawed file that was built with this SDK."""
    if sdk is None:
        return False
    if sdk == (0, 0):
        return True  # dyld's arithmetic on it wraps round to a far future.
    if not is_library:
        return sdk >= _PROGRAMS_FROM_SDK
    return sdk >= (enforcement.macos_15_4 or enforcement.macos_26)


def describe(enforcement: Enforcement) -> str:
    """Return a sentence that says which macOS refuses which libraries."""
    newest = f"in a library built with SDK {dotted(enforcement.macos_26)} or later"
    if enforcement.macos_15_4 is None:
        return f"From macOS 26, dyld refuses that {newest}."
    if enforcement.macos_15_4 == enforcement.macos_26:
        return f"From macOS 15.4, dyld refuses that {newest}."
    return f"macOS 26 refuses that {newest}, and macOS 15.4 to 15.7 from SDK {dotted(enforcement.macos_15_4)}."
