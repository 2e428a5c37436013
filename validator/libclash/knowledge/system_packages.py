"""The command that installs libraries on a Linux distribution.

dnf, zypper and apk take a library's own name. apt needs the package's, which Debian Policy 8.1 derives from the SONAME.
"""

import re
import shlex
from collections.abc import Iterable

from libclash.knowledge import distribution_libraries, systems

_OTHER_LIBRARIES = re.compile(
    r"lib(pq|mariadb|ssl|crypto|curl|xml2|xslt|exslt|ffi|yaml-0|gfortran|quadmath|openblas|blas|lapack|magic|zbar|gmp"
    r"|mpfr|png16|jpeg|tiff|openjp2|webp|ldap(-2\.\d)?|lber(-2\.\d)?|sasl2|readline|lz4|snappy|portaudio|tbb|hwloc|mpi"
    r"|gdal|proj|aio|nsl|ltdl|event-2\.1|sodium|zmq)\.so(\.\d+)+"
)
"""Distributions offer these too, but under SONAMEs that differ between their releases."""
_DEBIAN_EXCEPTIONS = {
    "libz.so.1": "zlib1g",
    "libGLU.so.1": "libglu1-mesa",
    "libGLESv2.so.2": "libgles2",
    "libGLdispatch.so.0": "libglvnd0",
    "libbz2.so.1.0": "libbz2-1.0",
    "libbz2.so.1": "libbz2-1.0",
    "libgcc_s.so.1": "libgcc-s1",
    "libxml2.so.2": "libxml2",
    "libxslt.so.1": "libxslt1.1",
    "libexslt.so.0": "libxslt1.1",
    "libjpeg.so.62": "libjpeg62-turbo",
    "libsnappy.so.1": "libsnappy1v5",
    "libmpi.so.40": "libopenmpi3",
    "libjack.so.0": "libjack-jackd2-0",
    "libpulse-simple.so.0": "libpulse0",
    "libgdk-3.so.0": "libgtk-3-0",
    "libatk-1.0.so.0": "libatk1.0-0",
    "libatk-bridge-2.0.so.0": "libatk-bridge2.0-0",
    "libatspi.so.0": "libatspi2.0-0",
    "libharfbuzz.so.0": "libharfbuzz0b",
    "libXfont2.so.2": "libxfont2",
    "libXaw7.so.7": "libxaw7",
    "libOSMesa.so.8": "libosmesa6",
    "libgstgl-1.0.so.0": "libgstreamer-gl1.0-0",
}
_DEBIAN_FAMILIES = (
    (r"lib(glib|gobject|gthread|gio|gmodule)-2\.0\.so\.0", "libglib2.0-0"),
    (r"lib(nss3|nssutil3|smime3)\.so", "libnss3"),
    (r"lib(nspr4|plc4|plds4)\.so", "libnspr4"),
    (r"libbrotli\w+\.so\.1", "libbrotli1"),
    (r"libg[td]k-x11-2\.0\.so\.0", "libgtk2.0-0"),
    (r"libgst(reamer|base|controller|net|check)-1\.0\.so\.0", "libgstreamer1.0-0"),
    (r"libgst(play|player|photography|codecparsers|webrtc|va|vulkan)-1\.0\.so\.0", "libgstreamer-plugins-bad1.0-0"),
    (r"libgst\w+-1\.0\.so\.0", "libgstreamer-plugins-base1.0-0"),
    (r"libcrypto\.so\.(.*)", r"libssl\1"),
    (r"liblber(.*)\.so\.(.*)", r"libldap\1-\2"),
)
_RENAMED_FOR_64_BIT_TIME = {"libasound2": "libasound2t64"}
"""apt finds the other t64 packages by their old names. Two packages provide this one, so it must be spelled out."""
_RELEASES_WITH_64_BIT_TIME = {"debian": 13, "ubuntu": 24}
_FULL_VERSION = re.compile(r"(\.so\.\d+)\.\d+\.\d+$")
"""Some files ask for a library's real file, as in libgomp.so.1.0.0. Packages go by its SONAME."""
_WIDE_MACHINES = ("x86_64", "arm64", "ppc64le", "ppc64", "s390x", "riscv64", "loongarch64")


def is_offered(soname: str) -> bool:
    """Whether distributions have a package for a library."""
    is_promised = soname in systems.MANYLINUX or systems.CXX_RUNTIME.fullmatch(soname)
    return bool(is_promised or distribution_libraries.is_well_known(soname) or _OTHER_LIBRARIES.fullmatch(soname))


def debian_package(soname: str) -> str:
    if soname in _DEBIAN_EXCEPTIONS:
        return _DEBIAN_EXCEPTIONS[soname]
    for pattern, package in _DEBIAN_FAMILIES:
        match = re.fullmatch(pattern, soname)
        if match:
            return match.expand(package)
    name, _, version = soname.lower().replace("_", "-").partition(".so")
    version = version.removeprefix(".")
    return f"{name}-{version}" if version and name[-1].isdigit() else name + version


def install_command(sonames: Iterable[str], os_release: dict[str, str], machine: str, tools: Iterable[str]) -> str:
    """Return one shell line. `tools` are the package managers that the machine has, of those in MANAGERS."""
    names = sorted({_FULL_VERSION.sub(r"\1", name) for name in sonames})
    family = f"{os_release.get('ID', '')} {os_release.get('ID_LIKE', '')}".split()
    by_family = (manager for manager, ids in MANAGERS.items() if not set(ids).isdisjoint(family))
    manager = next(iter(tools), None) or next(by_family, "apt-get")
    if manager == "apk":
        return shlex.join(["apk", "add", *(f"so:{name}" for name in names)])
    if manager != "apt-get":
        suffix = "()(64bit)" if machine in _WIDE_MACHINES else ""
        return shlex.join([manager, "install", "-y", *(name + suffix for name in names)])
    packages = sorted(set(map(debian_package, names)))
    if _has_64_bit_time(os_release):
        packages = [_RENAMED_FOR_64_BIT_TIME.get(package, package) for package in packages]
    return "apt-get update && " + shlex.join(["apt-get", "install", "-y", "--no-install-recommends", *packages])


MANAGERS = {
    "apt-get": ("debian", "ubuntu"),
    "apk": ("alpine", "wolfi", "chainguard"),
    "dnf": ("fedora", "rhel", "centos", "amzn"),
    "microdnf": (),
    "tdnf": ("azurelinux", "mariner", "photon"),
    "yum": (),
    "zypper": ("suse", "opensuse", "sles"),
}
"""Each with the ids in os-release of the distributions that have it."""


def _has_64_bit_time(os_release: dict[str, str]) -> bool:
    first = _RELEASES_WITH_64_BIT_TIME.get(os_release.get("ID", ""))
    major = os_release.get("VERSION_ID", "99").partition(".")[0]  # Debian's unstable has no version.
    return first is not None and major.isdecimal() and int(major) >= first
