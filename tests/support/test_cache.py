"""The cache never changes an answer."""

import hashlib
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from helpers import index
from helpers.command import libclash, report, verdicts
from helpers.native import elf
from helpers.packages import wheel
from libclash.support import cache


@pytest.fixture
def files(tmp_path):
    core = elf(tmp_path / "core", "void PyInit__core(void) {}", needs=[elf(tmp_path / "libx.so", soname="libx.so")])
    return {"a/__init__.py": b"from . import _core", "a/_core.so": core.read_bytes()}


def test_cold_warm_concurrent_damaged_and_unusable_caches_agree(tmp_path, files):
    target, folder = wheel(tmp_path, "a", files), tmp_path / "cache"

    def run(where=folder):
        return report("check", target, env={"LIBCLASH_CACHE": str(where)}, exits=1)

    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(run, [folder] * 3)
    others.append(run())
    entries = list((folder / "facts").iterdir())
    assert entries
    for damage in (lambda data: data[: len(data) // 2], lambda data: data.replace(b"libx", b"liby"), lambda _: b""):
        for entry in entries:
            entry.write_bytes(damage(entry.read_bytes()))
        others.append(run())
    others.append(run(target))
    assert others == [first] * 7


def test_an_edit_that_keeps_size_and_time_is_seen(tmp_path, files):
    for name, content in (files | {"a-1.dist-info/METADATA": b""}).items():
        (tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "site" / name).write_bytes(content)
    time.sleep(2.1)  # Younger files are never remembered.
    assert verdicts(report("check", tmp_path / "site")) == {"a": "fails"}
    source = tmp_path / "site/a/__init__.py"
    before = source.stat()
    source.write_bytes(b"#" + source.read_bytes()[1:])
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert verdicts(report("check", tmp_path / "site")) == {"a": "ok"}


def test_pruning_drops_the_least_recently_used(tmp_path):
    for age, name in enumerate(["in use", "new", "old", "older"]):
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, (time.time() - age * 7200,) * 2)
    cache.prune(list(tmp_path.iterdir()), limit=25)
    assert {entry.name for entry in tmp_path.iterdir()} == {"in use", "new"}
    cache.prune(list(tmp_path.iterdir()), limit=0)
    assert [entry.name for entry in tmp_path.iterdir()] == ["in use"]


def test_a_lock_entry_with_the_hash_of_a_cached_release_is_refused(tmp_path):
    def check_lock(file, version, hashed):
        lock = tmp_path / "pylock.toml"
        url = f"{served.url.removesuffix('simple')}files/{file.name}"
        digest = hashlib.sha256(hashed.read_bytes()).hexdigest()
        lock.write_text(
            f'lock-version = "1.0"\ncreated-by = "me"\n[[packages]]\nname = "lib"\nversion = "{version}"\n'
            f'wheels = [{{ url = "{url}", hashes = {{ sha256 = "{digest}" }} }}]\n'
        )
        return libclash("check", lock, "--platform=linux-64", env={"LIBCLASH_CACHE": str(tmp_path / "cache")})

    with index.serving(tmp_path) as served:
        old, new = served.wheel("lib", "1.0"), served.wheel("lib", "2.0")
        assert check_lock(old, "1.0", hashed=old).returncode == 0
        done = check_lock(new, "2.0", hashed=old)
    assert done.returncode == 2
    assert "hash" in done.stdout + done.stderr
