"""What the standard library would answer on the target platform, with the prefix as its file system.

Nothing is known of paths outside the prefix, or of Python's patch number.
"""

import fnmatch
import posixpath
import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from libclash.engine.imports import plain
from libclash.engine.imports.finder import Finder, Module, ModuleKind
from libclash.engine.imports.values import LONGEST, SOMETHING_TRUE, UNKNOWN, Box, External, ModuleValue, Record, one_of
from libclash.knowledge import load_flags
from libclash.model.platforms import OS
from libclash.model.pythons import Implementation
from libclash.packages.sources.python_metadata import marker_environment
from libclash.support import paths

_WINDOWS_ONLY = frozenset({"os.add_dll_directory", "sys.getwindowsversion", "ctypes.windll", "ctypes.WinDLL"})
_UNIX_ONLY = frozenset({"sys.getdlopenflags", "sys.setdlopenflags", "os.fork", "os.RTLD_GLOBAL"})
_NEVER = frozenset({"sys.frozen", "sys._MEIPASS", "sys.gettotalrefcount", "sys.getandroidapilevel"})
_SAME_PATH = frozenset({"resolve", "absolute", "expanduser", "__enter__"})
_CTYPES_NAMES = frozenset({"CDLL", "PyDLL", "WinDLL", "cdll", "pydll", "windll", "RTLD_GLOBAL", "RTLD_LOCAL"})
_IN_EVERY_PYTHON = frozenset({"os.path", "os.environ", "sys.modules", "sys.path", "ctypes.util", "importlib.util"})
_OF_THE_INTERPRETER = re.compile(
    r"pyvenv\.cfg|bin|Scripts|[Ii]nclude|((bin|Scripts)/)?python[\w.]*|lib/libpython.*|DLLs.*"
    r"|(lib/python3[\w.]*|Lib)/(\w[\w/]*\.py|lib-dynload.*)"
)
VERSION_FIELDS = ("major", "minor", "micro", "releaselevel", "serial")


class Separator(str):
    """`os.sep` on Windows. Paths are kept with forward slashes, but a comparison needs the real character."""

    spelling = "\\"


class BasePrefix(str):
    """`sys.base_prefix`. Packages look there for libraries as in the prefix, but a venv makes the two differ."""


class _OutsideThePrefixError(LookupError):
    """Makes the answer to a question about a path UNKNOWN."""


def slashed(path: Any) -> str:
    if not isinstance(path, str | PurePosixPath):
        raise TypeError(path)
    return str(path).replace("\\", "/")


def _join(*parts: Any) -> str:
    joined = ""
    for part in map(slashed, parts):
        joined = part if paths.is_absolute(part) else posixpath.join(joined, part)
    return joined


def _normal(path: str) -> Any:
    """The working directory and the home folder are not known."""
    return posixpath.normpath(path) if paths.is_absolute(path) else UNKNOWN


def _on_path(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda path, **_: function(slashed(path))


class StandardLibrary:
    def __init__(self, finder: Finder) -> None:
        self._finder = finder
        self._prefix = finder.prefix
        layout = self._prefix.layout
        self._markers = marker_environment(layout.target)
        self.is_windows = layout.platform.os is OS.WINDOWS
        self._site = self._prefix.absolute(layout.site_packages)
        self.version_info = (*layout.python.version, UNKNOWN, UNKNOWN, UNKNOWN)
        self.constants = self._constants()
        self.functions = self._path_functions() | self._system_functions()

    def _constants(self) -> dict[str, Any]:
        layout = self._prefix.layout
        root = self._prefix.root
        hexversion = 3 << 24 | layout.python.version[1] << 16
        constants: dict[str, Any] = {
            "sys.platform": self._markers["sys_platform"],
            "sys.version_info": self.version_info,
            "sys.hexversion": one_of([hexversion | 0xFFF0, hexversion]),
            "sys.maxsize": 2**31 - 1 if layout.platform.machine in ("x86", "armv7l") else 2**63 - 1,
            "sys.implementation.name": self._markers["implementation_name"],
            "sys.executable": root + ("/python.exe" if self.is_windows else "/bin/python"),
            "os.sys": External("sys"),
            "os.name": self._markers["os_name"],
            "typing.TYPE_CHECKING": False,
            "site.ENABLE_USER_SITE": False,
        }
        base = root if layout.conda else BasePrefix(root)
        constants |= {f"sys.{name}": root for name in ("prefix", "exec_prefix")}
        constants |= {f"sys.base_{name}": base for name in ("prefix", "exec_prefix")}
        flags = load_flags.DLOPEN[self._prefix.layout.platform.os]
        named_flags = flags._asdict() | {"DEFAULT_MODE": flags.RTLD_LOCAL}
        constants |= {f"{module}.{name}": flag for module in ("os", "ctypes") for name, flag in named_flags.items()}
        separator = Separator("/") if self.is_windows else "/"
        spellings = {"sep": separator, "pardir": "..", "curdir": ".", "pathsep": ";" if self.is_windows else ":"}
        return constants | {
            f"{module}.{name}": text for module in ("os", "os.path") for name, text in spellings.items()
        }

    def _path_functions(self) -> dict[str, Callable[..., Any]]:
        functions: dict[str, Callable[..., Any]] = {
            "os.path.join": _join,
            "os.fspath": slashed,
            "os.path.exists": lambda path: self._real(path) is not None,
            "os.path.isfile": lambda path: self._real(path) in self._prefix.owners,
            "os.path.isdir": lambda path: self._real(path) in self._prefix.folders,
            "os.listdir": self._listdir,
            "glob.glob": self._glob,
            "glob.iglob": self._glob,
        }
        for name in ("dirname", "basename", "split", "splitext", "normpath", "isabs"):
            functions[f"os.path.{name}"] = _on_path(getattr(posixpath, name))
        for name in ("abspath", "realpath", "expanduser", "normcase"):
            functions[f"os.path.{name}"] = _on_path(_normal)
        for name in ("Path", "PurePath"):
            functions[f"pathlib.{name}"] = lambda *parts: PurePosixPath(_join(*parts))
        return functions

    def _system_functions(self) -> dict[str, Callable[..., Any]]:
        folders = {"purelib": self._site, "platlib": self._site, "data": self._prefix.root}
        return {
            "platform.system": lambda: self._markers["platform_system"],
            "platform.machine": lambda: self._markers["platform_machine"],
            "platform.python_implementation": lambda: self._markers["platform_python_implementation"],
            "platform.python_version_tuple": lambda: (*map(str, self.version_info[:2]), UNKNOWN),
            "struct.calcsize": lambda code: {"P": 8 if self.constants["sys.maxsize"] > 2**32 else 4}[code],
            "threading.Lock": Record,
            "threading.RLock": Record,
            "sys.getdlopenflags": lambda: load_flags.of_import(self._prefix.layout.platform.os),
            "sysconfig.get_path": lambda name, *_: folders[name],
            "sysconfig.get_paths": lambda *_: dict(folders),
            "site.getsitepackages": lambda: [self._site],
            "importlib.resources.files": self._package_folder,
            "importlib.resources.as_file": lambda path: path,
            "importlib.resources.path": lambda package, name: self._package_folder(package) / name,
            "pkg_resources.resource_filename": lambda package, name: str(self._package_folder(package) / name),
        }

    def knows(self, function: str) -> bool:
        return function in self.functions

    def module_variables(self, module: Module) -> dict[str, Any]:
        """Return the names that Python gives a module before it runs."""
        absolute = self._prefix.absolute
        package = module.name if module.folders else module.name.rpartition(".")[0]
        names = dict.fromkeys(("__doc__", "__loader__", "__builtins__", "__cached__", "__annotations__"), UNKNOWN)
        names["__spec__"] = Record({"name": module.name, "parent": package, "origin": absolute(module.path)})
        known: dict[str, Any] = {"__name__": module.name, "__file__": absolute(module.path), "__package__": package}
        if module.folders:
            known["__path__"] = Box([absolute(folder) for folder in module.folders])
        return names | known

    def attribute(self, owner: str, name: str) -> Any:
        dotted = f"{owner}.{name}"
        return self.constants[dotted] if dotted in self.constants else External(dotted)

    def exports(self, module: str, name: str) -> bool:
        """Whether `from module import *` is known to bring a name."""
        return (module == "ctypes" and name in _CTYPES_NAMES) or bool(self.has(module, name))

    def has_submodule(self, name: str) -> bool:
        """Whether a dotted name is known to be there. The table holds only top-level modules."""
        return "." not in name or name in _IN_EVERY_PYTHON

    def search_path(self) -> list[str]:
        return [self._prefix.absolute(folder) for folder in self._finder.search_path]

    def has(self, module: str, attribute: str) -> bool | None:
        """Answer the `hasattr` tests that tell platforms and frozen programs apart."""
        name = f"{module}.{attribute}"
        if name == "sys.pypy_version_info":
            return self._prefix.layout.python.implementation is Implementation.PYPY
        if name in _WINDOWS_ONLY or name in _UNIX_ONLY:
            return (name in _WINDOWS_ONLY) is self.is_windows
        if name in _NEVER:
            return False
        is_known = name in self.constants or name in self.functions or name in _IN_EVERY_PYTHON
        return True if is_known or (module == "ctypes" and attribute in _CTYPES_NAMES) else None

    def call(self, name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
        named = (arg.name if isinstance(arg, ModuleValue) else arg for arg in args)
        return plain.attempt(self.functions[name], *named, **keywords)

    def path_method(self, path: PurePosixPath, name: str, args: list[Any]) -> Any:
        checks = {"exists": "exists", "is_file": "isfile", "is_dir": "isdir"}
        if name in checks:
            return plain.attempt(self.functions["os.path." + checks[name]], path)
        if name in ("glob", "iterdir"):
            found = plain.attempt(lambda pattern="*": self._glob(_join(path, pattern)), *args)
            return [PurePosixPath(match) for match in found] if isinstance(found, list) else UNKNOWN
        if name in _SAME_PATH and paths.is_absolute(str(path)):
            return PurePosixPath(posixpath.normpath(path))
        return plain.method(path, name, args, {})

    def _real(self, path: Any) -> str | None:
        """Return where a path leads. Only the prefix is visible, so that the events do not depend on the host."""
        if path == "":
            return None
        inside = self._finder.look_at(self._inside(path))
        real = self._prefix.real_in_any_case(inside)
        if paths.is_absolute(real) if real else self.may_be_the_interpreters(path):
            raise _OutsideThePrefixError
        return real

    def may_be_the_interpreters(self, path: Any) -> bool:
        """Only a conda prefix shows the files of its Python."""
        if self._prefix.layout.conda or not isinstance(path, str | PurePosixPath):
            return False
        absolute = posixpath.normpath(slashed(path))
        return paths.is_absolute(absolute) and bool(_OF_THE_INTERPRETER.fullmatch(self._prefix.inside(absolute)))

    def _inside(self, path: Any) -> str:
        absolute = slashed(path)
        inside = self._prefix.inside(posixpath.normpath(absolute))
        if not paths.is_absolute(absolute) or paths.is_absolute(inside):
            raise _OutsideThePrefixError
        return inside

    def _listdir(self, path: Any) -> list[str]:
        return sorted(self._prefix.folders[self._real(path) or "/"])

    def _glob(self, pattern: Any, **_: Any) -> list[str]:
        relative = self._inside(pattern)
        if "**" in relative:
            raise ValueError(pattern)
        found = [""]
        self._finder.look_at(paths.parent(re.split(r"[*?[]", relative)[0]))
        for part in relative.split("/"):
            listed = ((folder, sorted(self._prefix.folders.get(folder, ()))) for folder in found[:LONGEST])
            found = [paths.join(folder, name) for folder, names in listed for name in fnmatch.filter(names, part)]
        return [self._prefix.absolute(path) for path in found]

    def spec(self, name: str) -> Any:
        """Return what `importlib.util.find_spec` gives for a module that is there."""
        module = self._finder.find(name)
        if module is None:
            return SOMETHING_TRUE
        folders = Box([self._prefix.absolute(folder) for folder in module.folders]) if module.folders else None
        origin = UNKNOWN if module.kind is ModuleKind.NAMESPACE else self._prefix.absolute(module.path)
        return Record({"origin": origin, "submodule_search_locations": folders, "name": name})

    def _package_folder(self, name: str) -> PurePosixPath:
        module = self._finder.find(name)
        if module is None:
            raise LookupError(name)
        return PurePosixPath(self._prefix.absolute(module.folders[0] if module.folders else paths.parent(module.path)))

    def library_in_prefix(self, name: str) -> str | None:
        """conda patches `ctypes.util.find_library` to look in the prefix. Elsewhere the answer is the machine's."""
        layout = self._prefix.layout
        if not layout.conda:
            return None
        for file_name in (f"lib{name}.so", f"lib{name}.dylib", f"{name}.dll"):
            path = self._finder.look_at(f"{layout.library_folder}/{file_name}")
            if self._prefix.file(path):
                return self._prefix.absolute(path)
        return None
