"""Load events read out of Python source."""

import textwrap

import pytest

from helpers import native, packages
from helpers.command import libclash, report, verdicts
from helpers.inside import modules_of
from libclash.engine.imports.events import AddDllDirectory, Attempt, Import, OpenLibrary, SetDlopenFlags, Unresolved
from libclash.knowledge import load_flags

TAGS = {"linux": "manylinux_2_17_x86_64", "darwin": "macosx_11_0_arm64", "win32": "win_amd64"}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return native.elf(tmp_path_factory.mktemp("library") / "libx.so", "int x;")


@pytest.fixture
def events(tmp_path, library):
    def read(source, system="linux", **others):
        files = {"pkg/__init__.py": textwrap.dedent(source), "pkg/lib/libx.so": library, "pkg/lib/liby.so": library}
        files |= {"pkg/a.py": "", "pkg/b.py": ""} | {f"pkg/{name}.py": text for name, text in others.items()}
        wheel = packages.wheel(tmp_path, "pkg", files, f"cp311-cp311-{TAGS[system]}")
        modules = modules_of(wheel)
        return summary(modules.events(modules.finder.find("pkg")))

    return read


def summary(events):
    lines = []
    for event in events:
        match event:
            case Import(module) if module.startswith("pkg."):
                lines.append(module)
            case OpenLibrary(name, flags):
                global_scope = bool(flags & load_flags.LINUX.RTLD_GLOBAL)
                lines.append(f"open {name.rpartition('site-packages/')[2]}" + " global" * global_scope)
            case AddDllDirectory(path):
                lines.append(f"dlls {path.rpartition('site-packages/')[2]}")
            case SetDlopenFlags(flags):
                global_scope = bool(flags & load_flags.LINUX.RTLD_GLOBAL)
                lines.append(f"flags {'global' if global_scope else 'local'}")
            case Unresolved():
                lines.append("unresolved")
            case Attempt(body, fallback) if summary(body):
                lines.append({"try": summary(body), "else": summary(fallback)})
    return lines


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


def test_try_keeps_its_fallback_and_an_absent_module_takes_it(events):
    assert events("try:\n from . import a\nexcept ImportError:\n from . import b") == [
        {"try": ["pkg.a"], "else": ["pkg.b"]}
    ]
    assert events("try:\n import absent\n from . import a\nexcept ImportError:\n from . import b") == ["pkg.b"]
    assert events("try:\n from . import a\nexcept ImportError:\n raise SystemExit") == ["pkg.a"]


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
    assert events(source) == [{"try": ["pkg.a"], "else": []}, "pkg.b"]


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
    assert events(source) == [{"try": ["pkg.a"], "else": []}, "pkg.b", "open pkg/lib/libx.so"]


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
    happened = events(source)
    assert happened[-1] == "open pkg/lib/liby.so"
    assert 0 < happened.count("pkg.b") < 40
