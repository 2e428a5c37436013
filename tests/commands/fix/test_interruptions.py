"""A kill or a full disk at every point at which fix touches the environment or the output."""

import errno
import itertools
import json
import os
import shutil

import pytest

from helpers import packages
from helpers.command import findings, libclash
from helpers.repair import (
    MAC_CORE,
    NEWER,
    RUNTIME,
    assert_record_is_true,
    mac_channel,
    mac_files,
    mac_prefix,
    mac_wheel,
    report,
    run_python,
    snapshot,
    statuses,
    unzip,
    write_files,
)
from libclash.commands.fix import journal
from libclash.commands.fix.fix import FixOptions, fix
from libclash.model.inputs import combine
from libclash.support.errors import LibclashError

SITE = "lib/python3.11/site-packages"
KILLED = 137
_KILL_AT = """
import os, sys, tempfile
tempfile.tempdir = os.getcwd()
left = {count}
def hook(event, arguments):
    global left
    changes = event in ("os.rename", "os.remove", "os.link", "os.rmdir", "os.mkdir", "os.chmod")
    if changes and {watched!r} in str(arguments) and (left := left - 1) < 0:
        os._exit(137)
sys.addaudithook(hook)
{code}
"""


def killed_at(count, watched, code):
    """Run code that dies, with no clean-up, just before its nth change below a folder. Return whether it died."""
    done = run_python(_KILL_AT.format(count=count, watched=str(watched), code=code))
    assert done.returncode in (0, KILLED), done.stderr
    return done.returncode == KILLED


@pytest.fixture
def prefix(tmp_path):
    root = mac_prefix(tmp_path / "prefix", mac_channel(tmp_path))
    unzip(mac_wheel(tmp_path, "one"), root / SITE)
    return root


def run_fix(*targets, **options):
    return fix(*combine(targets), FixOptions(**options))


def visible(root):
    return {path: state for path, state in snapshot(root).items() if not path.startswith(journal.UNDO_FOLDER)}


@pytest.mark.parametrize("flag", ["--in-place", "--undo"])
def test_a_second_run_leaves_a_running_one_alone(flag, prefix):
    (prefix / journal.UNDO_FOLDER / "1").mkdir(parents=True)
    with journal.exclusive(prefix):
        done = libclash("fix", prefix, flag)
    assert (done.returncode, "another `libclash fix`" in done.stderr) == (2, True)
    assert (prefix / journal.UNDO_FOLDER / "1").is_dir()
    assert libclash("fix", prefix, flag).returncode == 0


@pytest.mark.parametrize("killed", ["repair", "undo"])
def test_a_killed_journal_can_be_finished_or_undone(killed, tmp_path):
    def fresh(name):
        write_files(tmp_path / name, {"root/a": "old", "root/b/c": "gone", "root/d": "linked", "new": "new"})
        return tmp_path / name / "root"

    def code(root):
        lines = ["from pathlib import Path", "from libclash.commands.fix import journal", f"root = Path({str(root)!r})"]
        contents = "{'b/c': None, 'd': journal.Symlink('a'), 'a': root.parent / 'new'}"
        return "\n".join(
            [*lines, f"journal.apply(root, {contents}, keep=True)" if killed == "repair" else "journal.undo(root)"]
        )

    def mend(root):
        journal.apply(root, {"b/c": None, "d": journal.Symlink("a"), "a": root.parent / "new"}, keep=True)
        return visible(root)

    before, after, seen = snapshot(fresh("before")), mend(fresh("after")), set()
    for count in itertools.count():
        root = fresh(f"run-{count}")
        if killed == "undo":
            mend(root)
        if not killed_at(count, root, code(root)):
            break
        seen.add(visible(root) in (before, after))
        journal.recover(twin := shutil.copytree(root, root.with_name("twin"), symlinks=True))
        assert visible(twin) in (before, after)
        for one in (root, twin):
            journal.undo(one)
            assert snapshot(one) == before
    assert seen == {True, False}


def test_the_command_finishes_a_killed_run(prefix):
    before = snapshot(prefix)
    code = f"from libclash.cli import main; sys.argv[1:] = ['fix', {str(prefix)!r}, '--in-place']; main()"
    assert killed_at(0, prefix / SITE / "one/libomp.dylib', -1", code)
    assert visible(prefix) != before
    document = report("fix", prefix, "--in-place", exits=0)
    assert (statuses(document), findings(document)) == ([("interrupted", "done")], [])
    report("fix", prefix, "--undo", exits=0)
    assert snapshot(prefix) == before


def test_a_killed_run_leaves_no_package_under_its_name(prefix, tmp_path):
    wheel, output = next(tmp_path.glob("*.whl")), tmp_path / "out"
    original = wheel.read_bytes()
    code = (
        f"from libclash.cli import main; sys.argv[1:] = {['fix', str(wheel), str(prefix), '-o', str(output)]}; main()"
    )
    for count in itertools.count():
        if not killed_at(count, output, code):
            break
        for written in output.glob("*.whl"):
            assert_record_is_true(written)
    assert count > 1
    assert wheel.read_bytes() == original
    assert len(list(output.glob("*.whl"))) == 1


@pytest.mark.parametrize("in_place", [True, False])
def test_a_full_disk_changes_nothing(in_place, prefix, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (tmp_path / "out").mkdir()
    before, targets = snapshot(tmp_path), [prefix] if in_place else [prefix, *tmp_path.glob("*.whl")]
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(LibclashError, match="No space left"):
        run_fix(*targets, in_place=in_place, output=None if in_place else tmp_path / "out")
    assert snapshot(tmp_path) == before


def test_a_write_that_fails_midway_changes_nothing(prefix, tmp_path):
    import resource

    before = snapshot(tmp_path)
    done = libclash(
        "fix", prefix, "--in-place", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
    )
    assert (done.returncode, snapshot(tmp_path)) == (2, before)
    assert "File too large" in done.stderr


def test_undo_refuses_to_mix_two_installations(prefix):
    assert run_fix(prefix, in_place=True).passed
    (prefix / SITE / "one" / MAC_CORE).write_bytes(b"a later release")
    before = snapshot(prefix)
    (repair,) = report("fix", prefix, "--undo", exits=1)["repairs"]
    assert "has changed since" in repair["why"]
    assert snapshot(prefix) == before


def test_conda_meta_stays_true(tmp_path):
    files = {f"{SITE}/{name}": content for name, content in mac_files(tmp_path, "one").items()}
    prefix = mac_prefix(
        tmp_path / "prefix", [*mac_channel(tmp_path), packages.conda_package(tmp_path, "one", files, "osx-arm64")]
    )
    before = snapshot(prefix)
    assert run_fix(prefix, in_place=True, dry_run=True).repairs
    assert snapshot(prefix) == before
    assert run_fix(prefix, in_place=True).passed
    record = json.loads((prefix / "conda-meta/one-1.0-0.json").read_text())
    assert (record["files"], record["depends"]) == (list(files)[:2], ["llvm-openmp >=18.1"])
    assert findings(report("check", prefix, exits=0)) == []
    assert run_fix(prefix, undo=True).passed
    assert snapshot(prefix) == before


def test_wheels_shared_in_place_record_their_dependency(tmp_path):
    for name, runtime in (("old", RUNTIME), ("new", RUNTIME + NEWER)):
        site = unzip(mac_wheel(tmp_path, name, runtime=runtime), tmp_path / "site")
    assert run_fix(site, in_place=True).passed
    assert "Requires-Dist: new==1.0" in (site / "old-1.0.dist-info/METADATA").read_text()
    assert findings(report("check", site, exits=0)) == []


@pytest.mark.parametrize(
    ("flags", "cause"),
    [([], "needs -o DIR"), (["--in-place"], "needs an installed environment"), (["--undo", "-o", "x"], "neither -o")],
)
def test_options_that_do_not_fit(flags, cause, tmp_path):
    done = libclash("fix", packages.wheel(tmp_path, "one", {}), *flags)
    assert done.returncode == 2
    assert cause in done.stderr
