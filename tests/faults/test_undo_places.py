"""An environment has one undo record and one lock, whichever of its folders is named."""

import hashlib
import json
import os

import pytest

import libclash
from helpers import stacks
from helpers.repair import snapshot, unzip
from libclash.commands.fix import journal

NAMES = ("top", "site", "package", "link")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    return stacks.wheel_of(folder, "one", stacks.executable_stack(folder))


@pytest.fixture
def names(wheel, tmp_path):
    site = stacks.venv_with(tmp_path / "venv", wheel)
    (tmp_path / "link").symlink_to(site)
    return {"top": tmp_path / "venv", "site": site, "package": site / "one", "link": tmp_path / "link"}


def released_run(root, member, content, state="applied"):
    """Change one file as release 0.1.0 did, and leave its record, in the folder that was named."""
    run = root / ".libclash-undo" / str(len(list(root.glob(".libclash-undo/*"))) + 1)
    run.mkdir(parents=True)
    file = root / member
    before, after = ("sha256:" + hashlib.sha256(data).hexdigest() for data in (file.read_bytes(), content))
    os.link(file, run / "old-0")
    (run / "new-0").write_bytes(content)
    document = {"version": 1, "keep": True, "changes": [{"path": member, "before": before, "after": after}]}
    (run / f"{state}.json").write_text(json.dumps(document, indent=1))
    if state == "applied":
        os.replace(run / "new-0", file)


@pytest.mark.parametrize(("mended_as", "undone_as"), [*zip(NAMES, NAMES[1:] + NAMES[:1], strict=True), ("site", "top")])
def test_a_repair_is_undone_under_another_name(names, mended_as, undone_as):
    before = snapshot(names["top"])
    assert [repair.status for repair in libclash.fix(names[mended_as], in_place=True).repairs] == ["done"]
    assert list(names["top"].rglob(".libclash-undo")) == [names["top"] / ".libclash-undo"]
    assert [repair.status for repair in libclash.fix(names[undone_as], undo=True).repairs] == ["done"]
    assert snapshot(names["top"]) == before


def test_a_prefix_that_is_no_venv_has_one_record_too(wheel, tmp_path):
    site = unzip(wheel, tmp_path / "local/lib/python3.11/site-packages")
    before = snapshot(tmp_path)
    assert libclash.fix(tmp_path / "local", in_place=True).repairs
    assert libclash.fix(site, undo=True).repairs
    assert snapshot(tmp_path) == before


def test_a_build_folder_in_a_conda_prefix_is_no_part_of_it(wheel, tmp_path):
    (tmp_path / "conda-meta").mkdir()
    work = unzip(wheel, tmp_path / "conda-bld/work")
    assert libclash.fix(work, in_place=True).repairs
    assert list(tmp_path.rglob(".libclash-undo")) == [work / ".libclash-undo"]


@pytest.mark.parametrize("name", NAMES)
def test_the_lock_holds_under_every_name(names, name):
    with journal.exclusive(names["top"]), pytest.raises(libclash.LibclashError, match="another `libclash fix`"):
        libclash.fix(names[name], in_place=True)


@pytest.mark.parametrize("undone_as", ["top", "site"])
@pytest.mark.parametrize("places", ["top", "site", "top site top", "site top site"])
def test_records_of_the_first_release_are_undone_from_either_place(names, places, undone_as):
    before = snapshot(names["top"])
    file = names["site"] / "one/__init__.py"
    for place in places.split():
        released_run(names[place], file.relative_to(names[place]).as_posix(), file.read_bytes() + b"pass\n")
    assert libclash.fix(names["site"], in_place=True).passed
    assert [repair.status for repair in libclash.fix(names[undone_as], undo=True).repairs] == ["done"]
    assert snapshot(names["top"]) == before


def test_an_interrupted_run_of_the_first_release_is_finished_from_the_top(names):
    released_run(names["site"], "one/__init__.py", b"# mended\n", state="applying")
    assert libclash.fix(names["top"], in_place=True).repairs[0].finding == "interrupted"
    assert (names["site"] / "one/__init__.py").read_bytes() == b"# mended\n"


def test_nothing_to_undo_says_where_it_looked(names):
    (skipped,) = libclash.fix(names["top"], undo=True).skipped
    assert f"{names['top']}/.libclash-undo or {names['site']}/.libclash-undo" in skipped.why
