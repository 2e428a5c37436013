"""Full and read-only disks: real ones where this user may mount, and a limit on file size everywhere."""

import contextlib
import json
import shutil
import subprocess
import zipfile

import pytest

from helpers import stacks
from helpers.command import libclash, limited
from helpers.repair import snapshot

_PAGE = 4096


@pytest.fixture
def disk(tmp_path):
    """A file system of 1 MiB."""
    folder = tmp_path / "disk"
    folder.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("this user may not mount a tmpfs")
    yield folder
    subprocess.run(["umount", folder], check=True)


def fill(disk, free_pages=0):
    filler = disk / "filler"
    with contextlib.suppress(OSError), filler.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(_PAGE))
    with filler.open("r+b") as file:
        file.truncate(filler.stat().st_size - free_pages * _PAGE)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    core, library = stacks.out_of_reach(folder)
    return stacks.wheel_of(folder, "one", core, {"one.libs/libl.so": library})


@pytest.fixture(scope="module")
def mended_size(wheel, tmp_path_factory):
    output = tmp_path_factory.mktemp("whole")
    assert libclash("fix", wheel, "-o", output).returncode == 0
    with zipfile.ZipFile(output / wheel.name) as archive:
        return archive.getinfo(f"one/{stacks.CORE}").file_size


def assert_fails_at(done, path, reason="No space left"):
    assert done.returncode == 2, done.stdout
    assert str(path) in done.stderr
    assert reason in done.stderr


def test_an_elf_file_that_is_cut_short_is_never_published(wheel, mended_size, tmp_path):
    done = libclash("fix", wheel, "-o", tmp_path / "out", **limited("RLIMIT_FSIZE", mended_size - 100))
    assert_fails_at(done, stacks.CORE, "File too large")
    assert not (tmp_path / "out").exists()


def test_fix_with_full_scratch_space(wheel, mended_size, disk, tmp_path):
    fill(disk, free_pages=(mended_size - 1) // _PAGE)
    assert_fails_at(libclash("fix", wheel, "-o", tmp_path / "out", env={"TMPDIR": str(disk)}), stacks.CORE)
    assert not (tmp_path / "out").exists()
    assert [path.name for path in disk.iterdir()] == ["filler"]


def test_fix_with_a_full_output_folder(wheel, disk):
    (disk / wheel.name).write_text("an earlier result")
    fill(disk)
    before = snapshot(disk)
    assert_fails_at(libclash("fix", wheel, "-o", disk), disk / wheel.name)
    assert snapshot(disk) == before


def test_fix_in_a_full_environment_and_its_undo(wheel, disk):
    stacks.venv_with(disk / "venv", wheel)
    before = snapshot(disk / "venv")
    fill(disk, free_pages=2)
    assert_fails_at(libclash("fix", disk / "venv", "--in-place"), disk / "venv")
    assert snapshot(disk / "venv") == before
    (disk / "filler").unlink()
    assert libclash("fix", disk / "venv", "--in-place").returncode == 0
    fill(disk)
    assert libclash("fix", disk / "venv", "--undo").returncode == 0
    assert snapshot(disk / "venv") == before


def test_site_packages_on_a_file_system_of_its_own(wheel, disk, tmp_path):
    site = stacks.venv_with(tmp_path / "venv")
    subprocess.run(["mount", "--bind", disk, site], check=True)
    try:
        shutil.unpack_archive(wheel, site, "zip")
        before = snapshot(site)
        assert libclash("fix", site, "--in-place").returncode == 0
        assert snapshot(site) != before
        assert libclash("fix", tmp_path / "venv", "--undo").returncode == 0
        assert snapshot(site) == before
    finally:
        subprocess.run(["umount", site], check=True)


def test_a_report_on_a_full_disk_leaves_the_old_one(wheel, disk):
    (disk / "report.json").write_text("old")
    fill(disk)
    assert_fails_at(libclash("check", wheel, "--report", f"json={disk}/report.json"), disk / "report.json")
    assert (disk / "report.json").read_text() == "old"


def test_hook_install_on_a_full_disk_changes_nothing(disk):
    (disk / "recipe").mkdir()
    (disk / "recipe/build.sh").write_text("make install\n")
    (disk / "recipe/meta.yaml").write_text(
        "package:\n  name: demo\n  version: 1\nrequirements:\n  build:\n    - make\n"
    )
    fill(disk, free_pages=3)
    before = snapshot(disk)
    assert_fails_at(libclash("hook", "install", disk), disk)
    assert snapshot(disk) == before


def check_with_cache(site, cache, tmp_path):
    """Return the warnings of a check that solves and downloads with conda and with pip."""
    temporary = tmp_path / "temporary"
    temporary.mkdir(exist_ok=True)
    variables = {"LIBCLASH_CACHE": str(cache), "TMPDIR": str(temporary)}
    warnings = []
    for source in (
        ["--pip", "pkg", "--index-url", f"{site.url}/simple"],
        ["--conda", "pkg", "--channel", f"{site.url}/channel"],
    ):
        done = libclash("check", *source, "--platform", "linux-64", "--format", "json", env=variables)
        assert done.returncode == 0, done.stderr
        assert [package["name"] for package in json.loads(done.stdout)["packages"]] == ["pkg"]
        warnings += [line for line in done.stderr.splitlines() if line.startswith("warning: cannot write to the cache")]
    assert list(temporary.glob("libclash*")) == []
    return warnings


def test_a_cache_that_cannot_be_made_is_one_warning_a_run(site, tmp_path):
    (tmp_path / "file").touch()
    assert len(check_with_cache(site, tmp_path / "file/cache", tmp_path)) == 2


def test_a_full_cache_is_a_warning(site, disk, tmp_path):
    fill(disk)
    assert "No space left" in check_with_cache(site, disk, tmp_path)[0]


def test_a_read_only_cache_is_still_read(site, disk, tmp_path):
    assert check_with_cache(site, disk, tmp_path) == []
    subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    assert "Read-only" in check_with_cache(site, disk, tmp_path)[0]
    assert site.times_asked(".whl") == site.times_asked(".tar.bz2") == 1


def test_a_download_that_fills_the_cache_leaves_no_part(site, disk):
    with zipfile.ZipFile(site.wheel, "a") as archive:
        archive.writestr("pkg/large.bin", bytes(2 << 20))
    done = libclash("check", "--pip", "pkg", "--index-url", f"{site.url}/simple", env={"LIBCLASH_CACHE": str(disk)})
    assert_fails_at(done, site.wheel.name)
    assert list((disk / "downloads").iterdir()) == []
