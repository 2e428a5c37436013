"""Fixtures for the tests of projects and solves: a small index and a small channel."""

import pytest

from helpers import channels
from helpers.index import serving


@pytest.fixture
def empty_index(tmp_path, monkeypatch):
    """An index with nothing in it yet. The working directory is an empty project folder."""
    (tmp_path / "project" / ".git").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("LIBCLASH_CACHE", str(tmp_path / "cache"))
    with serving(tmp_path / "index") as served:
        yield served
    assert not (tmp_path / "index" / "built").exists()


@pytest.fixture
def index(empty_index):
    """`user` works with `shape` 1.0, and on Linux not with 2.0."""
    empty_index.shape("1.0", works=True)
    empty_index.shape("2.0", works=False)
    empty_index.user()
    for name in ("pure", "optional", "tool", "windows"):
        empty_index.wheel(name)
    empty_index.sdist("source")
    return empty_index


@pytest.fixture
def shapes(empty_index):
    """A channel in which `app` needs a function that the newest `shape` has lost."""
    shapes = channels.Shapes(empty_index.folder)
    shapes.shape("1.0", "area")
    shapes.user("app", "area", "shape >=1.0")
    shapes.shape("1.1", "other")
    shapes.publish("app", "1", {"share/app": ""}, subdir="osx-arm64")
    shapes.publish("tool", "1", {"share/tool": ""}, subdir="noarch")
    shapes.url = empty_index.url.replace("simple", "channel")
    return shapes
