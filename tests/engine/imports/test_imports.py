"""Load events read out of Python source."""

import textwrap

import pytest

from helpers import native, packages
from helpers.command import libclash, report, verdicts
from helpers.inside import modules_of
from libclash.engine.imports import events as kinds
from libclash.engine.imports.events import USUAL, Chance, Failing
from libclash.knowledge import load_flags

TAGS = {"linux": "manylinux_2_17_x86_64", "darwin": "macosx_11_0_arm64", "win32": "win_amd64"}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return native.elf(tmp_path_factory.mktemp("library") / "libx.so", "int x;")


@pytest.fixture
def events(tmp_path, library):
    def read(source, system="linux", failing=None, **others):
        """With `failing`, return the events of a process in which that load fails."""
        files = {"pkg/__init__.py": textwrap.dedent(source), "pkg/lib/libx.so": library, "pkg/lib/liby.so": library}
        files |= {"pkg/a.py": "", "pkg/b.py": ""} | {f"pkg/{name}.py": text for name, text in others.items()}
        wheel = packages.wheel(tmp_path, "pkg", files, f"cp311-cp311-{TAGS[system]}")
        modules = modules_of(wheel)
        module = modules.finder.find("pkg")
        found = modules.summary(module).events
        if failing:
            load = next(event for event in found if describe(event) == failing)
            found = modules.summary(module, USUAL.with_failure(load, Failing("ImportError"))).events
        marks = {Chance.CERTAIN: "", Chance.LIKELY: "?", Chance.UNLIKELY: "??"}
        return [describe(event) + marks[event.chance] for event in found if describe(event) and event.chance in marks]

    return read


def describe(event):
    match event:
        case kinds.Import(module) if module.startswith("pkg."):
            return module
        case kinds.ImportNames("pkg", (name,)):
            return f"pkg.{name}"
        case kinds.OpenLibrary(name, flags):
            return f"open {name.rpartition('site-packages/')[2]}" + " global" * bool(
                flags & load_flags.LINUX.RTLD_GLOBAL
            )
        case kinds.AddDllDirectory(path):
            return f"dlls {path.rpartition('site-packages/')[2]}"
        case kinds.SetDlopenFlags(flags):
            return f"flags {'global' if flags & load_flags.LINUX.RTLD_GLOBAL else 'local'}"
        case kinds.Unresolved():
            return "unresolved"
        case kinds.Raise(error):
            return f"raise {error}"
    return None


def test_imports_come_in_order_and_functions_are_left_alone(events):
    source = '''
        """import pkg.a"""
        from . import b
        def later():
            """
        from . import a
            """
            from . import a
        from typing import TYPE_CHECKING
        if TYPE_CHECKING:
            import pkg.a
        import importlib
        importlib.import_module(".a", __name__)
    '''
    assert events(source) == ["pkg.b", "pkg.a"]


@pytest.mark.parametrize(("system", "module"), [("linux", "pkg.a"), ("darwin", "pkg.b"), ("win32", None)])
def test_platform_guards(events, system, module):
    source = """
        import os, platform, sys
        from .flags import MAC
        if sys.platform.startswith("linux") and sys.version_info >= (3, 9) and not os.getenv("X"):
            from . import a
        elif MAC:
            from . import b
    """
    found = events(source, system, flags="from platform import system\nMAC = system() == 'Darwin'")
    assert found == ["pkg.flags", *filter(None, [module])]


def test_a_failure_takes_the_handler(events):
    source = "try:\n from . import a\nexcept ImportError:\n from . import b"
    assert events(source) == ["pkg.a"]
    assert events(source, failing="pkg.a") == ["pkg.a", "pkg.b"]
    assert events("try:\n import absent\n from . import a\nexcept ImportError:\n from . import b") == ["pkg.b"]
    source = "try:\n from . import a\nexcept ImportError:\n raise SystemExit"
    assert events(source, failing="pkg.a") == ["pkg.a", "raise SystemExit"]
    assert events(source.replace("ImportError", "KeyError"), failing="pkg.a") == ["pkg.a", "raise ImportError"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("if unknown():\n import pkg.a\nelse:\n import pkg.b", ["pkg.a?", "pkg.b??"]),
        ("if unknown():\n pass\nelse:\n import pkg.b", ["pkg.b?"]),
        ("if unknown():\n import pkg.a, pkg.b\nelse:\n import pkg.b", ["pkg.a?", "pkg.b"]),
        ("if unknown():\n raise OSError\nimport pkg.a", ["raise OSError??", "pkg.a"]),
        ("def f():\n if unknown():\n  return\n import pkg.a\nf()\nimport pkg.b", ["pkg.a?", "pkg.b"]),
        ("n = 0\nwhile n < 3:\n n += 1\nif n == 3:\n import pkg.a", ["pkg.a"]),
        ("n = 0\nwhile unknown():\n n += 1\nif n == 2:\n import pkg.a", ["pkg.a?"]),
        ("class C:\n import pkg.a\n def m(self):\n  import pkg.b", ["pkg.a"]),
        ("def wrap(f):\n import pkg.a\n return f\n@wrap\ndef g(): pass", ["pkg.a"]),
        ("names = ['a']\nunknown(names)\nif names:\n import pkg.a", ["pkg.a?"]),
        ("on = []\ndef note(x):\n on.append(x)\nnote(1)\nif not on:\n import pkg.a", ["pkg.a?"]),
        ("def first():\n return N\nN = 1\nx = first()\nN = 2\nif x == 1:\n import pkg.a", ["pkg.a"]),
        ("with unknown():\n input()\n import pkg.a", ["pkg.a?"]),
        ("import warnings\nwith warnings.catch_warnings():\n input()\n import pkg.a", ["pkg.a"]),
        ("import os\nif os.path.exists('/usr/lib/x'):\n import pkg.a", ["pkg.a?"]),
        ("import sys\nif sys.version_info >= (3, 11, 0):\n import pkg.a", ["pkg.a"]),
        ("import sys\nif sys.version_info >= (3, 11, 4):\n import pkg.a", ["pkg.a?"]),
        ("import sys\nif sys.modules.get('pkg.b', None) is not object:\n import pkg.a", ["pkg.a"]),
        ("import os\nif not os.getenv('PKG_KEY'):\n raise OSError", ["raise OSError?"]),
    ],
)
def test_what_is_certain_and_what_is_possible(events, source, expected):
    assert events(source) == expected


def test_a_context_manager_runs_around_its_block(events):
    source = """
        import contextlib, os, sys
        @contextlib.contextmanager
        def globally():
            old = sys.getdlopenflags()
            sys.setdlopenflags(old | os.RTLD_GLOBAL)
            try:
                yield
            finally:
                sys.setdlopenflags(old)
        with globally():
            from . import a
        from . import b
    """
    assert events(source) == ["flags global", "pkg.a", "flags local", "pkg.b"]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("ctypes.CDLL(os.path.join(os.path.dirname(__file__), 'lib', 'libx.so'))", "open pkg/lib/libx.so"),
        ("ctypes.CDLL(str(HERE / 'lib' / f'lib{NAME}.so'), mode=ctypes.RTLD_GLOBAL)", "open pkg/lib/liby.so global"),
        ("ctypes.cdll.LoadLibrary(next(HERE.glob('lib/libx*')))", "open pkg/lib/libx.so"),
        ("[ctypes.CDLL(p) for p in (HERE / 'no.so', HERE / 'lib/liby.so') if p.exists()]", "open pkg/lib/liby.so"),
        ("Loader('liby.so').load()", "open pkg/lib/liby.so"),
        ("ctypes.CDLL('libm.so.6')", "open libm.so.6"),
        ("ctypes.CDLL(input())", "unresolved"),
        ("sys.setdlopenflags(sys.getdlopenflags() | os.RTLD_GLOBAL)", "flags global"),
    ],
)
def test_ctypes_loads(events, call, expected):
    source = f"""
        import ctypes, os, sys
        from pathlib import Path
        HERE, NAME = Path(__file__).resolve().parent, "y"
        class Loader:
            def __init__(self, name):
                self.path = HERE.joinpath("lib", name)
            def load(self):
                return ctypes.CDLL(self.path)
        def outer():
            return inner()
        def inner():
            return {call}
        handle = outer()
    """
    assert events(source) == [expected]


def test_a_handler_that_does_not_run_changes_nothing(events):
    source = """
        absent = []
        try:
            from . import a
        except ImportError:
            absent.append("a")
        if not absent:
            from . import b
    """
    assert events(source) == ["pkg.a", "pkg.b"]
    assert events(source, failing="pkg.a") == ["pkg.a"]


def test_a_wheel_repairers_patch(events):
    source = """
        def _patch():
            import os
            if os.path.isdir(libs := os.path.abspath(os.path.join(os.path.dirname(__file__), os.pardir, 'pkg', 'lib'))):
                os.add_dll_directory(libs)
        _patch()
        del _patch
    """
    assert events(source, "win32") == ["dlls pkg/lib"]


def test_syntax_of_a_newer_python_costs_only_its_statement(events):
    assert events("from . import a\nnewer syntax ?!\nfrom . import b") == ["pkg.a", "pkg.b"]
    assert events("if newer ?:\n  import pkg.a\nfrom . import b") == ["unresolved", "pkg.b"]


def test_a_lazy_import_is_optional_and_binds_its_names(events):
    source = """
        lazy import ctypes, os
        if True:
            lazy from . import (
                a,
            )
        lazy = 1
        from . import b
        ctypes.CDLL(os.path.join(os.path.dirname(__file__), "lib/libx.so"))
    """
    assert events(source) == ["pkg.a?", "pkg.b", "open pkg/lib/libx.so"]


def test_a_load_that_cannot_be_worked_out_is_unknown_and_nothing_runs(tmp_path, library):
    source = f"import ctypes\nopen({str(tmp_path / 'ran')!r}, 'w')\nctypes.CDLL(input())"
    files = {"pkg/__init__.py": source, "pkg/libx.so": library, "pkg/liby.so": library}
    wheel = packages.wheel(tmp_path, "pkg", files)
    document = report("check", wheel, exits=0)
    assert verdicts(document) == {"pkg": "unknown"}
    assert document["skipped"][0]["what"] == "a load at pkg/__init__.py:3"
    assert libclash("check", wheel, "--strict").returncode == 1
    assert not (tmp_path / "ran").exists()


def test_a_pth_file_loads_before_the_order(tmp_path, library):
    files = {"early.pth": "import early", "early.py": "import ctypes\nctypes.CDLL(__file__[:-2] + 'bin')"}
    wheel = packages.wheel(tmp_path, "pkg", files | {"early.bin": library, "pkg.py": ""})
    assert report("check", wheel, "--order", "pkg")["orders"][0]["loaded"][-1].endswith("early.bin")


def test_a_function_that_is_called_very_often_still_opens_each_library(events):
    source = """
        import ctypes, os
        def open_library(name):
            ctypes.CDLL(os.path.join(os.path.dirname(__file__), "lib", name))
        def register(name):
            import pkg.a
            if name:
                open_library(name)
        def announce():
            import pkg.b
        for _ in range(40):
            register("libx.so")
            announce()
        register("liby.so")
    """
    assert events(source) == ["pkg.a", "open pkg/lib/libx.so", "pkg.b", "open pkg/lib/liby.so"]
