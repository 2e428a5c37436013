"""Rarer spellings in `environment.yml` and `.condarc`. Each expected value is what conda or micromamba installs."""

import pytest

import libclash
from helpers import channels
from helpers.project_files import unchecked, versions, write


@pytest.fixture(autouse=True)
def condarc(shapes, monkeypatch):
    """`channel` and `other` are names on our own server. Only `other` has `shape` 3.0."""
    channels.publish(shapes.folder / "other", "shape", "3.0", {"share/shape": ""})
    server = shapes.url.removesuffix("/channel")
    path = write("condarc.yml", f"channel_alias: {server}\ndefault_channels: [other]\npinned_packages: null\n")
    monkeypatch.setenv("CONDARC", str(path.absolute()))


def check(*entries, more=""):
    lines = "".join(f"  - {entry}\n" for entry in entries)
    path = write("environment.yml", f"channels: [channel]\n{more}\ndependencies:\n{lines}")
    return libclash.check(path, platform="linux-64")


@pytest.mark.parametrize("spec", ["other::shape", "other/linux-64::shape", "defaults::shape", "shape[channel=other]"])
def test_the_channel_in_a_spec_is_looked_up_as_any_other(spec):
    assert versions(check(spec, "tool")) == {"shape": "3.0", "tool": "1"}


def test_null_is_no_package():
    assert versions(check("tool", "~", "pip: null")) == {"tool": "1"}


def test_mambas_variable_for_the_priority_counts(monkeypatch):
    monkeypatch.setenv("CONDA_CHANNELS", "other")
    assert versions(check("shape")) == {"shape": "1.1"}
    monkeypatch.setenv("MAMBA_CHANNEL_PRIORITY", "disabled")
    assert versions(check("shape")) == {"shape": "3.0"}


def test_a_line_that_only_conda_lock_would_leave_out_is_listed():
    assert unchecked(check("tool", "shape  # [win]")) == {"line 5 of environment.yml"}
    assert unchecked(check("tool", "shape  # [win]", more="platforms: [linux-64]")) == set()
