"""The second check skips only the members that were copied byte for byte."""

import zipfile

import pytest

from libclash.errors import TargetError
from libclash.sources.archive_store import ArchiveStore, Container

pytestmark = pytest.mark.quick


def read(path, original=None):
    return ArchiveStore.from_file(path, Container.ZIP, original)


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LIBCLASH_CACHE", str(tmp_path / "cache"))


def stored(path, **members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return path


def test_changed_members_are_read_again(tmp_path):
    original = read(stored(tmp_path / "a.zip", same="kept", other="old"))
    mended = read(stored(tmp_path / "b.zip", same="kept", other="new"), original)
    assert mended.facts("same") is original.facts("same")
    assert mended.facts("other").sha256 != original.facts("other").sha256


def test_a_bad_copy_is_noticed_although_its_index_is_the_same(tmp_path):
    original = stored(tmp_path / "a.zip", member="whole")
    (copy := tmp_path / "b.zip").write_bytes(original.read_bytes().replace(b"whole", b"wrong"))
    with pytest.raises(TargetError, match="checksum is wrong"):
        read(copy, read(original))
