"""Sets of packages as plain data: which Python they are for, and what a Session and the facts may reuse."""

import hashlib
import shutil
import sys

import pytest

import libclash
from helpers import index, real
from helpers.command import report
from helpers.inside import modules_of
from helpers.native import elf
from helpers.packages import wheel
from libclash.commands.check import check
from libclash.engine.session import Session
from libclash.model.request import Request
from libclash.model.settings import Settings
from libclash.packages.archives.texts import without_prose
from libclash.packages.binaries.model import Trait

LINUX = "manylinux_2_28_x86_64"


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    return elf(tmp_path_factory.mktemp("core") / "core", "void PyInit__core(void) {}")


def names(document):
    return {package["name"] for package in document["packages"]}


def test_the_solve_decides_the_python():
    document = report("check", "--conda", "python>=3.12,<3.13", "--conda", "markupsafe", "--platform", "linux-64")
    assert [(order["group"], order["verdict"]) for order in document["orders"]] == [("linux-64/py3.12", "ok")]
    assert any(path.endswith("_speedups.cpython-312-x86_64-linux-gnu.so") for path in document["orders"][0]["loaded"])


def test_a_set_that_needs_no_python_gets_none():
    packages = names(report("check", "--conda", "zlib", "--platform", "linux-64", exits=0))
    assert "libzlib" in packages
    assert "python" not in packages


def test_each_kind_of_python_has_its_own_group(tmp_path, core):
    suffixes = {"cp313-cp313": "cpython-313", "cp313-cp313t": "cpython-313t", "pp311-pypy311_pp73": "pypy311-pp73"}
    for tag, suffix in suffixes.items():
        files = {"a/__init__.py": "from . import _core", f"a/_core.{suffix}-x86_64-linux-gnu.so": core}
        wheel(tmp_path, "a", files, f"{tag}-{LINUX}")
    orders = libclash.check(tmp_path).orders
    assert {order.group: (order.verdict, order.loaded[-1].rpartition("/")[2].split(".")[1]) for order in orders} == {
        "linux-64/py3.13": ("ok", "cpython-313-x86_64-linux-gnu"),
        "linux-64/py3.13t": ("ok", "cpython-313t-x86_64-linux-gnu"),
        "linux-64/pypy3.11": ("ok", "pypy311-pp73-x86_64-linux-gnu"),
    }


def test_the_requirements_of_a_free_threaded_wheel_are_free_threaded(tmp_path):
    path = wheel(
        tmp_path, "a", {"a/__init__.py": "import markupsafe"}, f"cp313-cp313t-{LINUX}", requires=["markupsafe==3.0.2"]
    )
    (order,) = libclash.check(path, deps=True).orders
    assert order.loaded[-1].endswith("_speedups.cpython-313t-x86_64-linux-gnu.so")


def check_after_dropping_free_threading(folder, later_releases):
    with index.serving(folder) as served:
        served.wheel("a", "1.0", tag=f"cp313-cp313t-{LINUX}")
        for minor in range(later_releases):
            served.wheel("a", f"2.{minor}", tag=f"cp313-cp313-{LINUX}")
        return libclash.check(pip="a", python="3.13t", index_url=served.url)


def test_an_older_release_serves_a_python_that_the_newest_ones_have_dropped(tmp_path):
    found = check_after_dropping_free_threading(tmp_path, later_releases=25)
    assert [package.version for package in found.packages] == ["1.0"]


def test_combinations_that_are_not_judged_are_listed(tmp_path):
    for name in "abc":
        for version in range(5):
            wheel(tmp_path, name, {f"{name}.py": ""}, "py3-none-any", version=str(version))
    (skipped,) = libclash.check(tmp_path).skipped
    assert "120 of the 125 combinations" in skipped.what


def test_markers_are_evaluated_whole(tmp_path):
    requires = [
        'a; sys_platform == "linux" or extra == "all"',
        'b; python_full_version >= "3.11.3"',
        'c; python_full_version < "3.11.3"',
        'd; extra == "all"',
        'e; python_full_version < "3.11"',
    ]
    (package,) = modules_of(wheel(tmp_path, "pkg", {"pkg.py": ""}, requires=requires)).prefix.packages
    assert sorted(package.requires) == ["a", "b", "c"]


def test_the_report_says_exactly_what_was_judged(tmp_path):

    path = wheel(tmp_path, "a", {"a.py": ""})
    sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
    assert report("check", path)["packages"] == [
        {"group": "linux-64/py3.11", "kind": "pip", "name": "a", "version": "1.0", "build": None, "sha256": sha256}
    ]


def test_the_facts_alone_judge_again_without_the_packages(tmp_path):
    arguments = ("check", "--pip", "torch==2.3.1", "--platform", "osx-arm64", "--python", "3.11")

    def run(cache):
        return report(*arguments, env={"LIBCLASH_CACHE": str(tmp_path / cache), "UV_CACHE_DIR": str(real.CACHE / "uv")})

    first = run("first")
    facts = shutil.copytree(tmp_path / "first/facts", tmp_path / "second/facts")
    assert sum(entry.stat().st_size for entry in facts.iterdir()) <= 12_000_000
    (facts / ("0" * 64)).write_bytes(b"\x80\x05 a pickle of an earlier release")
    assert run("second") == first
    assert not (tmp_path / "second/downloads").exists()


def test_a_session_sees_what_a_swapped_package_changes(tmp_path, core):
    """`a` chooses its back end by a value that it takes from `b` through `c`."""
    source = "from c import FAST\nif FAST:\n from . import _core"
    a = wheel(tmp_path, "a", {"a/__init__.py": source, "a/_core.so": core}, requires=["c"])
    c = wheel(tmp_path, "c", {"c.py": "from b import FAST"}, requires=["b"])
    session = Session(Settings())
    for version, is_fast in enumerate([True, False, True]):
        b = wheel(tmp_path, "b", {"b.py": f"FAST = {is_fast}"}, version=str(version))
        (order,) = check.report(session.judge_all(Request((a, b, c))), Settings()).orders
        assert order.loaded[-1].endswith("a/_core.so") is is_fast


def test_a_session_that_swaps_a_package_agrees_with_a_new_one(tmp_path, core):
    """Each user depends on `b` in another way, and `b` comes with and without what they want."""
    library = elf(tmp_path / "libshape.so", "int area(void) { return 1; }", soname="libshape.so")
    source = "int area(void); int PyInit__core(void) { return area(); }"
    linked = elf(tmp_path / "linked", source, needs=[library], rpath="$ORIGIN/../b.libs")
    sources = {
        "links": "from . import _core",
        "tries": "try:\n import b_extra\nexcept ImportError:\n pass",
        "opens": "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), '../b.libs/libshape.so'))",
        "apart": "from . import _core",
    }
    users = [
        wheel(tmp_path, name, {f"{name}/__init__.py": text, f"{name}/_core.so": linked if name == "links" else core})
        for name, text in sources.items()
    ]
    extras = {"b_extra/__init__.py": "from . import _core", "b_extra/_core.abi3.so": core}
    extras["b.libs/libshape.so"] = library
    session = Session(Settings())
    reports = []
    for version, files in enumerate([extras, {}, extras]):
        request = Request((*users, wheel(tmp_path, "b", {"b.py": ""} | files, version=str(version))))
        (analysis,) = session.judge_all(request)
        reports.append(check.report([analysis], Settings()))
        assert reports[-1] == check.report(Session(Settings()).judge_all(request), Settings())
    assert [each.passed for each in reports] == [True, False, True]


def test_deep_imports_need_no_higher_recursion_limit(tmp_path, core):
    files = {f"a/m{index}.py": f"from .m{index + 1} import X\nY = X + 1\nX = Y" for index in range(150)}
    files |= {"a/m150.py": "X = 0", "a/__init__.py": "from .m0 import X\nif X == 150:\n from . import _core"}
    limit = sys.getrecursionlimit()
    (order,) = libclash.check(wheel(tmp_path, "a", files | {"a/_core.so": core})).orders
    assert (order.verdict, order.loaded[-1].endswith("_core.so"), sys.getrecursionlimit()) == ("ok", True, limit)


def test_symbols_keep_their_binding_visibility_and_type(tmp_path):
    source = """
        int plain(void) { return 0; }
        __attribute__((weak)) int soft(void) { return 0; }
        __attribute__((visibility("protected"))) int guarded(void) { return 0; }
        int counter; __thread int mine; const int limit = 1;
        int calling(void) { return plain() + guarded(); }
    """
    prefix = modules_of(elf(tmp_path / "libx.so", source)).prefix
    binary = prefix.binary("libx.so")
    assert {trait.name: set(binary.exports_with(trait)) for trait in Trait} == {
        "WEAK": {"soft"},
        "UNIQUE": set(),
        "PROTECTED": {"guarded"},
        "DATA": {"counter", "mine", "limit"},
        "THREAD_LOCAL": {"mine"},
        "MUTABLE": {"counter", "mine"},
        "LOOKED_UP": {"plain"},
    }


@pytest.mark.parametrize(
    ("source", "kept"),
    [
        (
            '"""Doc."""\n# A comment.\ndef f():\n    """One.\n    Two."""\n    return 1\n',
            '""""""\n\ndef f():\n    """\n"""\n    return 1\n',
        ),
        ('name = """libx.so"""\n', None),
        ('quote = \'"""\'\nif a:\n    import b\nother = \'"""\'\n', None),
    ],
)
def test_only_prose_is_left_out_of_the_stored_source(source, kept):
    assert without_prose(source.encode()).decode() == (kept or source)
