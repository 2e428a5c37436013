"""The second check skips only the members that were copied byte for byte."""

import hashlib
import zipfile

import pytest

from libclash.packages.archives import facts
from libclash.packages.sources.archive_store import ArchiveStore, Container
from libclash.support.errors import TargetError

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


def test_only_unchanged_source_is_taken_over(tmp_path):
    original = read(stored(tmp_path / "a.zip", **{"same.py": "kept", "other.py": "old", "gone.py": "old"}))
    mended = read(stored(tmp_path / "b.zip", **{"other.py": "new", "added.py": "more", "same.py": "kept"}), original)
    sources = {name: mended.python_source(name) for name in mended.names}
    assert sources == {"same.py": b"kept", "other.py": b"new", "added.py": b"more"}
    assert original.python_source("other.py") == b"old"


def test_a_large_binary_is_hashed_whole_and_in_order():
    chunks = [b"\x7fELF" + bytes([number]) * facts.CHUNK for number in range(40)]
    content = b"".join(chunks)
    assert facts.inspect("large.so", len(content), iter(chunks)).sha256 == hashlib.sha256(content).digest()


def test_a_bad_copy_is_noticed_although_its_index_is_the_same(tmp_path):
    original = stored(tmp_path / "a.zip", member="whole")
    (copy := tmp_path / "b.zip").write_bytes(original.read_bytes().replace(b"whole", b"wrong"))
    with pytest.raises(TargetError, match="checksum is wrong"):
        read(copy, read(original))
