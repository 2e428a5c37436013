"""Which copy of a runtime stays: `--keep`, the oldest macOS, and Python code that opens a copy by path."""

import pytest

from helpers import native, packages
from helpers.command import libclash
from helpers.repair import INIT, NEWER, RUNTIME, mac_channel, mac_files, mac_wheel, report, statuses, windows_wheel


def wheel_for(macos, folder, name, runtime, runtime_macos):
    files = mac_files(folder, name, runtime)
    library = folder / name / "libomp.dylib"
    files[f"{name}/libomp.dylib"] = native.macho(
        library, runtime, name="@loader_path/libomp.dylib", minos=runtime_macos
    )
    return packages.wheel(folder, name, files, f"cp311-cp311-macosx_{macos}_arm64")


def repair_of(*arguments, exits=0):
    (repair,) = report("fix", *arguments, "--python", "3.11", "--dry-run", exits=exits)["repairs"]
    return repair


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    return mac_wheel(folder, "old"), mac_wheel(folder, "new", runtime=RUNTIME + NEWER)


@pytest.mark.parametrize(("flags", "owner"), [((), "new"), (("--keep", "OLD"), "old")])
def test_the_newer_copy_stays_unless_another_is_named(wheels, flags, owner):
    assert repair_of(*wheels, *flags)["why"].startswith(f"{owner}/libomp.dylib from {owner}")


def test_an_unknown_name_is_an_error(wheels):
    done = libclash("fix", *wheels, "--python", "3.11", "--dry-run", "--keep", "oldd")
    assert done.returncode == 2
    assert "no such package" in done.stderr


def test_the_copy_of_the_channel_cannot_go(wheels, tmp_path):
    repair = repair_of(wheels[0], *mac_channel(tmp_path), "--keep", "old", exits=1)
    assert "may not remove" in repair["why"]


@pytest.mark.parametrize("own_tag", ["12_0", "15_0"])
def test_a_copy_for_a_later_macos_than_the_tags_does_not_stay(own_tag, tmp_path):
    old = wheel_for("12_0", tmp_path, "old", RUNTIME, "12.0")
    new = wheel_for(own_tag, tmp_path, "new", RUNTIME + NEWER, "15.0")
    assert repair_of(old, new)["why"].startswith("old/libomp.dylib from old")
    assert "needs macOS 15.0, and old runs on 12.0" in repair_of(old, new, "--keep", "new", exits=1)["why"]


@pytest.mark.parametrize("opener", ["ctypes.windll.kernel32.LoadLibraryW", "ctypes.OleDLL"])
def test_a_copy_that_a_function_opens_by_path_does_not_go(opener, tmp_path):
    init = INIT + f"import ctypes\ndef load():\n    return {opener}(__path__[0] + '/libomp.dll')\n"
    old = windows_wheel(tmp_path, "old", "libomp.dll", init=init)
    new = windows_wheel(tmp_path, "new", "omp.dll", RUNTIME + NEWER)
    document = report("fix", old, new, "--keep", "new", "--dry-run", exits=1)
    assert statuses(document) == [("duplicate-runtime", "refused")]
    assert "Python code opens libomp.dll by path" in document["repairs"][0]["why"]
