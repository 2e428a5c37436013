import os

import pytest

from helpers.servers import serving


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A server of the test's own, an empty cache, and none of this machine's settings for indexes."""
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("LIBCLASH_CACHE", str(tmp_path / "cache"))
    with serving(tmp_path / "site") as served:
        yield served
