"""What the standard library would answer on the target platform, with the prefix as its file system.

No environment variable is set, so packages take their default paths. Only PATH is, and it names no folder.
"""

import fnmatch
import posixpath
import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from libclash.engine.imports import plain
from libclash.engine.imports.finder import Finder
from libclash.engine.imports.values import LONGEST, UNKNOWN, Instance, ModuleValue
from libclash.knowledge import load_flags
from libclash.model.platforms import OS
from libclash.model.pythons import Implementation
from libclash.packages.sources.python_metadata import marker_environment
from libclash.support import paths

_WINDOWS_ONLY = frozenset({"os.add_dll_directory", "sys.getwindowsversion", "ctypes.windll", "ctypes.WinDLL"})
_UNIX_ONLY = frozenset({"sys.getdlopenflags", "sys.setdlopenflags", "os.fork", "os.RTLD_GLOBAL"})
_NEVER = frozenset({"sys.frozen", "sys._MEIPASS", "sys.gettotalrefcount", "sys.getandroidapilevel"})
_SAME_PATH = frozenset({"resolve", "absolute", "expanduser", "__enter__"})


class Record(Instance):
    """A standard-library object with a few known attributes."""

    def __init__(self, **attributes: Any) -> None:
        self.attributes = attributes


def slashed(path: Any) -> str:
    if not isinstance(path, str | PurePosixPath):
        raise TypeError(path)
    return str(path).replace("\\", "/")


def _join(*parts: Any) -> str:
    joined = ""
    for part in map(slashed, parts):
        joined = part if paths.is_absolute(part) else posixpath.join(joined, part)
    return joined


def _variable(name: Any, default: Any = None) -> Any:
    return "" if name == "PATH" else default


def _on_path(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda path, **_: function(slashed(path))


class StandardLibrary:
    def __init__(self, finder: Finder) -> None:
        self._finder = finder
        self._prefix = finder.prefix
        layout = self._prefix.layout
        self._markers = marker_environment(layout.target)
        self._windows = layout.platform.os is OS.WINDOWS
        self._site = self._prefix.absolute(layout.site_packages)
        self.constants = self._constants()
        self.functions = self._path_functions() | self._system_functions()

    def _constants(self) -> dict[str, Any]:
        layout = self._prefix.layout
        root = self._prefix.root
        constants: dict[str, Any] = {
            "sys.platform": self._markers["sys_platform"],
            "sys.version_info": (*layout.python.version, 0, "final", 0),
            "sys.version_info.major": 3,
            "sys.version_info.minor": layout.python.version[1],
            "sys.hexversion": 3 << 24 | layout.python.version[1] << 16,
            "sys.maxsize": 2**31 - 1 if layout.platform.machine in ("x86", "armv7l") else 2**63 - 1,
            "sys.implementation.name": self._markers["implementation_name"],
            "sys.executable": root + ("/python.exe" if self._windows else "/bin/python"),
            "sys.path": tuple(map(self._prefix.absolute, self._finder.search_path)),
            "os.name": self._markers["os_name"],
            "typing.TYPE_CHECKING": False,
            "typing_extensions.TYPE_CHECKING": False,
            "site.ENABLE_USER_SITE": False,
        }
        constants |= {f"sys.{base}{name}": root for base in ("", "base_") for name in ("prefix", "exec_prefix")}
        flags = load_flags.DLOPEN[self._prefix.layout.platform.os]
        named_flags = flags._asdict() | {"DEFAULT_MODE": flags.RTLD_LOCAL}
        constants |= {f"{module}.{name}": flag for module in ("os", "ctypes") for name, flag in named_flags.items()}
        spellings = {"sep": "/", "pardir": "..", "curdir": ".", "pathsep": ";" if self._windows else ":"}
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
            functions[f"os.path.{name}"] = _on_path(posixpath.normpath)
        for name in ("Path", "PurePath"):
            functions[f"pathlib.{name}"] = lambda *parts: PurePosixPath(_join(*parts))
        return functions

    def _system_functions(self) -> dict[str, Callable[..., Any]]:
        folders = {"purelib": self._site, "platlib": self._site, "data": self._prefix.root}
        return {
            "platform.system": lambda: self._markers["platform_system"],
            "platform.machine": lambda: self._markers["platform_machine"],
            "platform.python_implementation": lambda: self._markers["platform_python_implementation"],
            "os.getenv": _variable,
            "os.environ.get": _variable,
            "sys.getdlopenflags": lambda: load_flags.of_import(self._prefix.layout.platform.os),
            "sysconfig.get_path": lambda name, *_: folders[name],
            "sysconfig.get_paths": lambda *_: dict(folders),
            "site.getsitepackages": lambda: [self._site],
            "importlib.util.find_spec": self._spec,
            "importlib.resources.files": self._package_folder,
            "importlib.resources.as_file": lambda path: path,
            "importlib.resources.path": lambda package, name: self._package_folder(package) / name,
            "pkg_resources.resource_filename": lambda package, name: str(self._package_folder(package) / name),
            "ctypes.util.find_library": self._find_library,
        }

    def knows(self, function: str) -> bool:
        return function in self.functions or function in ("typing.cast", "sys.modules.get")

    def has(self, module: str, attribute: str) -> bool | None:
        """Answer the `hasattr` tests that tell platforms and frozen programs apart."""
        name = f"{module}.{attribute}"
        if name == "sys.pypy_version_info":
            return self._prefix.layout.python.implementation is Implementation.PYPY
        if name in _WINDOWS_ONLY or name in _UNIX_ONLY:
            return (name in _WINDOWS_ONLY) is self._windows
        if name in _NEVER:
            return False
        return True if name in self.constants or name in self.functions else None

    def call(self, name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
        if name == "typing.cast" and len(args) == 2:
            return args[1]
        if name == "sys.modules.get" and args and isinstance(args[0], str):
            return ModuleValue(args[0]) if self._finder.find(args[0]) else UNKNOWN
        function = self.functions.get(name)
        named = (arg.name if isinstance(arg, ModuleValue) else arg for arg in args)
        return plain.attempt(function, *named, **keywords) if function else UNKNOWN

    def path_method(self, path: PurePosixPath, name: str, args: list[Any]) -> Any:
        checks = {"exists": "exists", "is_file": "isfile", "is_dir": "isdir"}
        if name in checks:
            return self.functions["os.path." + checks[name]](path)
        if name in ("glob", "iterdir"):
            found = plain.attempt(lambda pattern="*": self._glob(_join(path, pattern)), *args)
            return [PurePosixPath(match) for match in found] if isinstance(found, list) else UNKNOWN
        return PurePosixPath(posixpath.normpath(path)) if name in _SAME_PATH else plain.method(path, name, args, {})

    def _real(self, path: Any) -> str | None:
        """Return where a path leads. Only the prefix is visible, so that the events do not depend on the host."""
        absolute = slashed(path)
        inside = self._prefix.inside(posixpath.normpath(absolute))
        if not paths.is_absolute(absolute) or paths.is_absolute(inside):
            return None
        return self._prefix.real_in_any_case(self._finder.look_at(inside))

    def _listdir(self, path: Any) -> list[str]:
        return sorted(self._prefix.folders[self._real(path) or "/"])

    def _glob(self, pattern: Any, **_: Any) -> list[str]:
        relative = self._prefix.inside(posixpath.normpath(slashed(pattern)))
        found = [""]
        self._finder.look_at(paths.parent(re.split(r"[*?[]", relative)[0]))
        for part in relative.split("/"):
            listed = ((folder, sorted(self._prefix.folders.get(folder, ()))) for folder in found[:LONGEST])
            found = [paths.join(folder, name) for folder, names in listed for name in fnmatch.filter(names, part)]
        return [self._prefix.absolute(path) for path in found]

    def _spec(self, name: str, *_: Any) -> Any:
        module = self._finder.find(name)
        if module:
            folders = [self._prefix.absolute(folder) for folder in module.folders]
            return Record(origin=self._prefix.absolute(module.path), submodule_search_locations=folders, name=name)
        return UNKNOWN if self._finder.is_importable(name) else None

    def _package_folder(self, name: str) -> PurePosixPath:
        module = self._finder.find(name)
        if module is None:
            raise LookupError(name)
        return PurePosixPath(self._prefix.absolute(module.folders[0] if module.folders else paths.parent(module.path)))

    def _find_library(self, name: str) -> Any:
        """conda patches this to look in the prefix. Elsewhere the answer is the machine's."""
        layout = self._prefix.layout
        if not layout.conda:
            return UNKNOWN
        for file_name in (f"lib{name}.so", f"lib{name}.dylib", f"{name}.dll"):
            path = self._finder.look_at(f"{layout.library_folder}/{file_name}")
            if self._prefix.file(path):
                return self._prefix.absolute(path)
        return UNKNOWN
