"""`tree --symbol` shows who binds to whom."""

import pytest

from helpers.command import libclash, report
from helpers.native import elf, macho, pe
from helpers.packages import wheel
from helpers.pairs import INIT, MAC, WINDOWS, run, with_extension, with_library

SCALE = "_ZN5units5scaleEv"
SCALE_MORE = "_ZN5units10scale_moreEv"


@pytest.fixture
def wheels(tmp_path):
    first = elf(tmp_path / "libfirst.so", f"int {SCALE}(void) {{ return 1; }}")
    source = f"""
        int {SCALE}(void) {{ return 2; }}
        int {SCALE_MORE}(void) {{ return 10; }}
        int answer(void) {{ return {SCALE}() + {SCALE_MORE}(); }}
    """
    second = elf(tmp_path / "libsecond.so", source)
    return with_library(tmp_path, "first", first, mode="RTLD_GLOBAL"), with_library(tmp_path, "second", second)


def lookups(targets, name, order):
    orders = report("tree", *targets, "--symbol", name, "--order", order)["orders"]
    (found,) = (each["bindings"] for each in orders if ",".join(each["imports"]) == order)
    return found


@pytest.mark.parametrize(("order", "winner", "answer"), [("first,second", "first", 11), ("second,first", "second", 12)])
def test_the_answer_is_the_one_that_glibc_gives(tmp_path, wheels, order, winner, answer):
    assert int(run(tmp_path, wheels, f"import {order}; print(second.lib.answer())").stdout) == answer
    (binding,) = lookups(wheels, SCALE, order)
    assert (binding["symbol"], binding["package"]) == ("units::scale()", winner)
    assert binding["requester"].endswith("second/libsecond.so")
    assert binding["path"].endswith(f"lib{winner}.so")
    assert binding["displaced"] == (binding["requester"] if winner == "first" else None)


@pytest.mark.parametrize(
    ("name", "symbols"),
    [
        ("units::scale", {"units::scale()"}),
        ("units::scale()", {"units::scale()"}),
        ("_" + SCALE, {"units::scale()"}),
        ("units::", {"units::scale()", "units::scale_more()"}),
        ("[red]absent", set()),
    ],
)
def test_an_exact_name_comes_before_a_part_of_one(wheels, name, symbols):
    assert {binding["symbol"] for binding in lookups(wheels, name, "first,second")} == symbols


def test_the_text(wheels):
    text = libclash("tree", *wheels, "--symbol", "units::scale").stdout
    assert "second/libsecond.so -> first/libfirst.so  (first), in the place of its own" in text
    assert "second/libsecond.so -> itself" in text
    assert "import first on" not in text
    assert "No file looks up such a symbol" in libclash("tree", *wheels, "--symbol", "absent").stdout


@pytest.mark.parametrize("options", [("--symbol", ""), ("--symbol", "::"), ("--symbol", "a", "--library", "b")])
def test_bad_options(wheels, options):
    done = libclash("tree", *wheels, *options)
    assert done.returncode == 2
    assert "--symbol" in done.stderr


def test_a_weak_definition_on_macos(tmp_path):
    source = f"{INIT} __attribute__((weak)) int counter; int count(void) {{ return ++counter; }}"
    targets = [with_extension(tmp_path, name, macho(tmp_path / f"{name}.so", source), MAC) for name in ("a", "b")]
    found = lookups(targets, "_counter", "b,a")
    assert [(each["package"], each["displaced"] is not None) for each in found] == [("b", False), ("b", True)]


def test_an_import_on_windows(tmp_path):
    helper = pe(tmp_path / "helper.dll", "__declspec(dllexport) int help(void) { return 1; }")
    source = "__declspec(dllimport) int help(void); __declspec(dllexport) int PyInit__core(void) { return help(); }"
    core = pe(tmp_path / "_core.pyd", source, needs=[helper])
    files = {"a/__init__.py": "from . import _core", "a/_core.pyd": core, "a/helper.dll": helper}
    (binding,) = lookups([wheel(tmp_path, "a", files, WINDOWS)], "help", "a")
    assert binding["path"].endswith("a/helper.dll")
