"""The top-level modules of the standard library from Python 3.8 to 3.15, as `sys.stdlib_module_names` has them."""

import functools
import re

from libclash.model.platforms import OS, Version

_IN_EVERY_VERSION = """
    __future__ __main__ _thread abc antigravity argparse array ast asyncio atexit base64 bdb binascii bisect
    builtins bz2 cProfile calendar cmath cmd code codecs codeop collections colorsys compileall concurrent
    configparser contextlib contextvars copy copyreg csv ctypes dataclasses datetime decimal difflib dis doctest
    email encodings enum errno faulthandler filecmp fileinput fnmatch fractions ftplib functools gc genericpath
    getopt getpass gettext glob gzip hashlib heapq hmac html http imaplib importlib inspect io ipaddress itertools
    json keyword linecache locale logging lzma mailbox marshal math mimetypes mmap modulefinder multiprocessing
    netrc ntpath nturl2path numbers opcode operator optparse os pathlib pdb pickle pickletools pkgutil platform
    plistlib poplib posixpath pprint profile pstats py_compile pyclbr pydoc pydoc_data pyexpat queue quopri random
    re reprlib rlcompleter runpy sched secrets select selectors shelve shlex shutil signal site smtplib socket
    socketserver sqlite3 ssl stat statistics string stringprep struct subprocess symtable sys sysconfig tabnanny
    tarfile tempfile textwrap this threading time timeit token tokenize trace traceback tracemalloc types typing
    unicodedata unittest urllib uuid warnings wave weakref webbrowser wsgiref xml xmlrpc zipapp zipfile zipimport
    zlib
"""
_ADDED = {
    (3, 9): "graphlib zoneinfo",
    (3, 11): "tomllib",
    (3, 14): "annotationlib compression",
    (3, 15): "profiling",
}
_REMOVED = {
    (3, 9): "dummy_threading",
    (3, 10): "formatter parser symbol",
    (3, 11): "binhex",
    (3, 12): "asynchat asyncore distutils imp smtpd",
    (3, 13): "aifc audioop cgi cgitb chunk crypt imghdr lib2to3 mailcap msilib nis nntplib ossaudiodev pipes sndhdr "
    "spwd sunau telnetlib uu xdrlib",
}
_WINDOWS_ONLY = "_overlapped _winapi _wmi msvcrt nt winreg winsound"
_UNIX_ONLY = "_posixshmem _posixsubprocess fcntl grp posix pwd resource syslog termios"
_OPTIONAL_PARTS = """
    curses dbm ensurepip idlelib pty readline sre_compile sre_constants sre_parse test tkinter tty turtle turtledemo
    venv
"""
_PRIVATE = """
    _abc _aix_support _android_support _apple_support _ast _ast_unparse _asyncio _bisect _blake2 _bootlocale
    _bootsubprocess _bz2 _codecs _codecs_cn _codecs_hk _codecs_iso2022 _codecs_jp _codecs_kr _codecs_tw _collections
    _collections_abc _colorize _compat_pickle _compression _contextvars _crypt _csv _ctypes _curses _curses_panel
    _datetime _dbm _decimal _dummy_thread _elementtree _frozen_importlib _frozen_importlib_external _functools _gdbm
    _hashlib _heapq _hmac _imp _interpchannels _interpqueues _interpreters _io _ios_support _json _locale _lsprof
    _lzma _markupbase _math_integer _md5 _msi _multibytecodec _multiprocessing _opcode _opcode_metadata _operator
    _osx_support _pickle _py_abc _py_warnings _pydatetime _pydecimal _pyio _pylong _pyrepl _queue _random
    _remote_debugging _scproxy _sha1 _sha2 _sha256 _sha3 _sha512 _signal _sitebuiltins _socket _sqlite3 _sre _ssl
    _stat _statistics _string _strptime _struct _suggestions _symtable _sysconfig _testbuffer _testcapi
    _testinternalcapi _threading_local _tkinter _tokenize _tracemalloc _types _typing _uuid _warnings _weakref
    _weakrefset _xxsubinterpreters _zoneinfo _zstd
"""

MAY_BE_ABSENT = frozenset(f"{_OPTIONAL_PARTS} {_PRIVATE}".split())
"""A build or a distribution can leave these out, and the private ones come and go."""

IN_OLD_VENVS = frozenset({"setuptools", "pkg_resources", "pip"})
NO_SETUPTOOLS = (3, 12)
"""Until then `venv` installs setuptools, though no lock says so."""


@functools.cache
def modules_of(version: Version, system: OS) -> frozenset[str]:
    """Return the names that this Python imports with nothing installed, including those of MAY_BE_ABSENT."""
    groups = [_IN_EVERY_VERSION, _WINDOWS_ONLY if system is OS.WINDOWS else _UNIX_ONLY]
    groups += [names for since, names in _ADDED.items() if version >= since]
    groups += [names for since, names in _REMOVED.items() if version < since]
    return MAY_BE_ABSENT.union(" ".join(groups).split())


_SYSTEM_VARIABLES = re.compile(
    r"HOME\w*|USER\w*|LOGNAME|LANG|LC_\w+|SHELL|TERM|PWD|TE?MP\w*|DISPLAY|XDG_\w+|CONDA_\w+|VIRTUAL_ENV|PYTHON\w+|"
    r"(DY)?LD_\w+|SYSTEM\w+|WINDIR|PROGRAM.+|(LOCAL)?APPDATA|COMSPEC|OS|PATHEXT|PROCESSOR_\w+|JAVA_HOME|CUDA_(HOME|PATH)",
    re.IGNORECASE,
)


def is_set_by_systems(variable: str) -> bool:
    """Whether a login, an activation or an installer commonly sets an environment variable."""
    return _SYSTEM_VARIABLES.fullmatch(variable) is not None
